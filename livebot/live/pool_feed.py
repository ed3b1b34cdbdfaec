"""Follows the pools that a strategy declares, and attaches their points to the bars of each symbol.

A bar never waits for a node. It carries the points that are available at its close and have been read by then, so the
worker, the saved history and the journal get exactly what the strategy saw.
"""

import asyncio
from bisect import bisect_right
from collections.abc import Callable, Sequence
from operator import attrgetter

from msgspec.structs import replace

from livebot.strategy.calls import StrategyInfo
from ports.market import TIMEFRAME_MS, ClosedBar, MarketContext, MarketFeed, MarketSink, PoolPoint, bar_open
from ports.pools import LEAST_LAG_SECONDS, PoolReader, PoolSource, PoolUnreadable

_READ_AHEAD_MS = 10_000  # a point that becomes available just as a bar closes has to be in hand by then
_HEAD_SLACK_MS = LEAST_LAG_SECONDS * 1000  # covers that, and the wait for a slow chain's next block
_STALLED_MS = 120_000
_POLL_SECONDS = 1.0
_FAILURE_PAUSE_SECONDS = 5.0
_TIME = attrgetter("source_time")


class PoolFollower:
    """Keeps one series' recent points. Each is read once, when its lag is all but over."""

    def __init__(self, source: PoolSource, reader: PoolReader, timeframe: str, now: Callable[[], int]) -> None:
        self.source = source
        self.failure: PoolUnreadable | None = None
        self.tried = asyncio.Event()  # the first window has been read, or has failed
        self._reader, self._now, self._bar_ms = reader, now, TIMEFRAME_MS[timeframe]
        self._points: list[PoolPoint] = []
        self._read_until = 0

    async def run(self, on_failure: Callable[[PoolUnreadable], None]) -> None:
        """`on_failure` hears of the first failure in a row."""
        while True:
            try:
                await self._catch_up()
                self.failure = None
            except PoolUnreadable as failure:
                if not self.failure:
                    on_failure(failure)
                self.failure = failure
            self.tried.set()
            await asyncio.sleep(_FAILURE_PAUSE_SECONDS if self.failure else _POLL_SECONDS)

    def due(self, after: int, close: int) -> list[PoolPoint]:
        """The points in a bar's window whose boundaries are later than `after`."""
        stop = bisect_right(self._points, self.source.latest_at(close), key=_TIME)
        return self._points[max(bisect_right(self._points, after, key=_TIME), stop - self.source.window) : stop]

    async def _catch_up(self) -> None:
        source, now = self.source, self._now()
        last_close = bar_open(now, self._bar_ms)
        first = max(self._read_until + source.step, source.window_at(last_close).start)
        last = source.latest_at(max(now, bar_open(now + _READ_AHEAD_MS, self._bar_ms)))
        if first > last:
            return
        head = await self._reader.head_time()
        confirmed = min(last, source.latest_at(head - 1 + _HEAD_SLACK_MS))
        async for page in self._reader.pages(range(first, confirmed + 1, source.step)):
            self._points += page
            self._read_until = page[-1].source_time if page else self._read_until
        expired = bisect_right(self._points, source.latest_at(last_close - self._bar_ms), key=_TIME) - source.window
        del self._points[: max(expired, 0)]
        if confirmed < last and now - head > _STALLED_MS:
            raise PoolUnreadable(f"the node's newest block is {(now - head) // 1000:,} s old")
        if first <= confirmed and self._read_until < confirmed:
            raise PoolUnreadable("the pool has no price yet")


class PoolFeed:
    """A `MarketFeed` to the trader, and a `MarketSink` to the feed that it wraps."""

    _sink: MarketSink

    def __init__(self, feed: MarketFeed, followers: Sequence[PoolFollower], info: StrategyInfo, timeframe: str) -> None:
        self._feed, self._followers, self._bar_ms = feed, followers, TIMEFRAME_MS[timeframe]
        self._info = info
        self._sent: dict[str, dict[PoolFollower, int]] = {}  # by symbol, the newest boundary that it has been given

    def subscribe(self, symbol: str, *, after: int | None, warmup: int) -> None:
        self._feed.subscribe(symbol, after=after, warmup=warmup)

    def unsubscribe(self, symbol: str) -> None:
        self._sent.pop(symbol, None)
        self._feed.unsubscribe(symbol)

    async def run(self, sink: MarketSink) -> None:
        self._sink = sink
        await self._feed.run(self)

    def on_history(self, symbol: str, bars: Sequence[ClosedBar]) -> None:
        # The journal keeps a bar as it first saw it, so the first new bar carries the whole window again.
        self._sent.pop(symbol, None)
        self._sink.on_history(symbol, [*bars[:-1], *(self._with_points(symbol, closed, {}) for closed in bars[-1:])])

    def on_bars(self, symbol: str, bars: Sequence[ClosedBar]) -> None:
        sent = dict(self._sent.get(symbol, {}))
        self._sink.on_bars(symbol, [self._with_points(symbol, closed, sent) for closed in bars])
        self._sent[symbol] = sent  # only now: bars whose delivery raises are offered again

    def on_price(self, symbol: str, price: float) -> None:
        self._sink.on_price(symbol, price)

    def on_feed_fault(self, symbol: str, fault: str | None) -> None:
        self._sink.on_feed_fault(symbol, fault)

    def on_gap(self, symbol: str, first: int, last: int) -> None:
        self._sink.on_gap(symbol, first, last)

    def _with_points(self, symbol: str, closed: ClosedBar, sent: dict[PoolFollower, int]) -> ClosedBar:
        pools: dict[str, list[PoolPoint]] = {}
        for follower in self._followers:
            if follower.source not in self._info.pools_of(symbol).values():
                continue
            if due := follower.due(sent.get(follower, 0), closed.bar.time + self._bar_ms):
                pools.setdefault(follower.source.key, []).extend(due)
                sent[follower] = due[-1].source_time
        return ClosedBar(closed.bar, replace(closed.context or MarketContext(), pools=pools)) if pools else closed
