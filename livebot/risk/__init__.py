"""Risk rules, written once for backtest, paper and live. No I/O and no clock."""
