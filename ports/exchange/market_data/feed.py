"""The `MarketFeed` for every venue."""

import asyncio
from collections.abc import Coroutine, Sequence
from contextlib import ExitStack
from typing import Any

from ports.exchange.adapter.events import Market
from ports.exchange.market_data.bar_feed import BarFeed
from ports.exchange.market_data.context_feed import ContextFeed
from ports.exchange.market_data.public_data import PublicData
from ports.exchange.market_data.streams import Listener, MarketStreams
from ports.exchange.records import Needs
from ports.market import ClosedBar, MarketSink
from ports.market_guard import GuardedSink


class ExchangeFeed:
    """See `MarketFeed` for what each method promises."""

    def __init__(self, data: PublicData, timeframe: str, needs: Needs) -> None:
        self._data = data
        self._timeframe = timeframe
        self._needs = needs
        self._wanted: dict[str, tuple[Market, int | None, int]] = {}
        self._run: _Run | None = None

    def subscribe(self, symbol: str, *, after: int | None, warmup: int) -> None:
        self.unsubscribe(symbol)
        self._wanted[symbol] = self._data.markets[symbol], after, warmup
        if self._run:
            self._run.follow(*self._wanted[symbol])

    def unsubscribe(self, symbol: str) -> None:
        if (wanted := self._wanted.pop(symbol, None)) and self._run:
            self._run.leave(wanted[0])

    async def run(self, sink: MarketSink) -> None:
        client = self._data.api.client
        guarded = GuardedSink(sink, lambda kind, message: client.notify(kind, client.redact(message)))
        async with asyncio.TaskGroup() as tasks:
            self._run = _Run(self._data, self._timeframe, self._needs, tasks, guarded)
            try:
                for wanted in self._wanted.values():
                    self._run.follow(*wanted)
                await asyncio.Future()
            finally:
                self._run = None
                guarded.close()


class _Run:
    """Connects each symbol's feeds to the streams and the sink, and tells each of the newest bar on any symbol."""

    def __init__(
        self, data: PublicData, timeframe: str, needs: Needs, tasks: asyncio.TaskGroup, sink: GuardedSink
    ) -> None:
        self.on_history = sink.on_history
        self.on_price = sink.on_price
        self.on_feed_fault = sink.on_feed_fault
        self.on_gap = sink.on_gap
        self._data = data
        self._timeframe = timeframe
        self._needs = needs
        self._tasks = tasks
        self._sink = sink
        self._streams = MarketStreams(data.api, tasks.create_task)
        self._followed: dict[str, tuple[BarFeed, ExitStack]] = {}
        self._newest = 0

    def follow(self, market: Market, after: int | None, warmup: int) -> None:
        undo = ExitStack()

        def start(work: Coroutine[Any, Any, None]) -> None:
            undo.callback(self._tasks.create_task(work).cancel)

        def listen(topic: str, listener: Listener) -> None:
            self._streams.add(topic, listener)
            undo.callback(self._streams.remove, topic)

        sink: MarketSink = self
        if self._needs != Needs():
            sink = context = ContextFeed(market.rules.symbol, self._timeframe, self._needs, self._data, self)
            start(context.run(after))
            if context.liquidations:
                listen(self._data.api.liquidation_topic(market.id), context.liquidations)
        bar_feed = BarFeed(market, self._timeframe, self._streams, self._data, sink)
        listen(bar_feed.topic, bar_feed)
        start(bar_feed.run(after, warmup))
        self._followed[market.id] = bar_feed, undo

    def leave(self, market: Market) -> None:
        self._followed.pop(market.id)[1].close()
        self._sink.forget(market.rules.symbol)

    def on_bars(self, symbol: str, bars: Sequence[ClosedBar]) -> None:
        self._sink.on_bars(symbol, bars)
        if (time := bars[-1].bar.time) > self._newest:
            self._newest = time
            for bar_feed, _ in self._followed.values():
                bar_feed.keep_up_with(time)
