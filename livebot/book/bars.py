"""Bars kept as columns: 48 bytes each, and no object until one is read."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any, Self, overload

from ports.market import Bar


class Bars(Sequence[Bar]):
    """A sequence of `Bar`, oldest first."""

    __slots__ = ("close", "high", "low", "open", "time", "volume")

    is_recorded = False  # true of a series that is whole from the start, the bars still to come included

    def __init__(self, *columns: Iterable[Any]) -> None:
        """Take the six columns in `Bar`'s order."""
        times, *numbers = columns or [()] * 6
        self.time = array("q", times)
        self.open, self.high, self.low, self.close, self.volume = (array("d", column) for column in numbers)
        if any(len(column) != len(self.time) for column in self.columns):
            raise ValueError("The columns of the bars differ in length.")

    @classmethod
    def of(cls, bars: Iterable[Bar]) -> Self:
        if isinstance(bars, cls):
            return bars
        rows = bars if isinstance(bars, Sequence) else list(bars)
        return cls(*(list(map(attrgetter(name), rows)) for name in Bar.__struct_fields__))

    @property
    def columns(self) -> "tuple[array[Any], ...]":
        return self.time, self.open, self.high, self.low, self.close, self.volume

    def append(self, bar: Bar) -> None:
        self.time.append(bar.time)
        self.open.append(bar.open)
        self.high.append(bar.high)
        self.low.append(bar.low)
        self.close.append(bar.close)
        self.volume.append(bar.volume)

    def rows(self, start: int, stop: int) -> Iterator[Bar]:
        return map(Bar, *[column[start:stop] for column in self.columns])

    def window(self, start: int, stop: int) -> list[Bar]:
        return list(self.rows(start, stop))

    def __len__(self) -> int:
        return len(self.time)

    def __iter__(self) -> Iterator[Bar]:
        return map(Bar, *self.columns)

    @overload
    def __getitem__(self, at: int) -> Bar: ...
    @overload
    def __getitem__(self, at: slice) -> "Bars": ...
    def __getitem__(self, at: int | slice) -> "Bar | Bars":
        if isinstance(at, slice):
            return Bars(*(column[at] for column in self.columns))
        return Bar(self.time[at], self.open[at], self.high[at], self.low[at], self.close[at], self.volume[at])
