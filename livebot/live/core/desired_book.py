"""The desired book: a strategy's commands change what the ledger wants.

Entries and exit orders are judged one by one; all other commands always apply.
"""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from livebot.book.apply import apply_command, entry_of
from livebot.book.book import MAX_ORDERS, Entry, ExitOrder, position_id_of
from livebot.book.commands import Amendment, ClosePosition, Command, NewEntry, PlaceExitOrder
from livebot.book.notices import RejectedOrder
from livebot.live.core import admission
from livebot.live.core.ledger import CloseRequest, DesiredEntry, DesiredExit, LivePosition, PendingCallback
from livebot.live.core.state import RunnerState
from livebot.matching.prices import closing_side, would_cross
from livebot.risk.admission import TOO_MANY, price_and_quantity, size_refusal
from livebot.risk.exit_orders import ExitSizer, exit_price_refusal, exit_refusal
from livebot.strategy.calls import OrderRejected
from ports.records import Event
from ports.rules import ZERO, exact


class CallContext(Struct, frozen=True, gc=False):
    """The circumstances of a strategy call."""

    time: int
    bar_time: int
    bar_index: int
    price: float | None
    catching_up: bool = False
    refusal: str | None = None  # why no entry is taken
    tell_refusals: bool = True
    replayed: bool = False  # it is about something that happened before this start


def apply_commands(state: RunnerState, commands: Iterable[Command], call: CallContext) -> None:
    state.asked_at, book = call.bar_time, DesiredBook(state, call)
    for command in commands:
        apply_command(book, command, call.price or 1.0, call.time, call.bar_index)  # `_refusal` catches a missing price


def reject_exit_order(
    state: RunnerState, order: ExitOrder, reason: str, time: int, *, queue_callback: bool = True
) -> None:
    """Take an exit order out of the book against the strategy's will."""
    if desired := state.ledger.exit_orders.get(order.id):
        desired.wanted, order = False, replace(order, quantity=float(desired.left))
    rejected = RejectedOrder.of_exit(order, reason)
    state.effects.event(rejected.event_type, time, id=order.id, price=order.price, reason=reason)
    if queue_callback:
        state.ledger.queue_callback(PendingCallback(time, OrderRejected(rejected)))


