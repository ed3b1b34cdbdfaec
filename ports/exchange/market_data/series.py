"""The series that a strategy may declare beside its own bars, each followed for one symbol."""

from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable
from math import inf

from ports.durations import DAY_MS, HOUR_MS
from ports.exchange.adapter.events import Kline, Liquidation
from ports.exchange.connection.clock import TOLERANCE_MS
from ports.exchange.market_data.public_data import PublicData
from ports.exchange.records import Point
from ports.market import TIMEFRAME_MS, AuxKind, Bar, MarketContext, bar_open, next_bar_open

FUNDING_HISTORY_MS = 60 * DAY_MS
_LATE_POINTS = 3  # how many periods back a point that was not yet published is still asked for


class SeriesSource(ABC):
    """Times are the opens of main bars. At one, a strategy sees the points stamped `lag` or more before it."""

    must_be_current = False  # a strategy could not tell that it is reading an old value
    name = ""

    def __init__(self, data: PublicData, symbol: str, timeframe: str, lag: int) -> None:
        self.data = data
        self.symbol = symbol
        self.timeframe = timeframe
        self.step = TIMEFRAME_MS[timeframe]
        self.lag = lag
        self.due_at_close = not lag  # its newest point comes with the bar's close, and cannot be read ahead
        self.next = 0  # the time of the first point not yet read

    def newest_visible(self, time: int) -> int:
        return bar_open(time - self.lag, self.step)

    @abstractmethod
    def begin(self, oldest: int, first_traded: int) -> None: ...

    def lacks(self, time: int) -> bool:
        return self.next <= self.newest_visible(time)

    @abstractmethod
    async def fetch(self, time: int) -> None: ...

    @abstractmethod
    def attach(self, bar: Bar, context: MarketContext) -> None:
        """Hand over what has become visible. Called once for each bar, in order."""

    def _visible(self, points: deque[Point], time: int) -> list[Point]:
        taken = []
        while points and points[0][0] + self.lag <= time:
            taken.append(points.popleft())
        return taken


class OtherTimeframe(SeriesSource):
    must_be_current = True

    def __init__(self, data: PublicData, symbol: str, timeframe: str, warmup: int, sooner: int = 0) -> None:
        """`sooner` is the length of a main bar, if these bars are wanted at the close that ends them."""
        super().__init__(data, symbol, timeframe, TIMEFRAME_MS[timeframe] - sooner)
        self.due_at_close = bool(sooner)
        self.name = f"{timeframe} bars"
        self._warmup = warmup + bool(sooner)
        self._bars: deque[Bar] = deque()

    def begin(self, oldest: int, first_traded: int) -> None:
        self.next = self.newest_visible(first_traded) - (self._warmup - 1) * self.step

    async def fetch(self, time: int) -> None:
        if rows := await self.data.rows_since(self.symbol, self.timeframe, self.next):
            self._bars += rows[:-1]
            self.next = rows[-1].time

    def attach(self, bar: Bar, context: MarketContext) -> None:
        while self._bars and self._bars[0].time + self.lag <= bar.time:
            context.timeframes.setdefault(self.timeframe, []).append(self._bars.popleft())


class Statistic(SeriesSource):
    """Open interest or the long/short ratio, which a venue publishes some time after each period."""

    def __init__(self, data: PublicData, symbol: str, timeframe: str, lag: int, kind: AuxKind, warmup: int) -> None:
        super().__init__(data, symbol, timeframe, lag)
        self.name = f"{timeframe} {kind}"
        self._kind: AuxKind = kind
        self._warmup = warmup
        self._points: deque[Point] = deque()

    def begin(self, oldest: int, first_traded: int) -> None:
        start = self.newest_visible(first_traded) - (self._warmup - 1) * self.step if self.lag else oldest
        self.next = start - self.step  # an open-interest candle opens at the reading before it

    async def fetch(self, time: int) -> None:
        end = self.newest_visible(time) + self.step
        points = await self.data.series(self._kind, self.symbol, self.timeframe, self.next, end)
        self._points += points
        self.next = max(points[-1][0] + self.step if points else self.next, end - _LATE_POINTS * self.step)

    def attach(self, bar: Bar, context: MarketContext) -> None:
        if points := self._visible(self._points, bar.time):
            context.aux.setdefault(self.timeframe, {})[self._kind] = points


