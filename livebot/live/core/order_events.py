"""What the venue's answers and reports mean for an order, and for the entry or position that it serves."""

from decimal import Decimal
from typing import assert_never

from msgspec.structs import replace

from livebot.live.core import stop_ahead
from livebot.live.core.client_ids import origin_of
from livebot.live.core.coverage import bare_positions, leftover_stops_cover, stop_quantity
from livebot.live.core.desired_book import reject_exit_order
from livebot.live.core.fills import may_hold_less, unwanted_entry
from livebot.live.core.ledger import CloseRequest, LivePosition
from livebot.live.core.orders import Backoff, Order, OrderEvent, OrderState, Role
from livebot.live.core.state import ADOPTED_STOP_GRACE, RunnerState
from ports.execution import Accepted, Cause, Deferred, OrderReport, OrderRequest, Outcome, Rejected, Unknown
from ports.rules import ZERO, exact

STOP_REFUSAL_SECONDS = 15.0
_LONGEST_STOP_WAIT = 2.0
_STOPS_ENDED_AT_ONCE = 11  # which takes as long, with the waits between them
_MISSES_TO_PROVE = 3
_FAILURES_TO_ALERT = 5  # of a cancel, or of an entry whose refusal usually passes

_SEEN = {"open": OrderEvent.SEEN_OPEN, "firing": OrderEvent.SEEN_FIRING, "done": OrderEvent.SEEN_DONE}


def on_report(state: RunnerState, order: Order, report: OrderReport, *, amended: bool = False) -> None:
    """Take in the venue's view of an order, from a reply, the stream or a read."""
    if order.request.client_id not in state.ledger.orders:  # it is over and forgotten, and this is old news
        return
    before, landed = order.state, report.request
    if report.order_id and not order.order_id:
        order.order_id = report.order_id
        # Its fills may have been booked before they could be told to be its own.
        fills = (Decimal(fill.quantity) for fill in state.ledger.seen.values() if fill.order_id == report.order_id)
        if (booked := sum(fills, ZERO)) > order.booked:
            order.booked = booked
            if order.role == "entry":  # they were taken for external, and must not be bought again
                state.ledger.desired_entries[order.serves[0]].wanted = False
    if report.time >= order.reported_at and before is not OrderState.CHANGING and before is not OrderState.DONE:
        if not order.reported_at and landed.quantity < order.request.quantity:
            _note_cut(state, order, landed.quantity)
        order.reported_at = report.time
        # A stop that has fired may be reported as the market order it became.
        price = (order.request.price and landed.price) or order.request.price
        if (landed.quantity, price) != (order.request.quantity, order.request.price):
            shrunk = price == order.request.price and landed.quantity < order.request.quantity
            order.request = replace(order.request, quantity=landed.quantity, price=price)
            unexpected = not state.reconciled or (before is OrderState.OPEN and not amended and not order.withdrawn)
            if order.role == "stop" and unexpected and shrunk and state.reconciled and report.status == "open":
                stop_ahead.on_shrunk(state)
            elif order.role == "stop" and unexpected and not report.filled:
                # Such as by an amendment that a crash kept from the snapshot.
                order.adopted, order.serves, order.since = True, (), state.now
    order.reported = max(order.reported, report.filled)
    order.misses = 0
    order.step(_SEEN[report.status])
    if order.state is OrderState.DONE and before is not OrderState.DONE:
        _on_done(state, order, report, before)


def adopt(state: RunnerState, report: OrderReport, *, from_lost_state: bool) -> None:
    """Take on an order of the bot's that the snapshot lacks."""
    request = report.request
    origin = origin_of(request.client_id)
    assert origin
    order = Order(request, origin.role, (), adopted=True, since=state.now, reported_at=report.time)
    if origin.role == "entry":
        price = request.price or state.rules.round_price(state.price or 1.0)
        order.serves = (unwanted_entry(state, origin, request, price).position_id,)
    if from_lost_state:  # the operator has named the stop that replaces it
        order.since -= ADOPTED_STOP_GRACE
    else:
        state.note_unrecorded(origin.role, report.time)
    if report.time < (state.ledger.fills_from or 0):
        order.booked = report.filled  # the first reading of the position held them
    state.ledger.orders[request.client_id] = order
    on_report(state, order, report)
    state.effects.event("order_adopted", state.market_time, client_id=request.client_id, role=origin.role)


def on_placed(state: RunnerState, order: Order, outcome: Outcome) -> None:
    match outcome:
        case Accepted():
            on_report(state, order, outcome.report)
            if order.role == "stop":
                _stop_accepted(state, order)
        case Unknown():
            if order.state is OrderState.SENDING:
                doubt(state, order)
                _back_off(state, order)
                order.refusal = outcome.reason if outcome.unlisted_code else None
                state.stop_refusal = outcome.reason if order.role == "stop" else state.stop_refusal
        case Deferred():
            order.step(OrderEvent.REFUSED)
            _back_off(state, order, outcome.retry_after)
        case Rejected():
            order.step(OrderEvent.REFUSED)
            _on_rejected(state, order, outcome, _back_off(state, order))
        case _:
            assert_never(outcome)


