"""Finds out what one runner does not know: orders in doubt, fills that it lacks, and whose a fill is."""

import asyncio
from collections.abc import Callable
from typing import Protocol

from msgspec.structs import replace

from livebot.live.context import BotContext
from livebot.live.core import fill_matching, order_events
from livebot.live.core.orders import Order, OrderState
from livebot.live.core.position_check import PositionCheck
from livebot.live.core.state import RunnerState
from livebot.live.runner.sync_lock import SyncLock
from livebot.live.tasks import BackgroundTasks, all_of
from ports.execution import Fill, OrderOrigin, ReadFailed

# The stream usually answers a question before this.
_FIRST_WAIT = 0.25
_LONGEST_WAIT = 2.0
_LONG_RUNNING_SECONDS = 60.0
_LONG_RUNNING_WAIT = 10.0


class ReconcilerLink(Protocol):
    """What a runner needs of the bot's reconciler."""

    def hurry(self) -> None: ...

    def on_missed_fill(self, fill: Fill) -> None: ...

    def on_read_failure(self, failure: Exception) -> None: ...

    def runner_of(self, fill: Fill) -> str | None: ...

    async def may_have_fills(self, symbol: str, since: int) -> bool: ...

    async def fills(self, symbol: str, since: int) -> list[Fill]: ...


class OrderQuery:
    """Asks again, less and less often, until the runner has no questions left."""

    def __init__(
        self,
        state: RunnerState,
        check: PositionCheck,
        bot: BotContext,
        lock: SyncLock,
        reconciler: ReconcilerLink,
        on_answered: Callable[[], None],
    ) -> None:
        self._state, self._check, self._bot, self._lock = state, check, bot, lock
        self._reconciler, self._on_answered = reconciler, on_answered
        self._tasks = BackgroundTasks(lock.on_error)
        self._questions: set[str] = set()
        self._began = 0.0
        self._wait = _FIRST_WAIT
        self._timer: asyncio.TimerHandle | None = None
        self._asking = False
        self._compared = False

    def follow(self, *, after_round: bool = False) -> None:
        """Schedule the next query. None is made before the first round, which alone reads the whole account."""
        state = self._state
        self._compared |= after_round and state.ledger.fills_from is not None
        if not self._compared:
            return
        questions = {client_id for client_id, order in state.ledger.orders.items() if order.in_question}
        questions.update(state.unmatched_fills)
        if self._check.wants_fills:
            questions.add("fills")
        if not questions and not self._questions:
            return
        if questions - self._questions or not questions or after_round:
            self._stop_timer()
            self._wait, self._began = _FIRST_WAIT, self._bot.loop.time()
        self._questions = questions
        if questions and not self._timer and not self._asking:
            self._timer = self._bot.loop.call_later(0 if after_round else self._wait, self._start)

    @property
    def is_open(self) -> bool:
        return bool(self._questions) or self._asking

    def close(self) -> None:
        self._stop_timer()
        self._tasks.close()

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _start(self) -> None:
        self._timer, self._asking = None, True
        long_running = self._bot.loop.time() > self._began + _LONG_RUNNING_SECONDS
        self._wait = _LONG_RUNNING_WAIT if long_running else min(self._wait * 2, _LONGEST_WAIT)
        self._tasks.start(self._ask())

    async def _ask(self) -> None:
        try:
            await self._find_out()
        except ReadFailed as failure:
            self._reconciler.on_read_failure(failure)
            self._check.after_failed_search()
            with self._lock:  # what is known gets its stops, while entries wait for the rest
                self._on_answered()
        finally:
            self._asking = False
        self.follow()

    async def _find_out(self) -> None:
        state, port = self._state, self._bot.port
        asked_at, market_time = self._bot.loop.time(), port.now()
        orders = [order for order in state.ledger.orders.values() if order.in_question]
        for unmatched in state.unmatched_fills.values():
            orders += [order for order in fill_matching.suspects(state, unmatched.fill) if order not in orders]
        await all_of(self._look_up(order, asked_at) for order in orders)

        in_doubt = (order.unbooked or order.state is OrderState.IN_DOUBT for order in state.ledger.orders.values())
        searches = self._check.wants_fills or any(in_doubt) or bool(state.unmatched_fills)
        history = await self._history() if searches else []
        fills = [fill for fill in history if fill.trade_id not in state.ledger.seen]
        unnamed = [*fills, *(unmatched.fill for unmatched in state.unmatched_fills.values())]
        origins = await self._name_orders(unnamed)
        with self._lock:
            for unmatched in state.unmatched_fills.values():
                unmatched.looked_at = asked_at
            for fill in unnamed:
                origin = origins.get(fill.order_id) if fill.client_id is None else None
                named = replace(fill, client_id=origin.client_id, forced=origin.forced) if origin else fill
                if fill_matching.take_fill(state, named, found_late=True):
                    self._reconciler.on_missed_fill(fill)
            fill_matching.take_times(state, history)
        with self._lock:  # the fills are booked by now
            self._on_answered()
            if searches:
                self._check.after_search(market_time)
                if self._check.agrees and not state.unmatched_fills:
                    for order in orders:
                        order_events.prove_absent(state, order, asked_at)
                        order_events.prove_booked(state, order, asked_at)

    async def _look_up(self, order: Order, asked_at: float) -> None:
        report = await self._bot.port.look_up(order.request)
        with self._lock:
            if report:
                order.suspect = False
                order_events.on_report(self._state, order, report)
            else:
                order_events.on_miss(self._state, order, asked_at)

    @property
    def _expects_none(self) -> bool:
        """Whether fills are read only because the bot has just started."""
        state = self._state
        return self._check.agrees and not (state.fills_searched or state.ledger.busy or state.unmatched_fills)

    async def _history(self) -> list[Fill]:
        ledger = self._state.ledger
        since = ledger.fills_from or 0
        if (
            self._expects_none
            and not await self._reconciler.may_have_fills(ledger.symbol, since)
            and self._expects_none
        ):
            return []
        fills = await self._reconciler.fills(ledger.symbol, since)
        return [fill for fill in fills if self._reconciler.runner_of(fill) == ledger.name]

    async def _name_orders(self, fills: list[Fill]) -> dict[str, OrderOrigin | None]:
        ledger = self._state.ledger
        known = {order.order_id for order in ledger.orders.values()}
        unknown = [f.order_id for f in fills if f.client_id is None and not f.forced and f.order_id not in known]
        unknown = list(dict.fromkeys(unknown))
        origins = await all_of(self._bot.port.identify(ledger.symbol, order_id) for order_id in unknown)
        return dict(zip(unknown, origins, strict=True))
