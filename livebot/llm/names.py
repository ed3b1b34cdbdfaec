"""The names by which models and feeds mean a market. Nothing that they write is taken as a symbol unless it is one."""

from collections import defaultdict
from collections.abc import Iterable


def base_of(symbol: str) -> str:
    return symbol.partition("/")[0]


def short_name(symbol: str) -> str:
    """`BTC/USDT:USDT` is `BTCUSDT` to the model."""
    return symbol.partition(":")[0].replace("/", "")


class SymbolResolver:
    """Matches by the exact base asset, so that ETH is never ETHFI. A name that fits two markets means neither."""

    def __init__(self, symbols: Iterable[str]) -> None:
        meanings: defaultdict[str, set[str]] = defaultdict(set)
        for symbol in symbols:
            pair = symbol.partition(":")[0]
            for name in (symbol, base_of(symbol), *(pair.replace("/", mark) for mark in ("/", "", "-", "_"))):
                meanings[name.upper()].add(symbol)
        self._symbols = {name: found.pop() for name, found in meanings.items() if len(found) == 1}

    def resolve(self, name: str) -> str | None:
        return self._symbols.get(name.strip().upper())