def on_changed(state: RunnerState, order: Order, outcome: Outcome, amendment: OrderRequest | None) -> None:
    """The answer to an amendment or, without one, to a cancel."""
    order.step(OrderEvent.CHANGE_ANSWERED)
    if isinstance(outcome, Accepted):
        on_report(state, order, outcome.report, amended=True)
        if amendment:
            order.cut = order.request.quantity < amendment.quantity
            _stop_accepted(state, order)
            if order.cut:
                stop_ahead.on_cut(state, order, order.request.quantity)
        else:
            stop_ahead.on_cancelled(state, order, outcome.report)
        if amendment or order.state is OrderState.DONE:
            order.retry = None
            return
    order.retry = order.retry or Backoff()
    order.retry.fail(state.now, at_least=outcome.retry_after if isinstance(outcome, Deferred) else 0.0)
    # "Not open" is never read as "cancelled unfilled": the order may have filled, or be too new to find.
    order.suspect = order.suspect or not isinstance(outcome, Deferred)
    if amendment and isinstance(outcome, Unknown):
        order.withdrawn = True
    elif amendment and isinstance(outcome, Rejected) and order.is_ahead and outcome.cause is Cause.NOTHING_TO_REDUCE:
        stop_ahead.on_too_large(state)
    elif amendment and isinstance(outcome, Rejected):
        order.amendable = False  # a new stop beside it gets a clear answer
    elif order.retry.failures >= _FAILURES_TO_ALERT and not amendment and (words := _refusal_in(outcome)):
        state.effects.alert("cancel_refused", f"The venue keeps refusing to cancel a {order.role} order: {words}")


def _refusal_in(outcome: Outcome) -> str | None:
    if isinstance(outcome, Rejected) and outcome.cause not in (Cause.NOT_OPEN, Cause.ACCOUNT):
        return outcome.reason
    return outcome.reason if isinstance(outcome, Unknown) and outcome.unlisted_code else None


def doubt(state: RunnerState, order: Order) -> None:
    order.step(OrderEvent.LOST)
    order.since, order.misses = state.now, 0


def on_miss(state: RunnerState, order: Order, asked_at: float) -> None:
    """A look-up did not find the order."""
    if order.state is OrderState.IN_DOUBT:
        order.misses += 1
        if order.role == "stop" and order.misses == 1 and not order.reported_at:  # the venue answers, but not to stops
            if order.refusal and order.is_ahead:
                stop_ahead.give_up(state, order, f"the venue refused its stop ({order.refusal})")
            reason = order.refusal or "it gave no answer, and the stop is not there"
            _stop_refused(state, order, reason, _LONGEST_STOP_WAIT, alert=order.refusal is not None)
    elif asked_at > order.since + state.patience:  # a younger order is often not visible yet
        doubt(state, order)
        order.misses = 1


def prove_absent(state: RunnerState, order: Order, asked_at: float) -> None:
    """Called once the fills have been read as well, and explain the position."""
    proved = order.misses >= _MISSES_TO_PROVE and asked_at >= order.since + state.patience
    if order.state is not OrderState.IN_DOUBT or not proved:
        return
    order.step(OrderEvent.PROVED_ABSENT)
    order.suspect = False
    state.effects.event("order_absent", state.market_time, client_id=order.request.client_id, role=order.role)
    if order.refusal and order.role != "stop":  # a stop's was counted at its first miss
        # Each such refusal has taken this long to prove, so it counts as a run of them.
        state.backoff_for(order).fail(state.now, at_least=state.patience)
        _refused_for_good(state, order, order.refusal)
    elif order.role == "entry":
        desired = state.ledger.desired_entries[order.serves[0]]
        if desired.wanted and desired.at_market:
            state.reject(desired, "its order never reached the exchange", state.market_time)


def prove_booked(state: RunnerState, order: Order, asked_at: float) -> None:
    """Called as `prove_absent` is. A lagging list can show an exit whose fills were booked before a restart."""
    is_old_exit = order.adopted and order.role != "entry" and order.state is OrderState.DONE
    if is_old_exit and order.unbooked and asked_at >= order.since + state.patience:
        order.booked = order.reported


def hit(state: RunnerState, position: LivePosition, role: Role, bar_time: int | None = None) -> None:
    """The price has passed a level that no resting order guards, so the position leaves at market."""
    state.end(position, replace(state.exit_at_level(position, role), bar_time=bar_time))
    position.stop_hit |= role == "stop"


