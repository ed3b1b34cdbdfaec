"""Finds out what one runner does not know: orders in doubt, fills that it lacks, and whose a fill is."""

import asyncio
from collections.abc import Callable

from msgspec.structs import replace

from livebot.live import outcomes, tracing
from livebot.live.account import Account
from livebot.live.orders import Order, State
from livebot.live.roster import Roster
from livebot.live.runner import LiveStrategyRunner
from livebot.live.tasks import Tasks, all_of
from ports.execution import Fill, OrderOrigin, ReadFailed

# The stream usually answers a question before this.
_FIRST_WAIT = 0.25
_LONGEST_WAIT = 2.0
_LONG_RUNNING_SECONDS = 60.0
_LONG_RUNNING_WAIT = 10.0


class Inquiry:
    """Asks again, less and less often, until the runner has no questions left."""

    def __init__(
        self,
        runner: LiveStrategyRunner,
        account: Account,
        roster: Roster,
        tasks: Tasks,
        on_missed_fill: Callable[[Fill], None],
        on_failure: Callable[[ReadFailed], None],
    ) -> None:
        self._runner, self._core, self._account, self._roster, self._tasks = runner, runner.core, account, roster, tasks
        self._on_missed_fill, self._on_failure = on_missed_fill, on_failure
        self._questions: set[str] = set()
        self._began = 0.0
        self._wait = _FIRST_WAIT
        self._timer: asyncio.TimerHandle | None = None
        self._asking = False
        self._compared = False

    def follow(self, *, after_round: bool = False) -> None:
        """Nothing is asked before the first round, or its answer would pass for having read the exchange."""
        core = self._core
        self._compared |= after_round and core.ledger.fills_from is not None
        if not self._compared:
            return
        questions = {client_id for client_id, order in core.ledger.orders.items() if order.in_question}
        questions.update(core.strangers)
        if self._runner.reading.wants_fills:
            questions.add("fills")
        if not questions and not self._questions:
            return
        if questions - self._questions or not questions or after_round:
            self.stop()
            self._wait, self._began = _FIRST_WAIT, self._account.loop.time()
        self._questions = questions
        if questions and not self._timer and not self._asking:
            self._timer = self._account.loop.call_later(0 if after_round else self._wait, self._start)

    @property
    def is_open(self) -> bool:
        return bool(self._questions) or self._asking

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _start(self) -> None:
        self._timer, self._asking = None, True
        long_running = self._account.loop.time() > self._began + _LONG_RUNNING_SECONDS
        self._wait = _LONG_RUNNING_WAIT if long_running else min(self._wait * 2, _LONGEST_WAIT)
        self._tasks.start(self._ask(), self._runner.on_error)

    async def _ask(self) -> None:
        try:
            await self._find_out()
        except ReadFailed as failure:
            self._on_failure(failure)
            with self._runner.turn:  # what is known gets its stops, while entries wait for the rest
                self._core.reconciled = True
        finally:
            self._asking = False
        self.follow()

    async def _find_out(self) -> None:
        runner, core, port = self._runner, self._core, self._account.port
        asked_at, market_time = self._account.loop.time(), port.now()
        orders = [order for order in core.ledger.orders.values() if order.in_question]
        for stranger in core.strangers.values():
            orders += [order for order in tracing.suspects(core, stranger.fill) if order not in orders]
        await all_of(self._look_up(order, asked_at) for order in orders)

        searches = runner.reading.wants_fills or any(
            order.unbooked or order.state is State.IN_DOUBT for order in core.ledger.orders.values()
        )
        searches |= any(stranger.awaits_reading for stranger in core.strangers.values())
        fills = await self._missed_fills() if searches else []
        unnamed = [*fills, *(stranger.fill for stranger in core.strangers.values())]
        origins = await self._name_orders(unnamed)
        with runner.turn:
            for stranger in core.strangers.values():
                stranger.looked_at = asked_at
            for fill in unnamed:
                origin = origins.get(fill.order_id) if fill.client_id is None else None
                named = replace(fill, client_id=origin.client_id, forced=origin.forced) if origin else fill
                if tracing.take_fill(core, named, found_late=True):
                    self._on_missed_fill(fill)
        with runner.turn:  # the fills are booked by now
            core.reconciled = True
            if searches:
                runner.reading.after_search(market_time)
                if runner.reading.agrees and not core.strangers:
                    for order in orders:
                        outcomes.prove_absent(core, order, asked_at)

    async def _look_up(self, order: Order, asked_at: float) -> None:
        report = await self._account.port.look_up(order.request)
        with self._runner.turn:
            if report:
                order.suspect = False
                outcomes.on_report(self._core, order, report)
            else:
                outcomes.on_miss(self._core, order, asked_at)

    async def _missed_fills(self) -> list[Fill]:
        runner, ledger = self._runner, self._core.ledger
        fills = await self._account.port.fills(ledger.symbol, ledger.fills_from or 0)
        own = [fill for fill in fills if self._roster.on_leg(fill.symbol, fill.leg) is runner]
        return [fill for fill in own if fill.trade_id not in ledger.seen]

    async def _name_orders(self, fills: list[Fill]) -> dict[str, OrderOrigin | None]:
        ledger = self._core.ledger
        known = {order.order_id for order in ledger.orders.values()}
        unknown = [f.order_id for f in fills if f.client_id is None and not f.forced and f.order_id not in known]
        unknown = list(dict.fromkeys(unknown))
        origins = await all_of(self._account.port.identify(ledger.symbol, order_id) for order_id in unknown)
        return dict(zip(unknown, origins, strict=True))
