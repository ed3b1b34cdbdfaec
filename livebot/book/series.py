"""The series that a market view is made of."""

from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from livebot.book.averages import Means
from livebot.book.bars import Bars
from livebot.book.indicators import Indicators
from ports.market import TIMEFRAME_MS, AuxKind, Bar


class Points:
    """Values by time, oldest first."""

    __slots__ = ("times", "values")

    def __init__(self, times: Any = None, values: Any = None) -> None:
        """Given buffers are read in place, and cannot be updated."""
        self.times: array[int] = array("q") if times is None else times
        self.values: array[float] = array("d") if values is None else values

    def update(self, points: Iterable[tuple[int, float]]) -> None:
        """A time that is already known keeps its value."""
        times, values = self.times, self.values
        for time, value in points:
            if not times or time > times[-1]:
                times.append(time)
                values.append(value)
            elif times[at := bisect_left(times, time)] != time:
                times.insert(at, time)
                values.insert(at, value)

    def at(self, time: int) -> float | None:
        index = bisect_left(self.times, time)
        return self.values[index] if index < len(self.times) and self.times[index] == time else None

    def latest(self, count: int, until: int) -> list[float]:
        stop = bisect_right(self.times, until)
        return self.values[max(stop - count, 0) : stop].tolist()

    def since(self, time: int) -> list[tuple[int, float]]:
        start = bisect_left(self.times, time)
        return list(zip(self.times[start:], self.values[start:], strict=True))

    def drop_before(self, time: int) -> None:
        stop = bisect_left(self.times, time)
        del self.times[:stop], self.values[:stop]


class Frame:
    """One timeframe's bars, with their averages and auxiliary series. A strategy sees the last `depth` of them."""

    __slots__ = ("aux", "bars", "depth", "duration", "indicators", "means", "timeframe")

    def __init__(self, timeframe: str, depth: int, indicators: Indicators | None = None) -> None:
        self.indicators = indicators
        self.timeframe = timeframe
        self.duration = TIMEFRAME_MS[timeframe]
        self.depth = depth
        self.aux: defaultdict[AuxKind, Points] = defaultdict(Points)
        self.hold(Bars())

    def hold(self, bars: Bars, means: Means | None = None) -> None:
        """Columns are replaced, never cut, so that a `MaValues` that a strategy kept stays true."""
        self.bars = bars
        self.means = Means(bars.close) if means is None else means
        if self.indicators:
            self.indicators.forget()

    def append(self, bar: Bar) -> bool:
        """False, and no change, if it is not newer than the last."""
        if self.bars.time and bar.time <= self.bars.time[-1]:
            return False
        if self.indicators:
            self.indicators.forget()
        try:
            self.bars.append(bar)
        except BufferError:  # the strategy has kept a numpy view of a column, which therefore cannot grow
            self.hold(self.bars[: len(self.bars.volume)])
            self.bars.append(bar)
        return True

    def closed_by(self, time: int) -> int:
        """How many of the bars had closed at this time."""
        return bisect_right(self.bars.time, time - self.duration)
