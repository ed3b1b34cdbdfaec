"""The wire format of Hyperliquid perpetuals."""
