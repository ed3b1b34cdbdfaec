"""The runners' status for the dashboard, the metrics and Telegram, read without holding up any order."""

import asyncio
import time
from itertools import islice

from msgspec import Struct

from livebot.live.status import RunnerStatus
from livebot.live.trader import Trader

_SLICE = 25  # runners looked at in one turn of the event loop
_IDLE_POLL_SECONDS = 0.02
_LONGEST_IDLE_WAIT_SECONDS = 1.0
_LOOP_SHARE = 0.01


class RunnerSummary(Struct, gc=False, omit_defaults=True):
    """A runner at a glance."""

    runner: str
    symbol: str
    direction: str
    price: float | None
    quantity: float
    uncovered: float
    pnl: float
    entries: int
    feed_age: float | None
    feed_fault: str | None = None
    halt: str | None = None
    blocked: str | None = None
    held_entries: int = 0  # besides `entries`: they wait in the bot, and are not on the exchange
    finishing: bool = False
    unknown: bool = False  # the exchange has not been read since the start

    @classmethod
    def of(cls, status: RunnerStatus) -> "RunnerSummary":
        return cls(
            status.runner,
            status.symbol,
            status.direction,
            status.price,
            status.quantity,
            status.uncovered,
            sum(position.pnl for position in status.positions),
            sum(order.role == "entry" and order.state != "held" for order in status.orders),
            status.feed_age,
            status.feed_fault,
            status.halt,
            status.blocked,
            sum(order.role == "entry" and order.state == "held" for order in status.orders),
            status.finishing,
            not status.reconciled,
        )


class StatusCache:
    def __init__(self, trader: Trader) -> None:
        self._trader = trader
        self._lines: list[RunnerSummary] = []
        self._good_until = 0.0
        self._refreshing = asyncio.Lock()

    async def wait_for_idle(self, deadline: float | None = None) -> None:
        """Wait for trading to be idle, but not for long: a hung request must not blind the operator."""
        deadline = deadline or time.monotonic() + _LONGEST_IDLE_WAIT_SECONDS
        while not self._trader.idle() and time.monotonic() < deadline:  # noqa: ASYNC110 (no event tells of idleness)
            await asyncio.sleep(_IDLE_POLL_SECONDS)

    async def runners(self) -> list[RunnerSummary]:
        """Cached for long enough that refreshing takes at most 1% of the event loop's time."""
        async with self._refreshing:
            if time.monotonic() >= self._good_until:
                await self._refresh()
            return self._lines

    def invalidate(self) -> None:
        self._good_until = 0.0

    async def _refresh(self) -> None:
        statuses = self._trader.runner_statuses()
        deadline = time.monotonic() + _LONGEST_IDLE_WAIT_SECONDS
        lines: list[RunnerSummary] = []
        spent = 0.0
        while True:
            await self.wait_for_idle(deadline)
            began = time.thread_time()
            some = [RunnerSummary.of(status) for status in islice(statuses, _SLICE)]
            spent += time.thread_time() - began
            lines += some
            if len(some) < _SLICE:
                break
            await asyncio.sleep(0)
        self._lines, self._good_until = lines, time.monotonic() + spent / _LOOP_SHARE
