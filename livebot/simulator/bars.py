"""Bars as callers hand them in, and the path that the price takes through one."""

from collections.abc import Sequence
from typing import Literal, Protocol

from livebot.simulator.engine.tape import Values

Path = Literal["low_first", "high_first"]


class _Bar(Protocol):
    @property
    def open(self) -> float: ...
    @property
    def high(self) -> float: ...
    @property
    def low(self) -> float: ...
    @property
    def close(self) -> float: ...
    @property
    def volume(self) -> float: ...


BarLike = _Bar | Sequence[float]  # a sequence is (open, high, low, close), with or without a volume


def values(bar: BarLike) -> Values:
    if isinstance(bar, Sequence):
        return (bar[0], bar[1], bar[2], bar[3], bar[4] if len(bar) > 4 else 1.0)
    return (bar.open, bar.high, bar.low, bar.close, bar.volume)


def bar_path(bar: BarLike, path: Path | None = None) -> tuple[float, float, float, float]:
    """The four prices in the order they trade. Unless told, a rising bar dips first and a falling one peaks first."""
    first, high, low, last, _ = values(bar)
    low_first = last >= first if path is None else path == "low_first"
    return (first, low, high, last) if low_first else (first, high, low, last)
