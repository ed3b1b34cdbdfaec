"""Stands between one symbol's kline frames and its track, and lets through only those that can be believed.

An ordinary frame passes at once. Any other waits, with those behind it, for REST to bear it out. If REST does not,
the frame is dropped and the track reads the truth from REST.
"""

import asyncio
from collections import deque
from contextlib import suppress
from typing import Protocol

import structlog

from ports.exchange.checked_reads import CheckedReads
from ports.exchange.clock import TOLERANCE_MS, VenueClock
from ports.exchange.plausibility import JUMP, agrees, is_possible, near
from ports.exchange.wire import Kline, Market
from ports.execution import ReadFailed
from ports.market import TIMEFRAME_MS, Bar

DROPS_BEFORE_FAULT = 3
_PAUSE = 1.0  # between the reads for a stream that goes on being wrong
_MOST_HELD = 1_000  # older frames are forgotten, and their bars read over REST
_WITNESS_ROWS = 99  # the most that cost the least

log = structlog.get_logger()


class Track(Protocol):
    @property
    def next_open(self) -> int | None: ...

    def take(self, kline: Kline) -> None: ...

    async def read_again(self) -> None: ...

    def show_fault(self) -> None: ...


class KlineGate:
    def __init__(self, market: Market, timeframe: str, reads: CheckedReads, clock: VenueClock, track: Track) -> None:
        self.fault: str | None = None
        self.passed = 0  # frames
        self._market, self._timeframe, self._step = market, timeframe, TIMEFRAME_MS[timeframe]
        self._reads, self._clock, self._track = reads, clock, track
        self._last = self._low = self._high = 0.0  # the believed price, and the forming bar's range so far
        self._held: deque[Kline] = deque(maxlen=_MOST_HELD)
        self._holding = asyncio.Event()
        self._witnessed: dict[int, Bar] = {}  # the rows of the last read, by time
        self._drops = {False: 0, True: 0}  # in a row, of forming and of closed bars

    def believe(self, bar: Bar, *, closed: bool) -> None:
        self._last = self._reads.prices[self._market.id] = bar.close
        self._low, self._high = (bar.close, bar.close) if closed else (bar.low, bar.high)

    def offer(self, kline: Kline) -> None:
        held = self._held
        if self._is_old(kline):
            return
        if not (held and any(each.closed for each in held)) and self._is_ordinary(kline):
            held.clear()  # prices that this one outdates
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
            self._witnessed = {}
            self._holding.clear()

    def _is_old(self, kline: Kline) -> bool:
        due = self._track.next_open
        return due is not None and kline.bar.time < due

    def _is_ordinary(self, kline: Kline) -> bool:
        bar, due = kline.bar, self._track.next_open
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
        due = kline.closed and kline.bar.time == self._track.next_open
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
                reason = f"A price from the market stream cannot be confirmed: {error}"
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
            end = bar.time + (_WITNESS_ROWS - 1) * step
            rows = await self._reads.witness(self._market, self._timeframe, bar.time, end, _WITNESS_ROWS)
            self._witnessed = {row.time: row for row in rows}
        if not self._is_witnessed(kline):
            return f"The market stream sent a bar that REST does not bear out: {bar}"
        if not await self._reads.admit_bar(bar.time + step * kline.closed, step):
            return f"The market stream sent a bar that is dated in the future: {bar}"
        return None

    def _is_witnessed(self, kline: Kline) -> bool:
        bar, close_time = kline.bar, kline.bar.time + self._step
        row = self._witnessed.get(bar.time)
        if row is None or not agrees(bar, row, closed=kline.closed):
            return False
        has_closed = close_time in self._witnessed or close_time <= self._clock.now()
        if kline.closed:
            return has_closed
        # A price that the bar once touched is not thereby the price now.
        return has_closed or near(bar.close, row.close)

    def _pass(self, kline: Kline) -> None:
        self.believe(kline.bar, closed=kline.closed)
        self.passed += 1
        drops = self._drops
        drops[False] = drops[kline.closed] = 0
        if self.fault and drops[True] < DROPS_BEFORE_FAULT:
            self.fault = None
            self._track.show_fault()
        self._track.take(kline)

    async def _drop(self, kline: Kline, reason: str) -> None:
        self._drops[kline.closed] += 1
        if not self.fault:
            log.warning("bar_dropped", symbol=self._market.rules.symbol, reason=reason)
        if self._drops[kline.closed] >= DROPS_BEFORE_FAULT:
            self.fault = self.fault or reason
            self._track.show_fault()
        self._witnessed = {}
        await self._track.read_again()
        if self.fault:
            await asyncio.sleep(_PAUSE)