def close_unprotected(state: RunnerState, position: LivePosition, why: str) -> None:
    if not position.ending:
        state.end(position, CloseRequest("unprotected"))
        state.effects.alert("closed_unprotected", f"Closing {position.side} {position.quantity}: {why}.", position.id)


def _on_crossed(state: RunnerState, order: Order, trigger: float) -> None:
    """The venue says that the price is past this trigger, and so past any tighter level set since."""
    for position in _served(state, order):
        level = state.stop_of(position) if order.role == "stop" else position.take_profit
        if level is not None:
            gap = float(state.trigger_for(level.price)) - trigger
            if gap == 0 or (gap > 0) == ((position.side == "long") == (order.role == "stop")):
                asked_at = max(state.asked_at, position.entry_time)
                hit(state, position, order.role, state.bar_that_asked(asked_at, state.market_time))


def _served(state: RunnerState, order: Order) -> list[LivePosition]:
    return [held for held in map(state.ledger.positions.get, order.serves) if held and held.quantity]


def _bare(state: RunnerState, order: Order) -> list[LivePosition]:
    bare = bare_positions(state.ledger)
    return [held for held in _served(state, order) if held.id in bare]


def _back_off(state: RunnerState, order: Order, at_least: float = 0.0) -> float:
    longest = _LONGEST_STOP_WAIT if order.role == "stop" else 15.0
    return state.backoff_for(order).fail(state.now, longest, at_least)


def _note_cut(state: RunnerState, order: Order, quantity: Decimal) -> None:
    order.cut = True
    if order.role == "entry":
        state.ledger.desired_entries[order.serves[0]].cuts += 1
    elif not stop_ahead.on_cut(state, order, quantity):
        _back_off(state, order)
        state.effects.wants_reading = True  # an exit is also cut to the size of the position


def _on_done(state: RunnerState, order: Order, report: OrderReport, before: OrderState) -> None:
    order.suspect = False
    if order.withdrawn or report.filled >= order.request.quantity:
        return
    why = report.reason or "no reason given"
    if order.request.immediate:  # the price has moved away, so it waits in the bot again
        _back_off(state, order)
        return
    if order.role == "entry":
        desired = state.ledger.desired_entries[order.serves[0]]
        if desired.wanted:
            state.reject(desired, f"the exchange ended it ({why})", state.market_time)
            _back_off(state, order)
        return
    _back_off(state, order)
    state.effects.wants_reading = True
    if order.role == "close" and not report.filled and state.backoff["close"].failures > 2 and _served(state, order):
        state.effects.alert("close_refused", f"The venue keeps ending a close unfilled: {why}")
    never_rested = order.request.post_only and before is OrderState.SENDING
    if order.role == "limit_exit" and (never_rested or state.backoff["limit_exit"].failures >= _FAILURES_TO_ALERT):
        _exit_order_refused(state, order, f"the exchange ended it ({why})", alert=not never_rested)
    if order.role == "stop" and not report.filled:
        stop_ahead.on_ended(state, order, why, fired=before is OrderState.FIRING)
    if order.role == "stop" and not report.filled and _served(state, order):
        # The snapshot may lack the bot's own cancel, and a queued fill may have ended the position.
        if state.reconciled and not state.unmatched_fills:
            state.effects.alert("stop_removed", f"A stop was ended on the exchange ({why}). It is being placed again.")
        if state.now < order.since + _LONGEST_STOP_WAIT and state.backoff["stop"].failures > _STOPS_ENDED_AT_ONCE:
            for position in _bare(state, order):
                _give_up_on_stop(state, position, f"the venue ends each of its stops at once ({why})")


def _on_rejected(state: RunnerState, order: Order, outcome: Rejected, wait: float) -> None:
    cause, reason, effects = outcome.cause, outcome.reason, state.effects
    effects.slots_full |= cause is Cause.NO_SLOT
    effects.wants_reading |= cause in (Cause.NOTHING_TO_REDUCE, Cause.ACCOUNT)
    if cause is Cause.ACCOUNT and (order.role not in ("entry", "stop") or state.key_is_refused):
        return  # there is one alert for the whole account
    if order.role == "entry":
        _entry_refused(state, order, outcome)
    elif order.role == "limit_exit":
        if cause in (Cause.CROSSED, Cause.INVALID):
            _exit_order_refused(state, order, reason, alert=cause is Cause.INVALID)
    elif order.is_ahead and stop_ahead.on_refused(state, order, outcome):
        state.backoff_for(order).until = state.now  # what is held gets a stop of its own at once
    elif cause is Cause.CROSSED and order.request.price:
        state.backoff_for(order).until = state.now
        _on_crossed(state, order, float(order.request.price))
    elif cause is Cause.INVALID and not state.exits_need_minimum and _is_dust(state, order):
        state.exits_need_minimum = True
    elif order.role == "stop":
        if cause is Cause.NOTHING_TO_REDUCE:
            _note_no_room(state, order)
        excused = cause is Cause.BUSY or (cause is Cause.NOTHING_TO_REDUCE and may_hold_less(state))
        _stop_refused(state, order, reason, 0.0 if excused else wait)
    elif order.role == "close":
        if cause is Cause.NOTHING_TO_REDUCE:  # mostly its own stop was first; if not, the reading will alert
            state.nothing_to_reduce = True
        elif state.backoff["close"].failures > 2:
            _refused_for_good(state, order, reason)
    elif cause is Cause.INVALID:
        _refused_for_good(state, order, reason)


