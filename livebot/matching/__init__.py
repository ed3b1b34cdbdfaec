"""How a closed bar fills resting orders, for backtests and paper trading alike. No I/O."""