class Funding(SeriesSource):
    """Asked for each hour, because venues change a symbol's interval without notice."""

    must_be_current = True
    name = "funding rates"

    def __init__(self, data: PublicData, symbol: str) -> None:
        super().__init__(data, symbol, "1h", 0)
        self._since = 0
        self._points: deque[Point] = deque()

    def begin(self, oldest: int, first_traded: int) -> None:
        self._since = first_traded - FUNDING_HISTORY_MS

    async def fetch(self, time: int) -> None:
        points = await self.data.series("funding", self.symbol, self.timeframe, self._since, time + 60_000)
        self._points += points
        self._since = points[-1][0] + 60_000 if points else self._since
        self.next = self.newest_visible(time) + HOUR_MS

    def attach(self, bar: Bar, context: MarketContext) -> None:
        context.funding = self._visible(self._points, bar.time)


class Turnover(SeriesSource):
    """The day's volume at closing prices, summed from the main bars as a backtest does."""

    name = "the last day's bars"

    def __init__(self, data: PublicData, symbol: str, timeframe: str) -> None:
        super().__init__(data, symbol, timeframe, 0)
        self._day: deque[Point] = deque()
        self._total = 0.0
        self._first: int | None = None  # the oldest bar that has been counted
        self._complete = False

    def begin(self, oldest: int, first_traded: int) -> None:
        self.next = oldest

    def lacks(self, time: int) -> bool:
        return not self._complete

    async def fetch(self, time: int) -> None:
        end = self.next if self._first is None else self._first
        earlier = await self.data.candles(self.symbol, self.timeframe, end - DAY_MS + self.step, end)
        self._complete = True
        for bar in reversed(earlier):
            self._day.appendleft((bar.time, bar.volume * bar.close))
            self._total += self._day[0][1]
            self._first = bar.time

    def attach(self, bar: Bar, context: MarketContext) -> None:
        self._first = bar.time if self._first is None else self._first
        self._day.append((bar.time, bar.volume * bar.close))
        self._total += self._day[-1][1]
        while self._day[0][0] <= bar.time - DAY_MS:
            self._total -= self._day.popleft()[1]
        if bar.time + self.step >= self._first + DAY_MS:
            context.volume_24h = [(bar.time, max(self._total, 0.0))]


class Liquidations:
    """Sums the stream by period. No venue keeps a history, so a period in which the stream was down has no value."""

    def __init__(self, wanted: dict[str, list[AuxKind]], main: str, now: Callable[[], int]) -> None:
        self._wanted = wanted
        self._main = main
        self._now = now
        self._next: dict[str, int] = {}  # by timeframe, the first period to report; empty while nothing is heard
        self._sums: defaultdict[tuple[str, AuxKind, int], float] = defaultdict(float)

    def on_subscription(self, granted: bool) -> None:
        self.on_lost()
        if granted:
            now = self._now()
            self._next = {timeframe: next_bar_open(now, TIMEFRAME_MS[timeframe]) for timeframe in self._wanted}

    def on_lost(self) -> None:
        self._next = {}
        self._sums.clear()

    def on_event(self, event: Kline | Liquidation) -> None:
        assert isinstance(event, Liquidation)
        if not (0 <= event.value < inf and event.time <= self._now() + TOLERANCE_MS):
            self.on_subscription(bool(self._next))  # the periods under way have not been heard in full
            return
        for timeframe, unreported in self._next.items():
            period = bar_open(event.time, TIMEFRAME_MS[timeframe])
            if period >= unreported and event.series in self._wanted[timeframe]:
                self._sums[timeframe, event.series, period] += event.value

    def attach(self, bar: Bar, context: MarketContext) -> None:
        for timeframe in self._next:
            step = TIMEFRAME_MS[timeframe]
            last = bar.time if timeframe == self._main else bar.time - step
            if periods := range(self._next[timeframe], last + 1, step):
                self._next[timeframe] = periods[-1] + step
                for kind in self._wanted[timeframe]:
                    points = [(time, self._sums.pop((timeframe, kind, time), 0.0)) for time in periods]
                    context.aux.setdefault(timeframe, {})[kind] = points
