"""Carries out a plan's requests. Each is marked in flight at once, and answered in a task of its own."""

import asyncio
from collections.abc import Awaitable
from time import perf_counter

from msgspec.structs import replace

from livebot.live.context import BotContext
from livebot.live.core import order_events
from livebot.live.core.coverage import bare_positions
from livebot.live.core.orders import Order, OrderEvent
from livebot.live.core.state import RunnerState
from livebot.live.planning.plan import Amend, Cancel, Place, Plan
from livebot.live.runner.sync_lock import SyncLock
from livebot.live.tasks import BackgroundTasks, Work
from ports.execution import Accepted, OrderRequest, Outcome, Unknown

_LONGEST_DISK_WAIT = 2.0
_ALWAYS = 1 << 62
_DISPATCH_ORDER = {"stop": 0, "entry": 1, "close": 2, "take_profit": 3, "limit_exit": 3}


class OrderDispatcher:
    def __init__(self, state: RunnerState, bot: BotContext, lock: SyncLock, tasks: BackgroundTasks) -> None:
        self._state, self._bot, self._lock, self._tasks = state, bot, lock, tasks
        self.plan = Plan()  # the last one
        # By `perf_counter`, since uvloop's clock moves in whole milliseconds.
        self.bar_arrived: float | None = None
        self.fill_arrived: float | None = None

    def carry_out(self, plan: Plan) -> None:
        state, self.plan = self._state, plan
        if self.fill_arrived is not None and not bare_positions(state.ledger):  # its stop went first
            self._bot.observe_latency("fill_to_stop", 0.0)
            self.fill_arrived = None
        fresh_until = state.market_time + state.freshness_ms
        for order, serves in plan.reassigned:
            order.serves = serves
        for desired in plan.unsent:
            is_watched = desired.position_id in plan.held and not plan.entries_wait
            desired.fresh_until = _ALWAYS if is_watched else min(desired.fresh_until, fresh_until)
            desired.waited = True
        for position_id, ahead in plan.cover.stops.items():
            state.ledger.desired_entries[position_id].cover = ahead.level
        for desired in plan.queued:
            desired.fresh_until = fresh_until
        if plan.opens_gap:
            message = "The venue lets no stop rest beside the one it replaces, so each move leaves a gap of a moment."
            state.effects.alert("stop_gap", message)
        for request in sorted(plan.requests, key=_rank):
            self._tasks.start(self._begin(request))

    def _begin(self, request: Place | Amend | Cancel) -> Work:
        if isinstance(request, Place):
            return self._placing(self._new_order(request))
        order = request.order
        order.step(OrderEvent.CHANGE_SENT)
        if isinstance(request, Cancel):
            order.withdrawn = True
            return self._change(order, None)
        order.serves, order.since = tuple(dict.fromkeys(order.serves + request.serves)), self._state.now
        order.is_move, order.is_ahead = request.is_move, request.is_ahead
        return self._change(order, replace(order.request, quantity=request.quantity, price=request.price))

    def _new_order(self, place: Place) -> Order:
        ledger = self._state.ledger
        client_id = self._bot.ids.new(ledger.direction, place.role)
        reduces = place.role != "entry"
        terms = place.quantity, place.price, place.post_only, place.immediate
        request = OrderRequest(client_id, ledger.symbol, place.kind, place.side, reduces, *terms)
        order = ledger.orders[client_id] = Order(request, place.role, place.serves, since=self._state.now)
        order.is_move, order.is_ahead, order.exit_id = place.is_move, place.is_ahead, place.exit_id
        return order

    def _placing(self, order: Order) -> Work:
        """A crash could repeat an unsaved entry. An exit waits briefly for the disk, and a first stop not at all."""
        if order.role == "entry":
            return self._place_entry(order, self._bot.snapshot.flush(self._state.ledger))
        if order.role in ("close", "limit_exit") or (order.is_ahead and order.is_move):
            return self._place_exit(order, self._bot.snapshot.flush(self._state.ledger))
        return self._place(order)

    async def _place_entry(self, order: Order, saving: Awaitable[bool]) -> None:
        state = self._state
        desired = state.ledger.desired_entries[order.serves[0]]
        desired.waited, desired.replayed = True, False  # if it has to be sent again, it is judged again first
        send_by = desired.fresh_until if desired.at_market else state.market_time + state.freshness_ms
        saved = await saving
        # Much can happen while the disk is busy, such as a fill that needs its stop first.
        still_due = desired.is_served_by(order.request) and self._bot.port.now() <= send_by
        if saved and still_due and not self.plan.entries_wait and order not in self.plan.recalled:
            await self._place(order)
        else:
            with self._lock:
                order.step(OrderEvent.REFUSED)

    async def _place_exit(self, order: Order, saving: asyncio.Future[bool]) -> None:
        await asyncio.wait([saving], timeout=_LONGEST_DISK_WAIT)
        await self._place(order)

    async def _place(self, order: Order) -> None:
        bot, state = self._bot, self._state
        sent_at, can_wait = self._note_sending(order), order.is_move or order.role in ("take_profit", "limit_exit")
        outcome = await self._answer(bot.port.place(order.request, can_wait=can_wait))
        bot.observe_latency("order_round_trip", perf_counter() - sent_at)
        if isinstance(outcome, Accepted) and order.role == "entry":
            state.entry_refusals.clear()
            if order.is_told_by(outcome.report):
                return
        with self._lock:
            order_events.on_placed(state, order, outcome)

    async def _change(self, order: Order, amendment: OrderRequest | None) -> None:
        if amendment:
            self._note_sending(order)
        port = self._bot.port
        request = port.amend(amendment, can_wait=order.is_move) if amendment else port.cancel(order.request)
        outcome = await self._answer(request)
        with self._lock:
            order_events.on_changed(self._state, order, outcome, amendment)

    async def _answer(self, request: Awaitable[Outcome]) -> Outcome:
        try:
            outcome = await request
        except Exception as error:  # a port promises not to raise, but an order must never hang on that promise
            self._lock.on_error(error)
            return Unknown(repr(error))
        self._bot.note_outcome(outcome)
        return outcome

    def _note_sending(self, order: Order) -> float:
        now = perf_counter()
        if order.role == "entry" and self.bar_arrived is not None:
            self._bot.observe_latency("bar_to_order", now - self.bar_arrived)
            self.bar_arrived = None
        elif order.role == "stop" and self.fill_arrived is not None:
            self._bot.observe_latency("fill_to_stop", now - self.fill_arrived)
            self.fill_arrived = None
        return now


def _rank(request: Place | Amend | Cancel) -> int:
    """Cover first; then entry cancels, entries and closes; then the rest of the protective orders."""
    if not isinstance(request, Cancel) and request.is_move:
        return 1 if request.is_ahead else 5
    if isinstance(request, Place):
        return _DISPATCH_ORDER[request.role] * 2
    return 0 if isinstance(request, Amend) else 1 if request.order.role in ("entry", "limit_exit") else 5
