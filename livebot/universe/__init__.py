"""Choosing symbols by a ranking. A bot and a backtest feed the same code, from a venue and from a folder."""
