"""The `MarketFeed` for every venue."""

import asyncio
from collections.abc import Sequence

from ports.exchange.bar_track import BarTrack
from ports.exchange.data import PublicData
from ports.exchange.market_streams import MarketStreams
from ports.exchange.markets import Markets
from ports.exchange.venue import PublicApi
from ports.market import ClosedBar, MarketSink


class BarFeed:
    """See `MarketFeed` for what each method promises."""

    def __init__(self, api: PublicApi, markets: Markets, data: PublicData, timeframe: str) -> None:
        self._api = api
        self._markets = markets
        self._data = data
        self._timeframe = timeframe
        self._wanted: dict[str, tuple[int | None, int]] = {}
        self._session: _Session | None = None

    def subscribe(self, symbol: str, *, after: int | None, warmup: int) -> None:
        self._markets[symbol]  # an unknown one is refused here, not inside `run`
        self.unsubscribe(symbol)
        self._wanted[symbol] = after, warmup
        if self._session:
            self._follow(self._session, symbol)

    def unsubscribe(self, symbol: str) -> None:
        if self._wanted.pop(symbol, None) and self._session:
            track, task = self._session.tracks.pop(symbol)
            self._session.streams.remove(track.topic)
            task.cancel()

    async def run(self, sink: MarketSink) -> None:
        async with asyncio.TaskGroup() as tasks:
            self._session = _Session(self._api, tasks, sink)
            try:
                for symbol in self._wanted:
                    self._follow(self._session, symbol)
                await asyncio.Future()
            finally:
                self._session = None

    def _follow(self, session: "_Session", symbol: str) -> None:
        market = self._markets[symbol]
        track = BarTrack(
            market,
            self._timeframe,
            self._api.kline_topic(market.id, self._timeframe),
            streams=session.streams,
            data=self._data,
            clock=self._api.client.clock,
            sink=session,
        )
        session.streams.add(track.topic, track)
        session.tracks[symbol] = track, session.tasks.create_task(track.run(*self._wanted[symbol]))


class _Session:
    """One run of a feed. It passes on what the tracks deliver, and tells each how far the others have come."""

    def __init__(self, api: PublicApi, tasks: asyncio.TaskGroup, sink: MarketSink) -> None:
        self.tasks = tasks
        self.streams = MarketStreams(api, tasks.create_task)
        self.tracks: dict[str, tuple[BarTrack, asyncio.Task[None]]] = {}
        self.on_history = sink.on_history
        self.on_price = sink.on_price
        self.on_feed_fault = sink.on_feed_fault
        self.on_gap = sink.on_gap
        self._sink = sink
        self._newest = 0

    def on_bars(self, symbol: str, bars: Sequence[ClosedBar]) -> None:
        self._sink.on_bars(symbol, bars)
        if (time := bars[-1].bar.time) > self._newest:
            self._newest = time
            for track, _ in self.tracks.values():
                track.keep_up_with(time)
