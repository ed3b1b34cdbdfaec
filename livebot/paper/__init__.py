"""Paper mode: the live trader, on a port that fills its orders from the venue's real bars."""
