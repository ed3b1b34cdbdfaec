"""Studies made of many backtests: parameter sweeps, and a bot compared with its backtest."""
