"""Whose fill is it? An unfamiliar order is looked up before its fill is called external."""

from collections.abc import Sequence

from msgspec.structs import replace

from livebot.live.core.client_ids import ClientIds
from livebot.live.core.fills import book_fill, is_new, order_behind
from livebot.live.core.orders import Order
from livebot.live.core.position_check import PositionCheck
from livebot.live.core.state import RunnerState, UnmatchedFill
from ports.execution import Fill

# A conditional order fills near or beyond its trigger.
_NEAR_TRIGGER = 0.01


def take_fill(state: RunnerState, fill: Fill, *, found_late: bool) -> bool:
    """Queue a fill for `book_matched`. False if it is known already."""
    known = state.unmatched_fills.get(fill.trade_id)
    if known and fill.client_id is not None:
        known.fill = fill
    if known or not is_new(state.ledger, fill):
        return False
    state.unmatched_fills[fill.trade_id] = UnmatchedFill(fill, state.now, found_late)
    return True


def take_times(state: RunnerState, history: Sequence[Fill]) -> None:
    """Date known fills as the venue's history does, since their order decides whose size a sale closed.

    Where a frame's time could not be believed, its fill has only the time at which it was heard.
    """
    ledger = state.ledger
    corrected: dict[int, int] = {}
    for fill in sorted(history, key=lambda fill: fill.time):
        if unmatched := state.unmatched_fills.pop(fill.trade_id, None):
            state.unmatched_fills[fill.trade_id] = unmatched  # within one millisecond, the history's order counts
            unmatched.fill, unmatched.in_history = replace(unmatched.fill, time=fill.time), True
        elif seen := ledger.seen.get(fill.trade_id):
            corrected.setdefault(seen.time, fill.time)
            ledger.seen[fill.trade_id] = replace(seen, time=fill.time)
    for position in ledger.positions.values():
        position.filled_at = corrected.get(position.filled_at, position.filled_at)


def book_matched(state: RunnerState, ids: ClientIds, check: PositionCheck) -> None:
    """Book, oldest first, each queued fill whose owner is known by now."""
    in_order = True
    queue = [(unmatched, order_behind(state.ledger, unmatched.fill)) for unmatched in state.unmatched_fills.values()]
    # An entry and its stop can fill in one millisecond.
    for unmatched, order in sorted(
        queue, key=lambda each: (each[0].fill.time, bool(each[1] and each[1].role == "stop"))
    ):
        fill = unmatched.fill
        order = order or order_behind(state.ledger, fill)
        origin = None if order else ids.own(fill.client_id or "")
        if order and _overtook_its_entry(state, order, unmatched, check):
            in_order = False
        elif order or origin or _is_external(state, unmatched, check, in_order=in_order):
            del state.unmatched_fills[fill.trade_id]
            book_fill(state, fill, order, origin, found_late=unmatched.found_late, waited=unmatched.awaits_reading)
        else:
            in_order = False
    check.after_fill()


def _overtook_its_entry(state: RunnerState, stop: Order, unmatched: UnmatchedFill, check: PositionCheck) -> bool:
    """A stop that closed more than its positions hold has probably closed an entry whose fill is still to be heard."""
    ledger = state.ledger
    if stop.role != "stop" or unmatched.looked_at > unmatched.since + state.patience:
        return False
    held = sum(each.quantity for each in ledger.own_positions() if each.id in stop.serves or not stop.serves)
    entries = (order for order in ledger.orders.values() if order.role == "entry" and order.outstanding)
    if unmatched.fill.quantity <= held or not any(e.serves[0] in stop.serves or not stop.serves for e in entries):
        return False
    if unmatched.in_history and check.confirms(unmatched):
        return False
    _ask_for_reading(state, unmatched)
    return True


def _ask_for_reading(state: RunnerState, unmatched: UnmatchedFill) -> None:
    state.effects.wants_reading |= not unmatched.awaits_reading
    unmatched.awaits_reading = True


def suspects(state: RunnerState, fill: Fill) -> list[Order]:
    """The conditional orders that may have made this fill: one that fires can trade under new ids."""
    found = []
    for order in state.ledger.orders.values():
        request = order.request
        if request.conditional and request.price and not order.order_id and request.side == fill.side:
            beyond = float(fill.price / request.price - 1)
            rises = (request.side == "buy") == (request.kind == "stop")
            if order.trading or (beyond if rises else -beyond) > -_NEAR_TRIGGER:
                found.append(order)
    return found


def _is_external(state: RunnerState, unmatched: UnmatchedFill, check: PositionCheck, *, in_order: bool) -> bool:
    """Whether to book it now as somebody else's.

    A sale by hand may only undo a purchase that is still unheard of. Booked alone, it would take the bot's position or
    its next one, and the stop with it. So the venue's history must list it, and with it all earlier fills, and the
    position must show that none is missing. Failing that, it waits until any history would have caught up.
    """
    if in_order and unmatched.looked_at > unmatched.since + state.patience:
        return True
    if not unmatched.fill.forced and (unmatched.fill.client_id is None or suspects(state, unmatched.fill)):
        return False
    if in_order and unmatched.in_history and check.confirms(unmatched):
        return True
    _ask_for_reading(state, unmatched)
    return False
