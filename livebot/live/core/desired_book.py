"""The desired book: a strategy's commands change what the ledger wants.

Entries are judged one by one; all other commands always apply.
"""

from collections.abc import Iterable

from msgspec import Struct

from livebot.book.book import entry_of, position_id_of
from livebot.book.commands import (
    CancelOrder,
    ClosePosition,
    Command,
    EmitEvent,
    NewEntry,
    OpenPosition,
    PlaceOrder,
    RepriceOrder,
)
from livebot.live.core import admission
from livebot.live.core.ledger import CloseRequest, DesiredEntry, Ledger, LivePosition
from livebot.live.core.state import RunnerState
from ports.records import Event
from ports.rules import ZERO, exact

MAX_ENTRIES = 1_000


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
    ledger, state.asked_at = state.ledger, call.bar_time
    for command in commands:
        match command:
            case OpenPosition() | PlaceOrder():
                _add_entry(state, command, call)
            case CancelOrder():
                if desired := _pending(ledger, command.order_id):
                    desired.wanted = False
            case RepriceOrder():
                if desired := _pending(ledger, command.order_id):
                    _reprice(state, desired, command.price, call)
            case ClosePosition():
                if position := _open(ledger, command.position_id):
                    _close(state, position, command, call)
            case EmitEvent():
                state.effects.events.append(Event(command.type, call.bar_time, command.data))
            case _:
                if position := _open(ledger, command.position_id):
                    position.amend(command, ledger.open_positions())


def _pending(ledger: Ledger, order_id: str) -> DesiredEntry | None:
    desired = ledger.desired_entries.get(position_id_of(order_id))
    return desired if desired and desired.wanted and desired.entry.type != "market" else None


def _open(ledger: Ledger, position_id: str) -> LivePosition | None:
    position = ledger.positions.get(position_id)
    return position if position and not position.foreign and not position.ending else None


def _add_entry(state: RunnerState, command: NewEntry, call: CallContext) -> None:
    ledger = state.ledger
    entry = entry_of(command, call.price or 1.0, call.bar_index)  # without a price, a market entry is refused
    number = entry.id[1:]
    if entry.id[0] != "o" or not number.isdigit() or int(number) <= ledger.last_id:
        return  # no TradingEnv makes such an id, and it could name an entry that exists
    ledger.last_id = int(number)
    market = entry.type == "market"
    price = exact(entry.price) if market else state.rules.round_price(entry.price)
    left = state.rules.quantity_for(entry.amount_usd, price)
    desired = DesiredEntry(
        entry, price, left, _fresh_until(state, call), call.bar_time, at_market=market, replayed=call.replayed
    )
    if reason := call.refusal or _refusal(state, desired, call):
        state.reject(desired, reason, call.time, queue_callback=call.tell_refusals)
        return
    ledger.desired_entries[desired.position_id] = desired
    if market:
        position = LivePosition(desired.position_id, desired.side, entry.price, 0.0, call.bar_time, entry.price)
        ledger.add_position(position, entry)


def _refusal(state: RunnerState, desired: DesiredEntry, call: CallContext) -> str | None:
    ledger, rules, entry = state.ledger, state.rules, desired.entry
    if desired.at_market and (call.catching_up or call.price is None):
        return "the signal is stale"
    if rules.closed_because:
        return rules.closed_because
    if len(ledger.desired_entries) >= MAX_ENTRIES:
        return f"a runner holds {MAX_ENTRIES} entries at most"
    if ledger.has_foreign:
        return "the exchange holds a position that the bot did not open"
    if reason := admission.refusal(state, desired, call.price):
        return reason
    if reason := rules.size_refusal(desired.left, desired.price):
        return f"{entry.amount_usd:g} USD is {reason}"
    return None


def _fresh_until(state: RunnerState, call: CallContext) -> int:
    return 0 if call.catching_up else state.market_time + state.freshness_ms


def _reprice(state: RunnerState, desired: DesiredEntry, price: float, call: CallContext) -> None:
    if reason := state.gate.too_far(price, call.price):
        state.effects.event("reprice_rejected", call.time, id=desired.entry.id, price=price, reason=reason)
        return
    desired.entry.price = price
    if (rounded := state.rules.round_price(price)) != desired.price:
        desired.price, desired.left = rounded, desired.left_at(rounded, state.rules)
        desired.waited = True  # so that its new price is judged
        desired.at_market = False  # a stop entry that was crossed at its old price
        desired.fresh_until, desired.asked_at = _fresh_until(state, call), call.bar_time


def _close(state: RunnerState, position: LivePosition, command: ClosePosition, call: CallContext) -> None:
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
