"""Lengths of time in milliseconds, the unit of every timestamp."""

MINUTE_MS = 60_000
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS

END_OF_TIME = 2**62  # the end of an open range; it still fits SQLite's and numpy's integers
