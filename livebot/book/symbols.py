"""The one spelling of a symbol inside livebot, which is ccxt's."""

import re
from functools import lru_cache

_UNIFIED = re.compile(r"(\w+)/([A-Z0-9]+)(?::([A-Z0-9]+))?")
_VENUE_ID = re.compile(r"(\w+)(USDT|USDC|PERP)")


def canonical_symbol(written: str) -> str:
    """`BTCUSDT` and `BTC/USDT:USDT` are both `BTC/USDT:USDT`. Whether the venue lists it is not known here."""
    text = written.strip().upper()
    if match := _VENUE_ID.fullmatch(text):
        base, quote = match[1], match[2].replace("PERP", "USDC")  # Bybit's ids for USDC contracts end in PERP
        return f"{base}/{quote}:{quote}"
    if not (match := _UNIFIED.fullmatch(text)):
        raise ValueError(f"{written!r} is not a perpetual's symbol. Write it as BTC/USDT:USDT or BTCUSDT.")
    base, quote, settle = match.groups()
    if settle is None:
        raise ValueError(f"{written!r} is a spot symbol. The perpetual is {base}/{quote}:{quote}.")
    if settle != quote:
        raise ValueError(f"{written!r} is not a linear contract. Use one such as {base}/USDT:USDT.")
    return text


@lru_cache(maxsize=4096)
def spelling_of(name: str) -> str:
    """The canonical symbol or, since a library's caller may name a runner anything, the name as it is."""
    try:
        return canonical_symbol(name)
    except ValueError:
        return name
