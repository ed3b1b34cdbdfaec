"""What the venue's treatment of a stop means for the entries behind it, and what it shows about the account."""

from decimal import Decimal

from livebot.live.core.coverage import stop_quantity
from livebot.live.core.ledger import DesiredEntry
from livebot.live.core.orders import Order
from livebot.live.core.state import RunnerState
from livebot.live.core.stop_room import StopRoom
from ports.execution import Cause, OrderReport, Rejected

_ASK_AGAIN_SECONDS = 3600.0  # one refusal may be a fluke, and asking costs only a request
_MOST_STOPS_LOST = 3


def on_refused(state: RunnerState, stop: Order, refusal: Rejected) -> bool:
    """True if the entries were the likely cause. The refusal then does not count against the positions."""
    if refusal.cause is Cause.NOTHING_TO_REDUCE:
        on_too_large(state)
        return True
    if refusal.cause is Cause.CROSSED:
        give_up(state, stop, "the price is past its stop")
    elif refusal.cause in (Cause.INVALID, Cause.ACCOUNT):
        reason = f"the venue refused its stop ({refusal.reason})"
        give_up(state, stop, reason)
        for desired in _entries(state, stop):
            if desired.wanted:  # its fill could only be closed again
                state.reject(desired, reason, state.market_time)
                state.effects.alert("entry_refused", f"An entry was withdrawn, because {reason}.", "stop")
    return False


def on_too_large(state: RunnerState) -> None:
    state.ahead_refused_until[not state.ledger.size] = state.now + _ASK_AGAIN_SECONDS


def on_cut(state: RunnerState, stop: Order, quantity: Decimal) -> bool:
    """True if the venue cut it to the position, and not to a cap."""
    if stop.is_ahead and quantity <= state.ledger.size:
        on_too_large(state)
        return True
    return False


def on_shrunk(state: RunnerState) -> None:
    """The venue has cut a resting stop. If the stops now fall short, it knows of a fill that the bot does not."""
    state.facts.keeps_stops = False
    if stop_quantity(state.ledger) < state.ledger.size:
        state.stop_room, state.effects.wants_reading = StopRoom(since=state.now + state.patience), True


def on_ended(state: RunnerState, stop: Order, why: str, *, fired: bool) -> None:
    """The venue has ended a stop unfilled."""
    if fired and 0 < state.ledger.size < stop.request.quantity:  # it was not cut to size
        state.facts.keeps_stops = False
    elif state.reconciled:
        state.facts.note_stop_lost()
    for desired in _entries(state, stop):
        desired.stops_lost += 1
        if desired.stops_lost >= _MOST_STOPS_LOST:
            desired.uncoverable = f"the venue keeps ending its stop ({why})"


def on_cancelled(state: RunnerState, stop: Order, report: OrderReport) -> None:
    """A stop that was still whole after its position had shrunk or closed helps to lift the narrow rule."""
    outlived = stop.outlived_fill == state.fills_booked > 0 and not state.unmatched_fills
    outlived &= not any(order.role == "entry" and order.outstanding for order in state.ledger.orders.values())
    if outlived and not report.filled and not report.reason and report.request.quantity == stop.request.quantity:
        state.facts.note_stop_survived(flat=not state.ledger.size)


def give_up(state: RunnerState, stop: Order, why: str) -> None:
    """Its entries wait in the bot from now on."""
    for desired in _entries(state, stop):
        desired.uncoverable = why


def _entries(state: RunnerState, stop: Order) -> list[DesiredEntry]:
    return [desired for desired in map(state.ledger.desired_entries.get, stop.serves) if desired]
