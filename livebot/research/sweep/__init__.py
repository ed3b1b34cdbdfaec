"""Tunes a strategy's parameters: over a grid or by a search, on one split of the data or walking forward."""
