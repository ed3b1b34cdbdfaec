"""A window of prices, of a symbol or of a pool."""

# A pool's series is a `PriceSeries` whose numbers are exact.
# mypy: disable-error-code="assignment, override"

from decimal import Decimal
from itertools import pairwise

from msgspec import Struct

from livebot.book.market import MarketView
from livebot.book.pools import Pools
from ports.market import Bar, PoolPoint


class PriceSeries(Struct, frozen=True):
    """Closed bars, oldest first."""

    timeframe: str
    points: list[Bar]
    gaps: list[tuple[int, int]]  # the open times on either side of each run of missing bars
    complete: bool  # the window is full, has no gap, and ends with the latest bar that is due
    aux: dict[str, list[float | None]] = {}  # by name, a value for each point

    @property
    def latest(self) -> Bar:
        return self.points[-1]

    @property
    def values(self) -> list[float]:
        return [bar.close for bar in self.points]

    @property
    def opens(self) -> list[float]:
        return [bar.open for bar in self.points]

    @property
    def highs(self) -> list[float]:
        return [bar.high for bar in self.points]

    @property
    def lows(self) -> list[float]:
        return [bar.low for bar in self.points]

    @property
    def volumes(self) -> list[float]:
        return [bar.volume for bar in self.points]


class PoolSeries(PriceSeries, frozen=True):
    """A pool's points, oldest first. Complete means a full window, with no gap, that ends within the maximum age."""

    points: list[PoolPoint]

    @property
    def quote(self) -> str:
        """The address of the token that the asset is priced in."""
        return self.latest.quote

    @property
    def latest(self) -> PoolPoint:
        return self.points[-1]

    @property
    def values(self) -> list[Decimal]:
        return [point.value for point in self.points]

    @property
    def opens(self) -> list[Decimal]:
        return self._of_candles("open")

    @property
    def highs(self) -> list[Decimal]:
        return self._of_candles("high")

    @property
    def lows(self) -> list[Decimal]:
        return self._of_candles("low")

    @property
    def volumes(self) -> list[Decimal]:
        return self._of_candles("volume")

    def _of_candles(self, field: str) -> list[Decimal]:
        if self.points and self.latest.opened_at is None:
            raise ValueError(f"A PoolPrice has only closes. Declare PoolSwapCandles to read each {field}.")
        return [getattr(point, field) for point in self.points]


def pool_series(market: MarketView, name: str) -> PoolSeries:
    """As of the current bar's close."""
    source, history = (market.pools or Pools({}))[name]
    points = history.points[history.span(source, market.close_time)]
    gaps = []
    if points and points[-1].source_time - points[0].source_time != (len(points) - 1) * source.step:
        times = pairwise(point.source_time for point in points)
        gaps = [(before, after) for before, after in times if after - before != source.step]
    complete = len(points) == source.window and not gaps and history.is_fresh(source, market.close_time)
    return PoolSeries(source.timeframe, points, gaps, complete)
