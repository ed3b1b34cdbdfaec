"""Looks at a running bot for the dashboard, the metrics and Telegram, without ever holding up its orders."""

import asyncio
import time
from itertools import islice

from msgspec import Struct

from livebot.daemon.control.requests import Flatten, Pause, Resume
from livebot.daemon.operator import carry_out
from livebot.errors import OperationFailed, UserError
from livebot.live.status import RunnerStatus
from livebot.live.trader import Trader

ACTION_SECONDS = 60.0

_ACTIONS: dict[str, type[Pause | Resume | Flatten]] = {"pause": Pause, "resume": Resume, "flatten": Flatten}
_SLICE = 25  # runners looked at in one turn of the event loop
_LULL_POLL_SECONDS = 0.02
_LONGEST_LULL_WAIT_SECONDS = 1.0
_LOOP_SHARE = 0.01


class RunnerLine(Struct, gc=False, omit_defaults=True):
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

    @classmethod
    def of(cls, status: RunnerStatus) -> "RunnerLine":
        return cls(
            status.runner,
            status.symbol,
            status.direction,
            status.price,
            status.quantity,
            status.uncovered,
            sum(position.pnl for position in status.positions),
            sum(order.role == "entry" for order in status.orders),
            status.feed_age,
            status.feed_fault,
            status.halt,
            status.blocked,
        )


class Oversight:
    def __init__(self, trader: Trader) -> None:
        self._trader = trader
        self._lines: list[RunnerLine] = []
        self._good_until = 0.0
        self._looking = asyncio.Lock()

    async def lull(self, deadline: float | None = None) -> None:
        """Wait for trading to be idle, but not for long: a hung request must not blind the operator."""
        deadline = deadline or time.monotonic() + _LONGEST_LULL_WAIT_SECONDS
        while not self._trader.idle() and time.monotonic() < deadline:  # noqa: ASYNC110 (no event tells of idleness)
            await asyncio.sleep(_LULL_POLL_SECONDS)

    async def lines(self) -> list[RunnerLine]:
        """Every runner. The answer is reused for so long that looking takes a hundredth of the loop's time at most."""
        async with self._looking:
            if time.monotonic() >= self._good_until:
                await self._look()
            return self._lines

    async def act(self, action: str, symbol: str | None) -> tuple[bool, str]:
        """Pause, resume or flatten. Gives whether it is done, and what to tell the operator."""
        try:
            async with asyncio.timeout(ACTION_SECONDS):
                return True, await carry_out(self._trader, _ACTIONS[action](symbol=symbol))
        except (UserError, OperationFailed) as error:
            return False, str(error)
        except TimeoutError:
            return (
                False,
                f"The {action} is NOT done after {ACTION_SECONDS:g} s. The bot keeps trying; check the exchange.",
            )
        finally:
            self._good_until = 0.0

    async def _look(self) -> None:
        statuses = self._trader.runner_statuses()
        deadline = time.monotonic() + _LONGEST_LULL_WAIT_SECONDS
        lines: list[RunnerLine] = []
        spent = 0.0
        while True:
            await self.lull(deadline)
            began = time.thread_time()
            some = [RunnerLine.of(status) for status in islice(statuses, _SLICE)]
            spent += time.thread_time() - began
            lines += some
            if len(some) < _SLICE:
                break
            await asyncio.sleep(0)
        self._lines, self._good_until = lines, time.monotonic() + spent / _LOOP_SHARE