def _refused_for_good(state: RunnerState, order: Order, reason: str) -> None:
    if order.role == "entry":
        _entry_refused(state, order, Rejected(Cause.INVALID, reason))
    elif order.role == "limit_exit":
        _exit_order_refused(state, order, reason, alert=True)
    elif order.role == "close":
        state.effects.alert("close_refused", f"The venue keeps refusing to close: {reason}")
    else:
        state.effects.alert("take_profit_refused", f"The venue refused a take-profit, so the bot watches it: {reason}")


def _exit_order_refused(state: RunnerState, order: Order, reason: str, *, alert: bool) -> None:
    desired = state.ledger.exit_orders.get(order.exit_id or "")
    if desired and desired.wanted and desired.price == order.request.price:
        reject_exit_order(state, desired.order, reason, state.market_time)
        if alert:
            state.effects.alert("exit_order_refused", f"The venue refused an exit order: {reason}", _words(reason))


def _is_dust(state: RunnerState, order: Order) -> bool:
    price = order.request.price or exact(state.last_price.value or 1)
    return order.request.quantity < state.least_exit(price)


def _note_no_room(state: RunnerState, stop: Order) -> None:
    ledger, stops = state.ledger, stop_quantity(state.ledger)
    overlaps = stops > 0 and stops + stop.request.quantity > ledger.size
    exits_rest = any(order.role == "limit_exit" for order in ledger.orders.values())
    state.stop_room.note_refusal(state.now, by_stops_alone=overlaps and not exits_rest)


def _entry_refused(state: RunnerState, order: Order, outcome: Rejected) -> None:
    desired = state.ledger.desired_entries.get(order.serves[0])
    if desired is None:  # the stream brought the news first
        return
    if outcome.cause is Cause.CROSSED and order.request.kind == "stop":
        desired.at_market = desired.price == order.request.price
        state.backoff["entry"].until = state.now
        return
    passing = outcome.cause in (Cause.BUSY, Cause.NO_SLOT)
    if desired.wanted and not passing:
        state.reject(desired, outcome.reason, state.market_time)
    routine = passing or outcome.cause is Cause.CROSSED  # a post-only order that would have taken
    if not routine:
        state.entry_refusals = [*state.entry_refusals[-_FAILURES_TO_ALERT:], (state.now, outcome.reason)]
    if outcome.cause is not Cause.ACCOUNT and (not routine or state.backoff["entry"].failures >= _FAILURES_TO_ALERT):
        # Reasons differ in their figures, and only one with other words is news.
        state.effects.alert("entry_refused", f"The venue refused an entry: {outcome.reason}", _words(outcome.reason))


def _words(reason: str) -> str:
    return "".join(filter(str.isalpha, reason))


def _stop_accepted(state: RunnerState, order: Order) -> None:
    state.stop_refusal, state.stop_room.refusals = "", 0
    for position in _served(state, order):
        position.stop_refused_for = 0.0


def _stop_refused(state: RunnerState, order: Order, reason: str, seconds: float, *, alert: bool = True) -> None:
    """Only a position with no stop at all is closed for it. One that has an older stop stays behind that."""
    positions = _bare(state, order)
    state.stop_refusal = reason if alert else state.stop_refusal
    if positions and alert and not may_hold_less(state):
        state.effects.alert("stop_refused", f"The venue refused a stop: {reason}")
    for position in positions:
        if position.stop_refused_for >= STOP_REFUSAL_SECONDS:
            _give_up_on_stop(state, position, f"the venue refused its stop for {STOP_REFUSAL_SECONDS:g} s ({reason})")
        position.stop_refused_for += seconds


def _give_up_on_stop(state: RunnerState, position: LivePosition, why: str) -> None:
    """The next entry would fare no better, so a person has to look first."""
    if not position.ending and not leftover_stops_cover(state.ledger):
        close_unprotected(state, position, f"{why}. Entries are paused until `livebot resume`")
        state.halt(state.ledger.halt or "the venue would not take a stop")
