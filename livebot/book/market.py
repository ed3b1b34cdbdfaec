"""What a runner knows of its market. Every read is as of the current bar, so none can look ahead."""

import sys
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import get_args

from msgspec import Struct

from livebot.book.averages import MISSING_AVERAGES, NO_AVERAGES, MaValues, Means
from livebot.book.bars import Bars
from livebot.book.history import History
from livebot.book.indicators import Columns, IndicatorHook, Indicators
from livebot.book.pools import Pools
from livebot.book.series import Frame, Points
from livebot.book.symbols import spelling_of
from ports.market import AuxKind, Bar, ClosedBar, MarketContext, canonical_timeframe
from ports.pools import PoolSource

MISSING_BAR = "the symbol's bar is missing"
WARMING_UP = "the symbol has too few bars yet"

_AUX_KINDS = get_args(AuxKind)
_LONGEST_AVERAGE = 1000
_TRIM_EVERY = 64  # bars; trimming copies the columns


class OiCandle(Struct, frozen=True, gc=False):
    """Open interest over one bar."""

    time: int
    open: float
    high: float
    low: float
    close: float


OiProvider = Callable[[int], OiCandle | None]  # by the open time of a bar of the main timeframe


class MarketView:
    """`limit` is how many bars and points of each series can be read, the current bar included.

    `others` are the views of the symbols that are only read. Reach them through `of`, which brings them to this bar.
    """

    __slots__ = (
        "_at_close",
        "_funding",
        "_main",
        "_volume_24h",
        "frames",
        "index",
        "indicators_read",
        "missing",
        "oi_provider",
        "others",
        "pools",
        "recorded_indicators",
        "series_read",
        "symbol",
        "timeframe",
    )

    def __init__(
        self,
        timeframe: str,
        required_timeframes: Mapping[str, int] | None = None,
        limit: int | None = None,
        oi_provider: OiProvider | None = None,
        *,
        symbol: str = "",
        indicators: IndicatorHook | None = None,
        at_close: Collection[str] = (),
        others: Iterable["MarketView"] = (),
        pools: Mapping[str, PoolSource] | None = None,
    ) -> None:
        self.symbol = symbol
        self.others = {other.symbol: other for other in others}
        self.pools = Pools(pools) if pools else None
        self.missing = False  # it lacks the bar that closed with the runner's own, or with a portfolio's others
        self._at_close = at_close
        self.timeframe = canonical_timeframe(timeframe)
        self.oi_provider = oi_provider
        self.index = -1  # of the current bar, among those held
        self.recorded_indicators: Columns = {}
        self.series_read: set[tuple[str, str | None]] = set()  # each with the resolution that was asked for
        self.indicators_read: set[tuple[str, str]] = set()  # each with its timeframe
        for other in self.others.values():
            other.series_read, other.indicators_read = self.series_read, self.indicators_read
        depths = {canonical_timeframe(name): count for name, count in (required_timeframes or {}).items()}
        depths.setdefault(self.timeframe, 0)
        self.frames = {
            name: Frame(
                name, max(limit or sys.maxsize, depth), Indicators(indicators, symbol, name) if indicators else None
            )
            for name, depth in depths.items()
        }
        self._main = self.frames[self.timeframe]
        self._funding = Points()
        self._volume_24h = Points()

    # Filling

    def append(self, closed: ClosedBar) -> bool:
        """Make a bar the current one. False, and no change, if it is not newer than the last."""
        if not self._main.append(closed.bar):
            return False
        self.index, self.missing = len(self._main.bars.time) - 1, False
        if closed.context:
            self.absorb(closed.context)
        if self.index - _TRIM_EVERY >= self._main.depth:
            self._trim()
        return True

    def take_in(self, closed: ClosedBar) -> None:
        """Append a bar or, if it is held already, take whatever is new in its context."""
        if not self.append(closed) and closed.context:
            self.absorb(closed.context)

    def absorb(self, context: MarketContext) -> None:
        """Take in other series. Their points stay hidden until the current bar reaches them."""
        for name, bars in context.timeframes.items():
            frame = self.frames.get(name)
            if frame is not None and frame is not self._main:
                for bar in bars:
                    frame.append(bar)
        for name, series in context.aux.items():
            if frame := self.frames.get(name):
                for kind, points in series.items():
                    frame.aux[kind].update(points)
        self._funding.update(context.funding)
        self._volume_24h.update(context.volume_24h)
        if self.pools:
            self.pools.update(context.pools)
        for symbol in context.symbols.keys() & self.others.keys():
            for closed in context.symbols[symbol]:
                self.others[symbol].take_in(closed)

    def preload(self, timeframe: str, bars: Bars, means: Means | None = None) -> None:
        """Hold a whole series, uncopied, for a backtest, which then moves `index` along it."""
        self.frames[timeframe].hold(bars, means)

    def preload_points(self, aux: Mapping[str, Mapping[AuxKind, Points]], funding: Points, volume_24h: Points) -> None:
        for name in aux.keys() & self.frames.keys():
            self.frames[name].aux.update(aux[name])
        self._funding, self._volume_24h = funding, volume_24h

    def calculate_ahead(self) -> None:
        """Work out the indicators of the preloaded main series, for the env to read straight from their columns."""
        main = self._main
        if main.indicators and main.bars:
            self.recorded_indicators = main.indicators.columns(main.bars, slice(0, len(main.bars)))
            self.indicators_read.update((name, self.timeframe) for name in self.recorded_indicators)

    def load(self, history: History) -> None:
        """Replace all that is held."""
        for frame in self.frames.values():
            frame.hold(Bars())
            frame.aux.clear()
        for other in self.others.values():
            other.load(History())
        self.pools = self.pools and Pools(self.pools.sources)
        self._funding, self._volume_24h = Points(), Points()
        self._main.hold(Bars.of(history.bars[-self._main.depth :]))
        self.index = len(self._main.bars) - 1
        self.absorb(history.context)

    def export(self) -> History:
        """All that a view needs to answer as this one does."""
        context = MarketContext(funding=self._funding.since(self._funding_horizon()))
        for name, frame in self.frames.items():
            if frame is not self._main and frame.bars:
                context.timeframes[name] = frame.bars.window(self._first(frame), len(frame.bars))
            if frame.aux:
                context.aux[name] = {kind: points.since(self._horizon(frame)) for kind, points in frame.aux.items()}
        context.volume_24h = self._volume_24h.since(self._horizon(self._main))
        context.symbols = {symbol: self.of(symbol).export().closed_bars() for symbol in self.others}
        context.pools = self.pools.reachable(self.close_time) if self.pools else {}
        return History(self._main.bars.window(self._first(self._main), self.index + 1), context)

    def _trim(self) -> None:
        if self.pools:
            self.pools.trim(self.close_time)
        self._funding.drop_before(self._funding_horizon())
        self._volume_24h.drop_before(self._horizon(self._main))
        for frame in self.frames.values():
            for points in frame.aux.values():
                points.drop_before(self._horizon(frame))
            frame.hold(frame.bars[self._first(frame) :])
            self.index = len(self._main.bars) - 1

    def _first(self, frame: Frame) -> int:
        return max(self.known(frame) - frame.depth, 0)

    def _horizon(self, frame: Frame) -> int:
        """The oldest time that a read can reach: the first open-interest candle opens at the reading before it."""
        return frame.bars.time[self._first(frame)] - frame.duration if frame.bars else 0

    def _funding_horizon(self) -> int:
        first = bisect_right(self._funding.times, self.time) - self._main.depth
        return self._funding.times[first] if first > 0 else 0

    # Reading

    def of(self, symbol: str | None) -> "MarketView":
        """A symbol's view, as of this one's current bar."""
        if symbol is None:
            return self
        other = self.others.get(spelling_of(symbol))
        if other is None:
            if spelling_of(symbol) == spelling_of(self.symbol):
                return self
            raise ValueError(f"Symbol {symbol!r} is not loaded. Declare it in required_symbols.")
        other.index = bisect_right(other._main.bars.time, self.time) - 1 if self.index >= 0 else -1
        other.missing = self.missing or other.index < 0 or other.time != self.time
        return other

    @property
    def entry_refusal(self) -> str | None:
        """A strategy that cannot see all that it reads may leave a position, but not open one."""
        if self.missing:
            return MISSING_BAR
        if self.pools and (stale := self.pools.stale(self.close_time)):
            return self.symbol_refusal or f"pool series {stale[0]!r} has no point within its max_age_seconds"
        return self.symbol_refusal

    @property
    def symbol_refusal(self) -> str | None:
        if not self.others or self.index < 0:
            return None
        missing = [symbol for symbol in self.others if self.of(symbol).missing]
        return f"the bar of {' and '.join(missing)}, which the strategy reads, is missing" if missing else None

    @property
    def bar(self) -> Bar | None:
        return self._main.bars[self.index] if self.index >= 0 and not self.missing else None

    def closing_bar(self, resolution: str) -> Bar | None:
        frame = self._frame(resolution)
        known = self._known_at_close(frame)
        ends_now = known and frame.bars.time[known - 1] + frame.duration == self.time + self._main.duration
        return frame.bars[known - 1] if ends_now and not self.missing else None

    @property
    def close(self) -> float | None:
        return self._main.bars.close[self.index] if self.index >= 0 else None

    def averages(self, resolution: str | None = None) -> MaValues:
        frame = self._frame(resolution)
        known = self.known(frame)
        if self.missing:
            return MISSING_AVERAGES
        if not known:
            return NO_AVERAGES
        if frame.depth < min(known, _LONGEST_AVERAGE):  # bars past the limit count for nothing, trimmed or not
            return MaValues(Means(frame.bars.close[known - frame.depth : known]), frame.depth - 1)
        return MaValues(frame.means, known - 1)

    def history(self, count: int, resolution: str | None = None) -> list[Bar]:
        frame = self._frame(resolution)
        return frame.bars.window(*self._span(frame, count))

    def indicator(self, name: str, back: int = 0, resolution: str | None = None, at_close: bool = False) -> float:
        frame = self._frame(resolution)
        if frame.indicators is None:
            raise ValueError(f"There is no indicator {name!r}, since the strategy has no indicators hook.")
        if back < 0:
            raise ValueError(f"back counts bars into the past, so it cannot be {back}.")
        self.indicators_read.add((name, frame.timeframe))
        known = self._known_at_close(frame) if at_close else self.known(frame)
        at = known - 1 - back
        if self.missing:  # the last bar that is held comes before the current one
            at = at + 1 if frame is self._main else -1
        return frame.indicators.value(name, frame.bars, known, at if back < frame.depth else -1)

    def aux(self, kind: AuxKind, resolution: str | None = None) -> float | None:
        frame = self._frame(resolution)
        self.series_read.add((kind, resolution))
        time = self._latest_time(frame)
        return None if time is None else self._aux_at(frame, kind, time)

    def aux_history(self, kind: AuxKind, count: int, resolution: str | None = None) -> list[float | None]:
        if kind not in _AUX_KINDS:
            raise ValueError(f"{kind!r} is not an auxiliary series. Use one of {', '.join(_AUX_KINDS)}.")
        frame = self._frame(resolution)
        self.series_read.add((kind, resolution))
        return [self._aux_at(frame, kind, time) for time in frame.bars.time[slice(*self._span(frame, count))]]

    def oi_candle(self, resolution: str | None = None) -> OiCandle | None:
        frame = self._frame(resolution)
        self.series_read.add(("oi", resolution))
        time = self._latest_time(frame)
        return None if time is None else self._oi_candle_at(frame, time)

    def oi_history(self, count: int, resolution: str | None = None) -> list[OiCandle | None]:
        frame = self._frame(resolution)
        self.series_read.add(("oi", resolution))
        return [self._oi_candle_at(frame, time) for time in frame.bars.time[slice(*self._span(frame, count))]]

    def funding_rates(self, count: int) -> list[float]:
        self.series_read.add(("funding", None))
        if self.index < 0 or self.missing:
            return []
        return self._funding.latest(min(max(count, 0), self._main.depth), self.time)

    def volume_24h(self, resolution: str | None = None) -> float | None:
        """As it stood when the timeframe's latest bar closed."""
        frame = self._frame(resolution)
        self.series_read.add(("volume_24h", resolution))
        time = self._latest_time(frame)
        return None if time is None else self._volume_24h.at(time + frame.duration - self._main.duration)

    @property
    def time(self) -> int:
        """When the current bar opened, or 0."""
        return self._main.bars.time[self.index] if self.index >= 0 else 0

    @property
    def close_time(self) -> int:
        return self.time + self._main.duration

    def _frame(self, resolution: str | None) -> Frame:
        if resolution is None:
            return self._main
        frame = self.frames.get(canonical_timeframe(resolution))
        if frame is None:
            raise ValueError(f"Timeframe {resolution!r} is not loaded. Declare it in required_timeframes.")
        return frame

    def known(self, frame: Frame) -> int:
        """How many bars are visible: on another timeframe, those that had closed when the current bar opened."""
        return self.index + 1 if frame is self._main or self.index < 0 else frame.closed_by(self.time)

    def _known_at_close(self, frame: Frame) -> int:
        if frame is self._main:
            return self.index + 1
        if frame.timeframe not in self._at_close:
            raise ValueError(
                f'A bot fetches bars at their close only if asked. Add timeframes_at_close = ("{frame.timeframe}",).'
            )
        return frame.closed_by(self.time + self._main.duration) if self.index >= 0 else 0

    def _latest_time(self, frame: Frame) -> int | None:
        known = self.known(frame)
        return frame.bars.time[known - 1] if known and not self.missing else None

    def _span(self, frame: Frame, count: int) -> tuple[int, int]:
        """The last `count` visible bars, without the current one."""
        known = self.known(frame)
        stop = max(known - 1, 0) if frame is self._main and not self.missing else known
        return max(stop - count, known - frame.depth, 0), stop

    def _aux_at(self, frame: Frame, kind: AuxKind, time: int) -> float | None:
        if kind == "oi" and self.oi_provider and frame is self._main:
            candle = self.oi_provider(time)
            return candle.close if candle else None
        points = frame.aux.get(kind)
        return points.at(time) if points else None

    def _oi_candle_at(self, frame: Frame, time: int) -> OiCandle | None:
        if self.oi_provider and frame is self._main:
            return self.oi_provider(time)
        # Venues publish one reading a bar, so a candle runs from the reading before it.
        close = self._aux_at(frame, "oi", time)
        if close is None:
            return None
        before = self._aux_at(frame, "oi", time - frame.duration)
        start = close if before is None else before
        return OiCandle(time, start, max(start, close), min(start, close), close)
