"""Filters one symbol's kline frames, so that a wrong price never reaches a strategy.

A plausible frame passes at once. Any other is held, with those behind it, until REST confirms it. If REST does not,
the frame is dropped and the bar feed reads the bars from REST.
"""

import asyncio
from collections import deque
from contextlib import suppress
from typing import Protocol

import structlog

from ports.exchange.adapter.events import Kline, Market
from ports.exchange.connection.clock import TOLERANCE_MS, VenueClock
from ports.exchange.market_data.checked_reads import CheckedReads
from ports.exchange.market_data.plausibility import JUMP, agrees, is_possible, near
from ports.execution import ReadFailed
from ports.market import TIMEFRAME_MS, Bar

DROPS_BEFORE_FAULT = 3
_UNCONFIRMED = "A price from the market stream cannot be confirmed"
_PAUSE = 1.0  # between the reads for a stream that goes on being wrong
_MOST_HELD = 1_000  # older frames are forgotten, and their bars read over REST
_ROWS_TO_COMPARE = 99  # the most that cost the least

log = structlog.get_logger()


class KlineConsumer(Protocol):
    @property
    def next_open(self) -> int | None: ...

    def take(self, kline: Kline) -> None: ...

    async def read_again(self) -> bool: ...

    def show_fault(self) -> None: ...


