"""OKX v5: USDT perpetual swaps."""
