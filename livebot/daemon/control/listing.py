"""The list of what `flatten` will close."""

from collections.abc import Iterable
from typing import Any, NamedTuple


class Scope(NamedTuple):
    """The runners to flatten. None stands for all."""

    symbol: str | None = None
    direction: str | None = None

    def includes(self, symbol: str, direction: str) -> bool:
        return self.symbol in (None, symbol) and self.direction in (None, direction)


class ListedPosition(NamedTuple):
    symbol: str
    side: str
    quantity: float
    foreign: bool

    def __str__(self) -> str:
        mark = "  FOREIGN: this bot has no record of opening it" if self.foreign else ""
        return f"  {self.symbol}  {self.side} {self.quantity:.12g}{mark}"


def positions_in(status: dict[str, Any]) -> list[ListedPosition]:
    """From a running bot's status: one line for each symbol, side and owner."""
    sizes: dict[tuple[str, str, bool], float] = {}
    for runner in status["runners"]:
        for position in runner["positions"]:
            key = runner["symbol"], position["side"], position["foreign"]
            sizes[key] = sizes.get(key, 0.0) + position["quantity"]
    return [ListedPosition(symbol, side, size, foreign) for (symbol, side, foreign), size in sizes.items() if size]


def describe_closing(closing: list[ListedPosition], staying: Iterable[ListedPosition] = ()) -> str:
    lines = ["To close at market:", *map(str, closing)] if closing else ["No position to close."]
    if others := [str(holding._replace(foreign=False)) for holding in staying]:
        lines += ["Left open, as not on this bot's symbols and sides:", *others]
    return "\n".join(lines)
