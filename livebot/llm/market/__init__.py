"""Chooses the coins for a decision cycle, and reads their market data."""
