"""The `MarketFeed` for every venue."""

import asyncio
from collections.abc import Coroutine, Sequence
from contextlib import ExitStack
from typing import Any

from ports.exchange.bar_track import BarTrack
from ports.exchange.context_track import ContextTrack
from ports.exchange.data import PublicData
from ports.exchange.market_streams import Listener, MarketStreams
from ports.exchange.records import Needs
from ports.exchange.wire import Market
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
    """Wires each symbol's tracks to the streams and the sink, and tells each how far the others have come."""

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
        self._followed: dict[str, tuple[BarTrack, ExitStack]] = {}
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
            sink = context = ContextTrack(market.rules.symbol, self._timeframe, self._needs, self._data, self)
            start(context.run(after))
            if context.liquidations:
                listen(self._data.api.liquidation_topic(market.id), context.liquidations)
        track = BarTrack(market, self._timeframe, self._streams, self._data, sink)
        listen(track.topic, track)
        start(track.run(after, warmup))
        self._followed[market.id] = track, undo

    def leave(self, market: Market) -> None:
        self._followed.pop(market.id)[1].close()
        self._sink.forget(market.rules.symbol)

    def on_bars(self, symbol: str, bars: Sequence[ClosedBar]) -> None:
        self._sink.on_bars(symbol, bars)
        if (time := bars[-1].bar.time) > self._newest:
            self._newest = time
            for track, _ in self._followed.values():
                track.keep_up_with(time)