class DesiredBook:
    """The live `CommandHandler`. It only records what is wanted, and the planner makes orders of that."""

    def __init__(self, state: RunnerState, call: CallContext) -> None:
        self._state, self._ledger, self._call = state, state.ledger, call
        self._fresh_until = 0 if call.catching_up else state.market_time + state.freshness_ms
        self._exit_sizer = ExitSizer(state.rules)

    def find_order(self, order_id: str) -> DesiredEntry | None:
        desired = self._ledger.desired_entries.get(position_id_of(order_id))
        return desired if desired and desired.wanted and desired.entry.type != "market" else None

    def find_position(self, position_id: str) -> LivePosition | None:
        position = self._ledger.positions.get(position_id)
        return position if position and not position.foreign and not position.ending else None

    def add_entry(self, entry: Entry, time: int) -> None:
        ledger, call = self._ledger, self._call
        if not self._take_id(entry.id, "o"):
            return
        desired = self._desired(entry)
        if reason := call.refusal or self._refusal(desired):
            self._state.reject(desired, reason, time, queue_callback=call.tell_refusals)
            return
        ledger.desired_entries[desired.position_id] = desired
        if desired.at_market:
            position = LivePosition(desired.position_id, desired.side, entry.price, 0.0, call.bar_time, entry.price)
            ledger.add_position(position, entry)

    def refusal_of(self, command: NewEntry) -> str | None:
        """Why the entry would be refused. Nothing changes."""
        call = self._call
        return call.refusal or self._refusal(self._desired(entry_of(command, call.price or 1.0, call.bar_index)))

    def _desired(self, entry: Entry) -> DesiredEntry:
        price, left = price_and_quantity(entry, self._state.rules)
        desired = DesiredEntry(entry, price, left, self._fresh_until, self._call.bar_time)
        desired.at_market, desired.replayed = entry.type == "market", self._call.replayed
        desired.crosses = self._crosses(desired)
        return desired

    def _take_id(self, order_id: str, prefix: str) -> bool:
        """False for an id that no TradingEnv makes, which could name an order that exists."""
        number = order_id[1:]
        if order_id[0] != prefix or not number.isdigit() or int(number) <= self._ledger.last_id:
            return False
        self._ledger.last_id = int(number)
        return True

    def _refusal(self, desired: DesiredEntry) -> str | None:
        ledger, rules, call = self._ledger, self._state.rules, self._call
        if desired.at_market and (call.catching_up or call.price is None):
            return "the signal is stale"
        if rules.closed_because:
            return rules.closed_because
        if len(ledger.desired_entries) + len(ledger.positions) >= MAX_ORDERS and ledger.count_open() >= MAX_ORDERS:
            return TOO_MANY
        if ledger.has_foreign:
            return "the exchange holds a position that the bot did not open"
        refused = admission.first_refused(self._state, [desired], call.price)
        return refused[1] if refused else size_refusal(desired.entry, rules, desired.price, desired.left)

    def cancel_order(self, desired: DesiredEntry) -> None:
        desired.wanted = False

    def reprice_order(self, desired: DesiredEntry, price: float) -> None:
        state, call = self._state, self._call
        sent = (order for order in self._ledger.orders.values() if order.role == "entry" and order.working)
        if desired.at_market and any(desired.position_id in order.serves for order in sent):
            return  # a stop entry that has fired
        if reason := state.gate.too_far(price, call.price):
            state.effects.event("reprice_rejected", call.time, id=desired.entry.id, price=price, reason=reason)
            return
        desired.entry.price = price
        if (rounded := state.rules.round_price(price)) != desired.price:
            desired.price, desired.left = rounded, desired.left_at(rounded, state.rules)
            desired.waited, desired.uncoverable = True, None  # so that its new price is judged
            desired.at_market = False  # a stop entry that was crossed at its old price
            desired.fresh_until, desired.asked_at = self._fresh_until, call.bar_time
            desired.crosses = self._crosses(desired)

    def _crosses(self, desired: DesiredEntry) -> bool:
        entry, price = desired.entry, self._call.price
        return entry.type == "limit" and price is not None and would_cross(entry.side, float(desired.price), price)

    def add_exit_order(self, command: PlaceExitOrder) -> None:
        state, ledger, call = self._state, self._ledger, self._call
        if not self._take_id(command.order_id, "e"):
            return
        found = map(self.find_position, dict.fromkeys(command.position_ids))
        positions = [position for position in found if position and position.side == command.side]
        position_ids = tuple(position.id for position in positions)
        held = sum((ledger.expected(position) - position.trim for position in positions), ZERO)
        left = self._exit_sizer.quantity(position_ids, held, command.fraction)
        order = ExitOrder.of(command, position_ids, float(left))
        resting = sum(other.wanted for other in ledger.exit_orders.values())
        stale = admission.STALE_STATE if call.replayed and state.is_stale else None
        if reason := stale or exit_refusal(order, resting, state.rules, call.price):
            reject_exit_order(state, order, reason, call.time, queue_callback=call.tell_refusals)
        else:
            desired = ledger.exit_orders[order.id] = DesiredExit(order, state.rules.round_price(order.price), left)
            self._note_crossing(desired)

    def cancel_exit_order(self, order_id: str) -> None:
        if desired := self._ledger.exit_orders.get(order_id):
            desired.wanted = False

    def reprice_exit_order(self, order_id: str, price: float) -> None:
        state, call, desired = self._state, self._call, self._ledger.exit_orders.get(order_id)
        if desired is None or not desired.wanted:
            return
        moved = replace(desired.order, price=price)
        if reason := exit_price_refusal(moved, state.rules, call.price):
            state.effects.event("reprice_rejected", call.time, id=order_id, price=price, reason=reason)
        else:
            desired.order, desired.price = moved, state.rules.round_price(price)
            self._note_crossing(desired)

    def _note_crossing(self, desired: DesiredExit) -> None:
        call, side = self._call, closing_side(desired.order.side)
        crosses = call.price is not None and would_cross(side, float(desired.price), call.price)
        desired.crossed_on = call.bar_time if crosses else None

    def close_position(self, position: LivePosition, command: ClosePosition) -> None:
        state, call = self._state, self._call
        how = CloseRequest(command.reason, call.bar_time)
        held = state.ledger.expected(position) - position.trim
        part = state.rules.round_quantity(held * exact(command.fraction))
        if command.fraction == 1 or part >= held:
            state.end(position, how)
        elif call.replayed and state.is_stale:
            state.effects.event("close_rejected", call.time, id=position.id, reason=admission.STALE_STATE)
        elif part >= state.rules.min_quantity and part > ZERO:
            position.trim, position.trimming = position.trim + part, how
        else:
            reason = "the part is under the venue's smallest quantity"
            state.effects.event("close_rejected", call.time, id=position.id, reason=reason)

    def amend_position(self, position: LivePosition, command: Amendment) -> None:
        position.amend(command, self._ledger.next_stop_rank)

    def record_event(self, kind: str, data: Any) -> None:
        self._state.effects.events.append(Event(kind, self._call.bar_time, data))
