"""The matching engine: one account on a set of markets, with no I/O and no venue's wire format."""
