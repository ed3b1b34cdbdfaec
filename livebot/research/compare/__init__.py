"""Holds what a bot did against a backtest of the bars that it recorded."""
