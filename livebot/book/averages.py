"""Simple moving averages of closes, worked out only when they are read."""

from collections.abc import Mapping, Sequence
from functools import reduce
from math import nan
from operator import iadd
from typing import Any, Protocol

from msgspec import Struct

_PERIODS = (25, 50, 99, 100, 200, 1000)


def mean(terms: Any) -> Any:
    """Add from the left, never from a running total, so that no bit depends on what came before the window.

    The terms are floats, or numpy rows for many windows at once.
    """
    return reduce(iadd, terms, 0.0) / len(terms)


class MeanAt(Protocol):
    def __getitem__(self, index: int, /) -> float: ...


class _Window(Struct, gc=False):
    closes: Sequence[float]
    period: int

    def __getitem__(self, index: int) -> float:
        start = index + 1 - self.period
        return mean(self.closes[start : index + 1]) if start >= 0 else 0.0


class Means(dict[int, MeanAt]):
    """By period, the average that ends at each index of a column that only grows."""

    __slots__ = ("closes",)

    def __init__(self, closes: Sequence[float]) -> None:
        self.closes = closes

    def __missing__(self, period: int) -> MeanAt:
        return _Window(self.closes, period)


class MaValues(Struct, frozen=True, gc=False, eq=False):
    """The averages that end with one bar's close. Each is 0 until there are as many bars as its period."""

    _means: Mapping[int, MeanAt]
    _index: int

    @property
    def ma25(self) -> float:
        return self._means[25][self._index]

    @property
    def ma50(self) -> float:
        return self._means[50][self._index]

    @property
    def ma99(self) -> float:
        return self._means[99][self._index]

    @property
    def ma100(self) -> float:
        return self._means[100][self._index]

    @property
    def ma200(self) -> float:
        return self._means[200][self._index]

    @property
    def ma1000(self) -> float:
        return self._means[1000][self._index]

    def __repr__(self) -> str:
        values = (f"ma{period}={self._means[period][self._index]:g}" for period in _PERIODS)
        return f"MaValues({', '.join(values)})"


NO_AVERAGES = MaValues(Means(()), -1)
MISSING_AVERAGES = MaValues(dict.fromkeys(_PERIODS, (nan,)), 0)
