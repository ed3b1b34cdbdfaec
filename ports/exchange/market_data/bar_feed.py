"""One symbol's closed bars at one timeframe: each once and in order, from the stream or, failing that, from REST."""

import asyncio
import math
from collections.abc import Sequence
from itertools import count

from ports.exchange.adapter.events import Kline, Liquidation, Market
from ports.exchange.connection.clock import TOLERANCE_MS
from ports.exchange.market_data.checked_reads import SETTLE_MS
from ports.exchange.market_data.kline_filter import KlineFilter
from ports.exchange.market_data.public_data import PublicData, in_base_coin
from ports.exchange.market_data.streams import MarketStreams
from ports.execution import ReadFailed
from ports.market import TIMEFRAME_MS, Bar, ClosedBar, MarketSink, bar_open
from ports.waiting import wait_briefly

GRACE = 3.0  # seconds that the stream gets after a close
SUBSCRIPTION_PATIENCE = 15.0
TRIES_BEFORE_FAULT = 3
LONGEST_PAUSE = 8.0


class BarFeed:
    def __init__(
        self, market: Market, timeframe: str, streams: MarketStreams, data: PublicData, sink: MarketSink
    ) -> None:
        self.topic = data.api.kline_topic(market.id, timeframe)
        self._market = market
        self._symbol = market.rules.symbol
        self._timeframe = timeframe
        self._step = TIMEFRAME_MS[timeframe]
        self._streams = streams
        self._data = data
        self._clock = data.clock
        self._sink = sink
        self._now = asyncio.get_running_loop().time
        self._next: int | None = None  # the open of the bar to deliver next, once history has been delivered
        self._early: dict[int, Bar] = {}  # closed bars from the stream that wait for older ones
        self._deadline = 0.0
        self._revived = -math.inf
        self._fault: str | None = None
        self._shown_fault: str | None = None
        self._filter = KlineFilter(market, timeframe, data.reads, data.clock, self)
        self._answered = asyncio.Event()
        self._behind = asyncio.Event()  # a later bar than the next is known to have closed

    @property
    def next_open(self) -> int | None:
        return self._next

    @property
    def _departed(self) -> bool:
        return self._data.markets[self._symbol].departed

    async def run(self, after: int | None, warmup: int) -> None:
        try:
            async with asyncio.timeout(SUBSCRIPTION_PATIENCE):
                await self._answered.wait()
        except TimeoutError:
            self._set_fault("The market stream cannot be subscribed")
            await self._answered.wait()
        await self._deliver_history(after, warmup)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._filter.run())
            await self._watch_deadline()

    async def _watch_deadline(self) -> None:
        while True:
            await wait_briefly(self._behind, self._deadline - self._now())
            if self._behind.is_set() or self._now() >= self._deadline - 0.01:
                await self._catch_up()

    def on_subscription(self, granted: bool) -> None:
        self._answered.set()  # a topic that is refused, as after a delisting, must not hold up the whole bot

    def on_lost(self) -> None:
        """The deadline covers this."""

    def on_event(self, event: Kline | Liquidation) -> None:
        assert isinstance(event, Kline)
        self._filter.offer(event)

    def take(self, kline: Kline) -> None:
        """A frame that has passed the filter."""
        bar = kline.bar
        if not kline.closed:
            self._sink.on_price(self._symbol, bar.close)
            return
        if self._clock.runs_ahead:
            self._clock.reach_bar(bar.time + self._step, self._step)
        else:
            self._clock.observe(bar.time + self._step)
        self._early[bar.time] = bar if self._market.contract_size == 1 else in_base_coin(bar, self._market)
        if bar.time == self._next:
            self._deliver(())
        else:
            self._behind.set()

    async def read_again(self) -> bool:
        """A frame was dropped, so take the bars and the price from REST. False if REST does not answer."""
        assert self._next is not None
        heard = self._filter.passed
        try:
            rows = await self._data.rows_since(self._symbol, self._timeframe, self._next)
        except ReadFailed:
            return False  # the deadline covers this
        self._deliver(rows)
        if rows and rows[-1].time == self._next and self._filter.passed == heard:
            self._filter.believe(rows[-1], closed=False)
            self._sink.on_price(self._symbol, rows[-1].close)
        return True

    def show_fault(self) -> None:
        if (fault := self._fault or self._filter.fault) != self._shown_fault:
            self._shown_fault = fault
            self._sink.on_feed_fault(self._symbol, fault)

    def keep_up_with(self, time: int) -> None:
        """Another symbol's bar with this open has closed. On a fast simulator, that tells sooner than a timer."""
        if self._next is not None and time > self._next + self._step:
            self._behind.set()

    async def _deliver_history(self, after: int | None, warmup: int) -> None:
        start = None if after is None else bar_open(after, self._step) + self._step
        if start and (price := await self._price_if_forming(start)):
            # No bar is missing, and the stream, which is subscribed already, will close this one.
            self._next, history = start, []
            self._filter.expect(price)
        else:
            history = await self._read_history(start, warmup)
        self._set_fault(None)
        self._sink.on_history(self._symbol, [ClosedBar(bar) for bar in history])
        self._deliver(())

    async def _price_if_forming(self, opened: int) -> float | None:
        is_forming = await self._data.is_forming(opened, self._step)
        return await self._data.reads.listed_price(self._market) if is_forming else None

    async def _read_history(self, start: int | None, warmup: int) -> list[Bar]:
        now = self._clock.now()
        if not self._clock.runs_ahead and (unsettled := bar_open(now, self._step) + SETTLE_MS - now) > 0:
            await asyncio.sleep((unsettled + 1) / 1000)  # or each symbol would have to be read twice
        for attempt in count(1):
            try:
                async with self._data.history_turn:
                    if start is not None:
                        rows = await self._data.rows_since(self._symbol, self._timeframe, start)
                        if not rows and start > self._clock.now() + TOLERANCE_MS:  # a bar from the future was saved
                            start = None
                    if start is None:
                        rows = await self._data.newest_rows(self._symbol, self._timeframe, warmup + 1)
                break
            except ReadFailed as error:
                if self._departed:  # it will have no history, and must not keep the bot from getting ready
                    rows = []
                    break
                await self._pause(attempt, str(error))
        if start is None:
            now = self._clock.now()
            self._next = rows[-1].time if rows else bar_open(now, self._step)
            history = rows[:-1]
        else:
            self._next = start
            history = self._advance(rows)
        if rows:
            self._filter.believe(rows[-1], closed=False)
        return history

    async def _catch_up(self) -> None:
        assert self._next is not None
        missing = self._next
        if not self._early and self._now() > self._revived + GRACE:  # the last attempt may still be under way
            self._revived = self._now()
            self._streams.revive(self.topic, quiet=GRACE + 1)
        for attempt in count(1):
            try:
                rows = await self._data.rows_since(self._symbol, self._timeframe, missing)
            except ReadFailed as error:
                fault = str(error)
            else:
                fault = "The exchange has not closed the bar that is due"
                streamed = min(self._early, default=None)
                if streamed is None or (rows and rows[-1].time >= streamed):
                    self._deliver(rows)
                elif attempt >= TRIES_BEFORE_FAULT:  # REST will not reach the stream, so the bars between are lost
                    self._deliver([*rows[:-1], self._early[streamed]])
            if self._next == missing:
                await self._pause(attempt, fault)
            if self._next != missing:
                return

    async def _pause(self, attempt: int, fault: str) -> None:
        if attempt >= TRIES_BEFORE_FAULT:
            # A fault that never ends would hide those of other symbols.
            self._set_fault(None if self._departed else self._fault or fault)
        await asyncio.sleep(min(0.5 * attempt, LONGEST_PAUSE))

    def _advance(self, rows: Sequence[Bar]) -> list[Bar]:
        """Take the new ones of these REST rows. The last is not final, but shows that none is missing before it."""
        assert self._next is not None
        bars = []
        for row in rows:
            if row.time < self._next:
                continue
            while self._next < row.time and self._next in self._early:
                bars.append(self._early.pop(self._next))
                self._next += self._step
            if row.time > max(self._next, self._market.listed):  # no bar is missing from before the listing
                self._sink.on_gap(self._symbol, self._next, row.time - self._step)
            self._next = row.time
            if row is not rows[-1]:
                bars.append(self._early.pop(row.time, row))
                self._next += self._step
        return bars

    def _deliver(self, rows: Sequence[Bar]) -> None:
        bars = self._advance(rows)
        assert self._next is not None
        while self._next in self._early:
            bars.append(self._early.pop(self._next))
            self._next += self._step
        if self._early:
            self._early = {time: bar for time, bar in self._early.items() if time > self._next}
        if not self._early:
            self._behind.clear()
        self._deadline = self._now() + max(self._next + self._step - self._clock.now(), 0) / 1000 + GRACE
        if bars:
            if rows:
                self._filter.on_rest_bar(rows[-1])
            self._set_fault(None)
            self._sink.on_bars(self._symbol, [ClosedBar(bar) for bar in bars])

    def _set_fault(self, fault: str | None) -> None:
        self._fault = fault
        self.show_fault()
