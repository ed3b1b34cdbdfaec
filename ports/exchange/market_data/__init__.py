"""Public data on any venue: the market list, candles and statistics, and the feed of closed bars."""
