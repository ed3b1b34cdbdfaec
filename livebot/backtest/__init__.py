"""Strategies played over bars: the fill model, metrics, data files, reports and sweeps."""