class KlineFilter:
    def __init__(
        self, market: Market, timeframe: str, reads: CheckedReads, clock: VenueClock, consumer: KlineConsumer
    ) -> None:
        self.fault: str | None = None
        self.passed = 0  # frames
        self._market, self._timeframe, self._step = market, timeframe, TIMEFRAME_MS[timeframe]
        self._reads, self._clock, self._consumer = reads, clock, consumer
        self._last = self._low = self._high = 0.0  # the believed price, and the forming bar's range so far
        self._held: deque[Kline] = deque(maxlen=_MOST_HELD)
        self._holding = asyncio.Event()
        self._rest_rows: dict[int, Bar] = {}  # the rows of the last read, by time
        self._drops = {False: 0, True: 0}  # in a row, of forming and of closed bars
        self._due_at_drop = 0  # the open of the bar that was due at the last drop

    def believe(self, bar: Bar, *, closed: bool) -> None:
        self._last = self._reads.prices[self._market.id] = bar.close
        self._low, self._high = (bar.close, bar.close) if closed else (bar.low, bar.high)

    def expect(self, price: float) -> None:
        """Before any price is believed: a frame near this one, from another source, has its second reading."""
        self._last = self._low = self._high = price

    def on_rest_bar(self, forming: Bar) -> None:
        """Two bars without a wrong frame end a fault, also on a coin so quiet that its stream says nothing."""
        self.believe(forming, closed=False)
        if self.fault and forming.time > self._due_at_drop + self._step:
            self._end_fault()

    def _end_fault(self) -> None:
        self.fault, self._drops = None, dict.fromkeys(self._drops, 0)
        self._consumer.show_fault()

    def offer(self, kline: Kline) -> None:
        held = self._held
        if self._is_old(kline):
            return
        if not (held and any(each.closed for each in held)) and self._is_ordinary(kline):
            held.clear()  # this frame replaces those older prices
            self._pass(kline)
            return
        if len(held) > 1 and not held[-1].closed:
            held.pop()
        held.append(kline)
        self._holding.set()

    async def run(self) -> None:
        while True:
            await self._holding.wait()
            while self._held:
                await self._judge(self._held[0])
            self._rest_rows = {}
            self._holding.clear()
            await self._outlast_outage()

    async def _outlast_outage(self) -> None:
        """If only REST was at fault, its return ends the fault. A quiet coin may send no frame to do that."""
        while (self.fault or "").startswith(_UNCONFIRMED) and not self._held:
            if await self._consumer.read_again():
                self._end_fault()
            else:
                await asyncio.sleep(_PAUSE)

    def _is_old(self, kline: Kline) -> bool:
        due = self._consumer.next_open
        return due is not None and kline.bar.time < due

    def _is_ordinary(self, kline: Kline) -> bool:
        bar, due = kline.bar, self._consumer.next_open
        if not (
            self._last / JUMP <= bar.close <= self._last * JUMP
            and bar.low >= self._low / JUMP
            and bar.high <= self._high * JUMP
            and is_possible(bar, self._step)
        ):
            return False
        if bar.time == due and (not kline.closed or self._clock.runs_ahead):
            return True
        return bar.time + self._step * kline.closed <= self._clock.now() + TOLERANCE_MS

    def _came_early(self, kline: Kline) -> bool:
        """The bar that is due has closed before its time, as all do when a simulator begins to run ahead."""
        due = kline.closed and kline.bar.time == self._consumer.next_open
        return due and not (self._clock.runs_ahead or self._clock.allows(kline.bar.time + self._step))

    async def _judge(self, kline: Kline) -> None:
        reason = None
        if self._came_early(kline):
            async with self._reads.asking_time:
                if self._came_early(kline):
                    with suppress(ReadFailed):
                        reason = await self._objection(kline)
        if not (reason or self._is_old(kline) or self._is_ordinary(kline)):
            try:
                reason = await self._objection(kline)
            except ReadFailed as error:
                reason = f"{_UNCONFIRMED}: {error}"
        waits = bool(self._held) and self._held[0] is kline
        if waits:
            self._held.popleft()
        if reason:
            await self._drop(kline, reason)
        elif waits and not self._is_old(kline):
            self._pass(kline)

    async def _objection(self, kline: Kline) -> str | None:
        bar, step = kline.bar, self._step
        if not is_possible(bar, step):
            return f"The market stream sent an impossible bar: {bar}"
        if not self._is_witnessed(kline):
            end = bar.time + (_ROWS_TO_COMPARE - 1) * step
            rows = await self._reads.witness(self._market, self._timeframe, bar.time, end, _ROWS_TO_COMPARE)
            self._rest_rows = {row.time: row for row in rows}
        if not self._is_witnessed(kline):
            return f"The market stream sent a bar that REST does not bear out: {bar}"
        if not await self._reads.admit_bar(bar.time + step * kline.closed, step):
            return f"The market stream sent a bar that is dated in the future: {bar}"
        return None

    def _is_witnessed(self, kline: Kline) -> bool:
        bar, close_time = kline.bar, kline.bar.time + self._step
        row = self._rest_rows.get(bar.time)
        if row is None or not agrees(bar, row, closed=kline.closed):
            return False
        has_closed = close_time in self._rest_rows or close_time <= self._clock.now()
        if kline.closed:
            return has_closed
        # Lying within the bar's range does not prove that this is the current price.
        return has_closed or near(bar.close, row.close)

    def _pass(self, kline: Kline) -> None:
        self.believe(kline.bar, closed=kline.closed)
        self.passed += 1
        drops = self._drops
        drops[False] = drops[kline.closed] = 0
        if kline.bar.time > self._due_at_drop + 2 * self._step:  # a quiet coin may close no bar on the stream
            drops[True] = 0
        if self.fault and drops[True] < DROPS_BEFORE_FAULT:
            self.fault = None
            self._consumer.show_fault()
        self._consumer.take(kline)

    async def _drop(self, kline: Kline, reason: str) -> None:
        self._drops[kline.closed] += 1
        self._due_at_drop = self._consumer.next_open or 0
        if not self.fault:
            log.warning("bar_dropped", symbol=self._market.rules.symbol, reason=reason)
        if self._drops[kline.closed] >= DROPS_BEFORE_FAULT:
            self.fault = self.fault or reason
            self._consumer.show_fault()
        self._rest_rows = {}
        await self._consumer.read_again()
        if self.fault:
            await asyncio.sleep(_PAUSE)
