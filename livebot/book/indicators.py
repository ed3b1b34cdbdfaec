"""A strategy's indicators on one series: worked out once for a recording, and for each new bar otherwise."""

from collections.abc import Callable, Mapping
from math import nan
from typing import TypeAlias

from msgspec import Struct

from livebot.book.bars import Bars

Columns: TypeAlias = "Mapping[str, memoryview[float]]"  # by name; of floats or booleans, one for each bar


class IndicatorHook(Struct, frozen=True):
    """`calculate` takes a symbol, a timeframe, its bars, and the rows of them to use."""

    calculate: Callable[[str, str, Bars, slice], Columns]
    window: int  # how many bars it gets of a series that is still growing


class Indicators:
    __slots__ = ("_columns", "_hook", "_rows", "symbol", "timeframe")

    def __init__(self, hook: IndicatorHook, symbol: str, timeframe: str) -> None:
        self._hook, self.symbol, self.timeframe = hook, symbol, timeframe
        self.forget()

    def forget(self) -> None:
        self._columns: Columns = {}
        self._rows: slice | None = None

    def calculate(self, bars: Bars, rows: slice) -> Columns:
        return self._hook.calculate(self.symbol, self.timeframe, bars, rows)

    def columns(self, bars: Bars, rows: slice) -> Columns:
        if rows != self._rows:
            self._columns, self._rows = self.calculate(bars, rows), rows
        return self._columns

    def value(self, name: str, bars: Bars, known: int, at: int) -> float:
        """The value at one of the `known` first bars. Where there is none, NaN, or False for a boolean."""
        rows = slice(0, len(bars)) if bars.is_recorded else slice(max(known - self._hook.window, 0), known)
        if not rows.stop:
            return nan
        columns = self.columns(bars, rows)
        if name not in columns:
            has = ", ".join(map(repr, columns)) or "nothing"
            raise ValueError(f"{name!r} is not an indicator on {self.timeframe}. The indicators hook returned {has}.")
        if rows.start <= at < known:
            return columns[name][at - rows.start]
        return False if columns[name].format == "?" else nan
