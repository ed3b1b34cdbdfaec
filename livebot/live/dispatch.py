"""Carries out a plan's requests. Each is marked in flight at once, and answered in a task of its own."""

import asyncio
from collections.abc import Awaitable
from functools import partial
from time import perf_counter

from msgspec.structs import replace

from livebot.live import outcomes
from livebot.live.account import Account
from livebot.live.core import Core
from livebot.live.orders import Order, Step
from livebot.live.plan import Amend, Cancel, Place
from livebot.live.tasks import Work
from livebot.live.turn import Turn
from ports.execution import Accepted, OrderRequest, Outcome, Unknown

_LONGEST_DISK_WAIT = 2.0
_DISPATCH_ORDER = {"stop": 0, "entry": 1, "close": 2, "take_profit": 3}


class Dispatcher:
    def __init__(self, core: Core, account: Account, turn: Turn) -> None:
        self._core, self._account, self._turn = core, account, turn
        # By `perf_counter`, since uvloop's clock moves in whole milliseconds.
        self.bar_arrived: float | None = None
        self.fill_arrived: float | None = None

    def send(self, requests: list[Place | Amend | Cancel]) -> None:
        core, start = self._core, self._turn.start
        for request in sorted(requests, key=_rank):
            if isinstance(request, Place):
                start(self._placing(self._new_order(request)))
                continue
            order = request.order
            order.step(Step.CHANGE_SENT)
            if isinstance(request, Cancel):
                order.withdrawn = True
                start(self._change(order, None))
            else:
                order.serves, order.since = tuple(dict.fromkeys(order.serves + request.serves)), core.now
                order.is_move = request.is_move
                terms = replace(order.request, quantity=request.quantity, price=request.price)
                start(self._change(order, terms))

    def _new_order(self, place: Place) -> Order:
        ledger = self._core.ledger
        client_id = self._account.ids.new(ledger.direction, place.role)
        reduces = place.role != "entry"
        post_only = place.post_only and place.kind == "limit"
        request = OrderRequest(
            client_id, ledger.symbol, place.kind, place.side, reduces, place.quantity, place.price, post_only
        )
        order = ledger.orders[client_id] = Order(
            request, place.role, place.serves, is_move=place.is_move, since=self._core.now
        )
        return order

    def _placing(self, order: Order) -> Work:
        """A crash could repeat an unsaved entry. A close cannot wait long for the disk, and a stop not at all."""
        if order.role == "entry":
            self._account.saver.during_next_write(partial(self._account.port.sign_ahead, order.request))
            return self._place_entry(order, self._account.saver.flush(self._core.ledger))
        if order.role == "close":
            return self._place_close(order, self._account.saver.flush(self._core.ledger))
        return self._place(order)

    async def _place_entry(self, order: Order, saving: Awaitable[bool]) -> None:
        core = self._core
        wish = core.ledger.wishes[order.serves[0]]
        wish.waited, wish.replayed = True, False  # should it have to be sent again
        send_by = wish.fresh_until if wish.at_market else core.market_time + core.freshness_ms
        saved = await saving
        # Much can happen while the disk is busy, such as a fill that needs its stop first.
        still_due = wish.is_served_by(order.request) and not core.entries_wait and self._account.port.now() <= send_by
        if saved and still_due:
            await self._place(order)
        else:
            with self._turn:
                order.step(Step.REFUSED)

    async def _place_close(self, order: Order, saving: asyncio.Future[bool]) -> None:
        await asyncio.wait([saving], timeout=_LONGEST_DISK_WAIT)
        await self._place(order)

    async def _place(self, order: Order) -> None:
        account, core = self._account, self._core
        sent_at, can_wait = self._note_sending(order), order.is_move or order.role == "take_profit"
        outcome = await self._answer(account.port.place(order.request, can_wait=can_wait))
        account.latencies.observe("order_round_trip", perf_counter() - sent_at)
        if isinstance(outcome, Accepted) and order.role == "entry":
            core.entry_refusals.clear()
            if order.is_told_by(outcome.report):
                return
        with self._turn:
            outcomes.on_placed(core, order, outcome)

    async def _change(self, order: Order, amendment: OrderRequest | None) -> None:
        if amendment:
            self._note_sending(order)
        port = self._account.port
        outcome = await self._answer(
            port.amend(amendment, can_wait=order.is_move) if amendment else port.cancel(order.request)
        )
        with self._turn:
            outcomes.on_changed(self._core, order, outcome, amendment)

    async def _answer(self, request: Awaitable[Outcome]) -> Outcome:
        try:
            outcome = await request
        except Exception as error:  # a port promises not to raise, but an order must never hang on that promise
            self._turn.on_error(error)
            return Unknown(repr(error))
        self._account.note_outcome(outcome)
        return outcome

    def _note_sending(self, order: Order) -> float:
        now, latencies = perf_counter(), self._account.latencies
        if order.role == "entry" and self.bar_arrived is not None:
            latencies.observe("bar_to_order", now - self.bar_arrived)
            self.bar_arrived = None
        elif order.role == "stop" and self.fill_arrived is not None:
            latencies.observe("fill_to_stop", now - self.fill_arrived)
            self.fill_arrived = None
        return now


def _rank(request: Place | Amend | Cancel) -> int:
    """Cover first; then entry cancels, entries and closes; then the rest of the protective orders."""
    if not isinstance(request, Cancel) and request.is_move:
        return 5
    if isinstance(request, Place):
        return _DISPATCH_ORDER[request.role] * 2
    return 0 if isinstance(request, Amend) else 1 if request.order.role == "entry" else 5
