"""Compares what a bot did with a backtest of the bars that it recorded."""
