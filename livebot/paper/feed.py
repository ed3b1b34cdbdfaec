"""Stands between the venue's feed and the trader, so that a bar fills the paper orders before the strategy sees it."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing
from functools import partial

from livebot.paper.account import PaperAccount
from livebot.paper.port import PaperPort
from ports.market import ClosedBar, MarketFeed, MarketSink
from ports.market_guard import GuardedSink
from ports.waiting import move_on_after

_LONGEST_ANSWER_SECONDS = 30.0  # callbacks that answer each other for ever must not stop the bars
_RECORDS_KEPT_MS = 3_600_000

Settled = Callable[[str], Awaitable[None]]


class PaperFeed:
    """A `MarketFeed` to the trader, and a `MarketSink` to the venue's feed. Each symbol goes at its own pace."""

    _sink: MarketSink
    _tasks: asyncio.TaskGroup

    def __init__(self, feed: MarketFeed, account: PaperAccount, port: PaperPort, settled: Settled) -> None:
        self._feed, self._account, self._port, self._settled = feed, account, port, settled
        self._queues: dict[str, deque[Callable[[], Awaitable[None]]]] = {}
        self._held_prices: dict[str, float] = {}

    def subscribe(self, symbol: str, *, after: int | None, warmup: int) -> None:
        self._feed.subscribe(symbol, after=after, warmup=warmup)

    def unsubscribe(self, symbol: str) -> None:
        self._feed.unsubscribe(symbol)

    async def run(self, sink: MarketSink) -> None:
        self._sink = guarded = GuardedSink(sink, self._port.notify)
        with closing(guarded):
            async with asyncio.TaskGroup() as self._tasks:
                await self._feed.run(self)

    def idle(self) -> bool:
        return not self._queues

    def on_history(self, symbol: str, bars: Sequence[ClosedBar]) -> None:
        self._queue(symbol, partial(self._pass_history, symbol, bars))

    def on_bars(self, symbol: str, bars: Sequence[ClosedBar]) -> None:
        self._held_prices.pop(symbol, None)
        for closed in bars:
            self._queue(symbol, partial(self._pass_bar, symbol, closed))

    def on_price(self, symbol: str, price: float) -> None:
        if symbol in self._queues:
            self._held_prices[symbol] = price
            return
        self._port.trade_at(symbol, price)
        if self._account.news:
            self._tasks.create_task(self._port.publish())
        self._sink.on_price(symbol, price)

    def on_feed_fault(self, symbol: str, fault: str | None) -> None:
        self._sink.on_feed_fault(symbol, fault)

    def on_gap(self, symbol: str, first: int, last: int) -> None:
        self._sink.on_gap(symbol, first, last)

    def _queue(self, symbol: str, job: Callable[[], Awaitable[None]]) -> None:
        if symbol not in self._queues:
            self._queues[symbol] = deque()
            self._tasks.create_task(self._work_off(symbol), name=f"paper {symbol}")
        self._queues[symbol].append(job)

    async def _work_off(self, symbol: str) -> None:
        queue = self._queues[symbol]
        while queue:
            await queue.popleft()()
        del self._queues[symbol]
        if (price := self._held_prices.pop(symbol, None)) is not None:
            self.on_price(symbol, price)

    async def _pass_history(self, symbol: str, history: Sequence[ClosedBar]) -> None:
        self._account.recover(symbol)
        if history:
            bars = [closed.bar for closed in history]
            await self._port.play_unattended(symbol, bars, await self._port.funding_rates(symbol, bars[-1].time))
        self._sink.on_history(symbol, history)

    async def _pass_bar(self, symbol: str, closed: ClosedBar) -> None:
        account, port, bar = self._account, self._port, closed.bar
        for _ in account.play(symbol, bar, await port.funding_rates(symbol, bar.time)):
            await port.publish()
            await self._answered(symbol)
        with account.at_close(symbol):
            if account.news:  # the strategy's balance must show the funding
                await port.publish()
            self._sink.on_bars(symbol, [closed])
            await self._answered(symbol)
        account.market(symbol).forget_before(bar.time - _RECORDS_KEPT_MS)
        await port.publish()

    async def _answered(self, symbol: str) -> None:
        async with move_on_after(_LONGEST_ANSWER_SECONDS):
            await self._settled(symbol)
