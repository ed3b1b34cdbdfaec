"""Strategies played over bars, and the metrics of the result."""
