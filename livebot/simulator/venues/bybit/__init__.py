"""The wire format of Bybit v5 linear perpetuals."""
