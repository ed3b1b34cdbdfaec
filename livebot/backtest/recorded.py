"""Recorded data as a runner reads it. All of it is known at the start, so much can be worked out in bulk."""

from collections.abc import Iterator
from functools import cache
from itertools import chain, repeat
from typing import Any

import numpy as np
from msgspec import defstruct
from numpy.lib.stride_tricks import sliding_window_view

from livebot.book.averages import MaValues, MeanAt, Means, mean
from livebot.book.bars import Bars
from livebot.book.series import Points
from livebot.data.dataset import Candles, TimeSeries
from ports.market import Bar

_WINDOWS_AT_ONCE = 8_192  # stays in the processor's cache
_AVERAGES_AT_ONCE = 1_024
_MOST_BARS_AHEAD = 64


class RecordedBars(Bars):
    """Reads candles in place, and cannot be appended to."""

    __slots__ = ("_made", "_made_from", "means")

    is_recorded = True

    def __init__(self, candles: Candles) -> None:
        views: list[Any] = list(map(_view, candles.columns))
        self.time, self.open, self.high, self.low, self.close, self.volume = views
        self.means = _AllMeans(self.close)
        self._made: list[Bar] = []
        self._made_from = 0

    def window(self, start: int, stop: int) -> list[Bar]:
        """A strategy's window mostly moves on by one bar, so the `Bar`s are kept, and a few are made ahead."""
        if start >= stop:
            return []
        if start < self._made_from or stop > self._made_from + len(self._made):
            self._made, self._made_from = super().window(start, stop + min(stop - start, _MOST_BARS_AHEAD)), start
        return self._made[start - self._made_from : stop - self._made_from]

    def averages_from(self, first: int) -> Iterator[MaValues]:
        """The averages of each bar, from the one at `first` on."""
        return chain.from_iterable(map(self._averages_at, range(first, len(self), _AVERAGES_AT_ONCE)))

    def _averages_at(self, start: int) -> Iterator[MaValues]:
        stop = start + _AVERAGES_AT_ONCE
        read_so_far: list[Any] = list(self.means.values())
        columns = (column[start:stop] for column in read_so_far)
        return map(_with_fields(*self.means), repeat(self.means), range(start, stop), *columns)


class _AllMeans(Means):
    """Works out a period's average for every bar at once, when it is first read."""

    __slots__ = ()

    def __missing__(self, period: int) -> MeanAt:
        closes = np.asarray(self.closes)
        means = np.zeros(len(closes))
        for start in range(period - 1, len(closes), _WINDOWS_AT_ONCE):
            stop = start + _WINDOWS_AT_ONCE
            means[start:stop] = mean(sliding_window_view(closes[start + 1 - period : stop], period).T)
        self[period] = means.data
        return self[period]


@cache
def _with_fields(*periods: int) -> Any:
    """`MaValues` that holds these averages as plain fields, which are several times quicker to read than properties."""
    return defstruct("MaValues", [f"ma{period}" for period in periods], bases=(MaValues,))


def points_of(series: TimeSeries) -> Points:
    return Points(_view(series.time), _view(series.value))


def _view(column: np.ndarray) -> memoryview:
    """Gives Python's own numbers, where numpy would give its slower scalars."""
    return np.ascontiguousarray(column).data
