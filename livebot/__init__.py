"""A trading daemon for crypto perpetual futures."""
