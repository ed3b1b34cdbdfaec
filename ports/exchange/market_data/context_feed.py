"""Attaches the series that a strategy declares, such as open interest, to each of one symbol's closed bars."""

import asyncio
from collections.abc import Sequence

import structlog

from ports.exchange.market_data.public_data import PublicData
from ports.exchange.market_data.series import Funding, Liquidations, OtherTimeframe, SeriesSource, Statistic, Turnover
from ports.exchange.records import Needs
from ports.execution import ReadFailed
from ports.market import (
    TIMEFRAME_MS,
    AuxKind,
    ClosedBar,
    MarketContext,
    MarketSink,
    bar_open,
    canonical_timeframe,
)
from ports.waiting import move_on_after

PATIENCE = 10.0  # the longest that a bar waits for its series
_PAUSES = (1.0, 2.0, 4.0)  # between tries
_READ_AHEAD_AFTER = 15.0  # seconds into a bar; by then the last period's series are published

log = structlog.get_logger()


class ContextFeed:
    def __init__(self, symbol: str, timeframe: str, needs: Needs, data: PublicData, sink: MarketSink) -> None:
        self.on_price = sink.on_price
        self.on_gap = sink.on_gap
        self._symbol = symbol
        self._step = TIMEFRAME_MS[timeframe]
        self._clock = data.clock
        self._markets = data.markets
        self._sink = sink
        self._sources, streamed = _plan(symbol, timeframe, needs, data)
        self.liquidations = Liquidations(streamed, timeframe, data.clock.now) if streamed else None
        self._deliveries: asyncio.Queue[Sequence[ClosedBar]] = asyncio.Queue()
        self._overtaken = asyncio.Event()  # a newer bar is waiting
        self._faults: dict[str, str | None] = {"bars": None, "series": None}

    def on_bars(self, symbol: str, bars: Sequence[ClosedBar]) -> None:
        self._deliveries.put_nowait(bars)
        self._overtaken.set()

    on_history = on_bars

    def on_feed_fault(self, symbol: str, fault: str | None) -> None:
        self._set_fault("bars", fault)

    async def run(self, after: int | None) -> None:
        history = await self._next_delivery()
        now = self._clock.now()
        after = after if after is None or after <= now else None
        last = history[-1].bar.time if history else after or bar_open(now, self._step) - self._step
        for source in self._sources:
            source.begin(history[0].bar.time if history else last + self._step, (after or last) + self._step)
        # No overall timeout, since the rate budget may impose a long wait. Each read has its own.
        await asyncio.gather(*(self._fetch(source, last, until_published=False) for source in self._sources))
        self._sink.on_history(self._symbol, self._with_context(history, last))
        while True:
            try:
                async with asyncio.timeout(_READ_AHEAD_AFTER):
                    bars = await self._next_delivery()
            except TimeoutError:
                earlier = [source for source in self._sources if not source.due_at_close]
                await self._fill(earlier, last + self._step, waits=False)
                bars = await self._next_delivery()
            last = bars[-1].bar.time
            await self._fill(self._sources, last, waits=True)
            self._sink.on_bars(self._symbol, self._with_context(bars, last))

    async def _next_delivery(self) -> Sequence[ClosedBar]:
        bars = await self._deliveries.get()
        if self._deliveries.empty():
            self._overtaken.clear()
        return bars

    async def _fill(self, sources: Sequence[SeriesSource], time: int, *, waits: bool) -> None:
        if lacking := [source for source in sources if source.lacks(time)]:
            async with move_on_after(PATIENCE):
                # Only a point of the bar that has just closed can be a moment from being published.
                await asyncio.gather(
                    *(self._fetch(source, time, until_published=waits and source.due_at_close) for source in lacking)
                )

    async def _fetch(self, source: SeriesSource, time: int, *, until_published: bool) -> None:
        for pause in (*_PAUSES, None):
            try:
                await source.fetch(time)
                if not (until_published and source.lacks(time)):
                    return
            except ReadFailed as error:
                log.debug("series_unread", symbol=self._symbol, series=source.name, reason=str(error))
            if pause is None:
                return
            async with move_on_after(pause):
                await self._overtaken.wait()
                return

    def _with_context(self, bars: Sequence[ClosedBar], time: int) -> list[ClosedBar]:
        stale = [source.name for source in self._sources if source.must_be_current and source.lacks(time)]
        faulty = stale and not self._markets[self._symbol].departed
        self._set_fault("series", f"The strategy's {' and '.join(stale)} cannot be read" if faulty else None)
        enriched = []
        for closed in bars:
            context = MarketContext()
            for source in self._sources:
                source.attach(closed.bar, context)
            if self.liquidations:
                self.liquidations.attach(closed.bar, context)
            enriched.append(ClosedBar(closed.bar, context if context != MarketContext() else None))
        return enriched

    def _set_fault(self, part: str, fault: str | None) -> None:
        before = self._faults["bars"] or self._faults["series"]
        self._faults[part] = fault
        if (after := self._faults["bars"] or self._faults["series"]) != before:
            self._sink.on_feed_fault(self._symbol, after)


def _plan(
    symbol: str, main: str, needs: Needs, data: PublicData
) -> tuple[list[SeriesSource], dict[str, list[AuxKind]]]:
    """The sources to read, and the liquidation series to stream, by timeframe."""
    warmups = {canonical_timeframe(name): max(count, 1) for name, count in needs.timeframes.items()}
    sources: list[SeriesSource] = [
        OtherTimeframe(data, symbol, each, n, TIMEFRAME_MS[main] if each in needs.at_close else 0)
        for each, n in warmups.items()
        if each != main
    ]
    streamed: dict[str, list[AuxKind]] = {}
    declared = {name for names in needs.series.values() for name in names}
    if "funding" in declared:
        sources.append(Funding(data, symbol))
    if "volume_24h" in declared:
        sources.append(Turnover(data, symbol, main))
    for spelling, names in needs.series.items():
        timeframe = canonical_timeframe(spelling)
        lag = 0 if timeframe == main else TIMEFRAME_MS[timeframe]
        for name in dict.fromkeys(names):
            match name:
                case "oi" | "lsr":
                    sources.append(Statistic(data, symbol, timeframe, lag, name, warmups.get(timeframe, 1)))
                case "liq_long" | "liq_short":
                    streamed.setdefault(timeframe, []).append(name)
    return sources, streamed
