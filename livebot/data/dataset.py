"""Market data in columns: small in memory, and quick to send to another process."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Self

import numpy as np
from msgspec.structs import astuple
from numpy.typing import NDArray

from livebot.book.pools import PoolHistory
from livebot.data.timerange import TimeRange
from ports.durations import DAY_MS
from ports.market import AuxKind, Bar, bar_open
from ports.terms import MarketTerms

Times = NDArray[np.int64]
Numbers = NDArray[np.float64]

_BARS_PER_CHUNK = 8192


@dataclass(frozen=True, eq=False)
class Candles:
    """Bars of one timeframe, oldest first. Iterating makes `Bar`s a few at a time."""

    time: Times
    open: Numbers
    high: Numbers
    low: Numbers
    close: Numbers
    volume: Numbers

    @classmethod
    def of(cls, bars: Iterable[Bar]) -> Self:
        time, *numbers = np.fromiter(chain.from_iterable(map(astuple, bars)), np.float64).reshape(-1, 6).T.copy()
        return cls(time.astype(np.int64), *numbers)

    @property
    def columns(self) -> tuple[Times, Numbers, Numbers, Numbers, Numbers, Numbers]:
        return self.time, self.open, self.high, self.low, self.close, self.volume

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: slice) -> Self:
        return type(self)(self.time[rows], *(numbers[rows] for numbers in self.columns[1:]))

    def __iter__(self) -> Iterator[Bar]:
        for start in range(0, len(self), _BARS_PER_CHUNK):
            yield from map(Bar, *(column[start : start + _BARS_PER_CHUNK].tolist() for column in self.columns))

    def index_at(self, time: int) -> int:
        """How many bars open before `time`."""
        return int(np.searchsorted(self.time, time))

    def between(self, start: int, end: int) -> Self:
        """The bars that open from `start` up to, but not at, `end`."""
        return self[self.index_at(start) : self.index_at(end)]

    def merged(self, step: int) -> Self:
        """Bars of `step` milliseconds, each made of whichever of these fall in it."""
        opens, starts = np.unique(bar_open(self.time, step), return_index=True)
        return type(self)(
            opens,
            self.open[starts],
            np.maximum.reduceat(self.high, starts),
            np.minimum.reduceat(self.low, starts),
            self.close[np.append(starts[1:], len(self)) - 1],
            np.add.reduceat(self.volume, starts).round(8),
        )

    def volume_24h(self, step: int) -> "TimeSeries":
        """The turnover of the day that ends with each bar, at closing prices. The first day has none."""
        totals = np.concatenate(([0.0], np.cumsum(self.volume * self.close)))
        turnover = totals[1:] - totals[np.searchsorted(self.time, self.time - DAY_MS, "right")]
        whole_day = self.index_at(int(self.time[0]) + DAY_MS - step)
        return TimeSeries(self.time[whole_day:], turnover[whole_day:])


@dataclass(frozen=True, eq=False)
class TimeSeries:
    """One value for each time, oldest first. Iterating gives `(time, value)` pairs."""

    time: Times = field(default_factory=lambda: np.empty(0, np.int64))
    value: Numbers = field(default_factory=lambda: np.empty(0, np.float64))

    @classmethod
    def of(cls, points: Iterable[tuple[int, float]]) -> Self:
        ordered = sorted(dict(points).items())
        return cls(np.array([time for time, _ in ordered], np.int64), np.array([v for _, v in ordered], np.float64))

    def __len__(self) -> int:
        return len(self.time)

    def __iter__(self) -> Iterator[tuple[int, float]]:
        return zip(self.time.tolist(), self.value.tolist(), strict=True)


@dataclass(frozen=True, eq=False)
class SymbolData:
    """All that a backtest reads about one symbol."""

    bars: Candles
    warmup: int = 0  # this many of the first bars precede the time range: they are history and do not trade
    funding: TimeSeries = field(default_factory=TimeSeries)
    timeframes: dict[str, Candles] = field(default_factory=dict)
    aux: dict[str, dict[AuxKind, TimeSeries]] = field(default_factory=dict)  # by timeframe; times are bars' opens
    volume_24h: TimeSeries = field(default_factory=TimeSeries)  # in the quote currency; times are bars' opens
    notes: tuple[str, ...] = ()  # what the user should know, such as gaps
    terms: MarketTerms = field(default_factory=MarketTerms)
    detail: Candles | None = None  # finer bars of the traded range, which show the path inside each bar
    others: "dict[str, SymbolData]" = field(default_factory=dict)  # the symbols that its strategy reads
    pools: dict[str, PoolHistory] = field(default_factory=dict)  # by the key of their source
    chosen: tuple[TimeRange, ...] | None = None  # when a universe had it on its list. None for a fixed symbol

    def is_traded_at(self, time: int) -> bool:
        return self.chosen is None or any(span.start <= time < span.end for span in self.chosen)

    def following(self, spans: tuple[TimeRange, ...]) -> Self:
        """As a symbol that a universe has on its list in these spans."""
        return replace(self.within(TimeRange(spans[0].start)), chosen=spans)

    def within(self, window: TimeRange) -> Self:
        """Only the window's bars trade. Earlier ones are history."""
        bars = self.bars[: self.bars.index_at(window.end)]
        return replace(self, bars=bars, warmup=max(self.warmup, bars.index_at(window.start)))


def clock_of(data: Mapping[str, SymbolData]) -> Times:
    """The open time of every bar in the range that any symbol has."""
    first, *others = (each.bars.time[each.warmup :] for each in data.values())
    for times in others:
        if not np.array_equal(first, times):
            first = np.union1d(first, times)
    return first
