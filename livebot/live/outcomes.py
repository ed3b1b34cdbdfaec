"""What the venue's answers and reports mean for an order, and for the wish behind it."""

from decimal import Decimal
from typing import assert_never

from msgspec.structs import replace

from livebot.live.booking import unwanted_wish
from livebot.live.client_ids import origin_of
from livebot.live.core import ADOPTED_STOP_GRACE, REFUSALS_TO_PROVE_NO_OVERLAP, Core
from livebot.live.coverage import bare_positions
from livebot.live.ledger import Exit, Lot
from livebot.live.orders import Backoff, Order, Role, State, Step
from ports.execution import Accepted, Cause, Deferred, OrderReport, OrderRequest, Outcome, Rejected, Unknown
from ports.rules import ZERO, exact

STOP_REFUSAL_SECONDS = 15.0
_LONGEST_STOP_WAIT = 2.0
_STOPS_ENDED_AT_ONCE = 11  # which takes as long, with the waits between them
_MISSES_TO_PROVE = 3
_FAILURES_TO_ALERT = 5  # of a cancel, or of an entry whose refusal usually passes

_SEEN = {"open": Step.SEEN_OPEN, "firing": Step.SEEN_FIRING, "done": Step.SEEN_DONE}


def on_report(core: Core, order: Order, report: OrderReport, *, amended: bool = False) -> None:
    """Take in the venue's view of an order, from a reply, the stream or a read."""
    if order.request.client_id not in core.ledger.orders:  # it is over and forgotten, and this is old news
        return
    before, landed = order.state, report.request
    if report.order_id and not order.order_id:
        order.order_id = report.order_id
        # Its fills may have been booked before they could be told to be its own.
        fills = (Decimal(fill.quantity) for fill in core.ledger.seen.values() if fill.order_id == report.order_id)
        if (booked := sum(fills, ZERO)) > order.booked:
            order.booked = booked
            if order.role == "entry":  # they were taken for external, and must not be bought again
                core.ledger.wishes[order.serves[0]].wanted = False
    if report.time >= order.reported_at and before is not State.CHANGING and before is not State.DONE:
        if not order.reported_at and landed.quantity < order.request.quantity:
            _note_cut(core, order)
        order.reported_at = report.time
        # A stop that has fired may be reported as the market order it became.
        price = (order.request.price and landed.price) or order.request.price
        if (landed.quantity, price) != (order.request.quantity, order.request.price):
            order.request = replace(order.request, quantity=landed.quantity, price=price)
            unexpected = not core.reconciled or (before is State.OPEN and not amended and not order.withdrawn)
            if order.role == "stop" and unexpected and not report.filled:
                # Such as by an amendment that a crash kept from the snapshot.
                order.adopted, order.serves, order.since = True, (), core.now
    order.reported = max(order.reported, report.filled)
    order.misses = 0
    order.step(_SEEN[report.status])
    if order.state is State.DONE and before is not State.DONE:
        _on_done(core, order, report)


def adopt(core: Core, report: OrderReport, *, from_lost_state: bool) -> None:
    """Take on an order of the bot's that the snapshot lacks."""
    request = report.request
    origin = origin_of(request.client_id)
    assert origin
    order = Order(request, origin.role, (), adopted=True, since=core.now, reported_at=report.time)
    if origin.role == "entry":
        price = request.price or core.rules.round_price(core.price or 1.0)
        order.serves = (unwanted_wish(core, origin, request, price).position_id,)
    if from_lost_state:  # the operator has named the stop that replaces it
        order.since -= ADOPTED_STOP_GRACE
    else:
        core.note_unrecorded(origin.role, report.time)
    if report.time < (core.ledger.fills_from or 0):
        order.booked = report.filled  # the first reading of the position held them
    core.ledger.orders[request.client_id] = order
    on_report(core, order, report)
    core.effects.event("order_adopted", core.market_time, client_id=request.client_id, role=origin.role)


def on_placed(core: Core, order: Order, outcome: Outcome) -> None:
    match outcome:
        case Accepted():
            on_report(core, order, outcome.report)
            if order.role == "stop":
                _stop_accepted(core, order)
        case Unknown():
            if order.state is State.SENDING:
                doubt(core, order)
                _back_off(core, order)
                order.refusal = outcome.reason if outcome.unlisted_code else None
                core.stop_refusal = outcome.reason if order.role == "stop" else core.stop_refusal
        case Deferred():
            order.step(Step.REFUSED)
            _back_off(core, order, outcome.retry_after)
        case Rejected():
            order.step(Step.REFUSED)
            _on_rejected(core, order, outcome, _back_off(core, order))
        case _:
            assert_never(outcome)


def on_changed(core: Core, order: Order, outcome: Outcome, amendment: OrderRequest | None) -> None:
    """The answer to an amendment or, without one, to a cancel."""
    order.step(Step.CHANGE_ANSWERED)
    if isinstance(outcome, Accepted):
        on_report(core, order, outcome.report, amended=True)
        if amendment:
            order.cut = order.request.quantity < amendment.quantity
            _stop_accepted(core, order)
        if amendment or order.state is State.DONE:
            order.retry = None
            return
    order.retry = order.retry or Backoff()
    order.retry.fail(core.now, at_least=outcome.retry_after if isinstance(outcome, Deferred) else 0.0)
    # "Not open" is never read as "cancelled unfilled": the order may have filled, or be too new to find.
    order.suspect = order.suspect or not isinstance(outcome, Deferred)
    if amendment and isinstance(outcome, Unknown):
        order.withdrawn = True
    elif amendment and isinstance(outcome, Rejected):
        order.amendable = False  # a new stop beside it gets a clear answer
    elif order.retry.failures >= _FAILURES_TO_ALERT and not amendment and (words := _refusal_in(outcome)):
        core.effects.concern("cancel_refused", f"The venue keeps refusing to cancel a {order.role} order: {words}")


def _refusal_in(outcome: Outcome) -> str | None:
    if isinstance(outcome, Rejected) and outcome.cause not in (Cause.NOT_OPEN, Cause.ACCOUNT):
        return outcome.reason
    return outcome.reason if isinstance(outcome, Unknown) and outcome.unlisted_code else None


def doubt(core: Core, order: Order) -> None:
    order.step(Step.LOST)
    order.since, order.misses = core.now, 0


def on_miss(core: Core, order: Order, asked_at: float) -> None:
    """A look-up did not find the order."""
    if order.state is State.IN_DOUBT:
        order.misses += 1
        if order.role == "stop" and order.misses == 1 and not order.reported_at:  # the venue answers, but not to stops
            reason = order.refusal or "it gave no answer, and the stop is not there"
            _stop_refused(core, order, reason, _LONGEST_STOP_WAIT, alert=order.refusal is not None)
    elif asked_at > order.since + core.patience:  # a younger order is often not visible yet
        doubt(core, order)
        order.misses = 1


def prove_absent(core: Core, order: Order, asked_at: float) -> None:
    """Called once the fills have been read as well, and explain the position."""
    if order.state is not State.IN_DOUBT or order.misses < _MISSES_TO_PROVE or asked_at < order.since + core.patience:
        return
    order.step(Step.PROVED_ABSENT)
    order.suspect = False
    core.effects.event("order_absent", core.market_time, client_id=order.request.client_id, role=order.role)
    if order.refusal and order.role != "stop":  # a stop's was counted at its first miss
        # Each such refusal has taken this long to prove, so it counts as a run of them.
        core.backoff_for(order).fail(core.now, at_least=core.patience)
        _refused_for_good(core, order, order.refusal)
    elif order.role == "entry":
        wish = core.ledger.wishes[order.serves[0]]
        if wish.wanted and wish.at_market:
            core.reject(wish, "its order never reached the exchange", core.market_time)


def hit(core: Core, lot: Lot, role: Role, bar_time: int | None = None) -> None:
    """The price has passed a level that no resting order guards, so the position leaves at market."""
    core.end(lot, replace(core.exit_at_level(lot, role), bar_time=bar_time))
    lot.stop_hit |= role == "stop"


def close_unprotected(core: Core, lot: Lot, why: str) -> None:
    if not lot.ending:
        core.end(lot, Exit("unprotected"))
        core.effects.concern("closed_unprotected", f"Closing {lot.side} {lot.quantity}: {why}.", lot.id)


def _on_crossed(core: Core, order: Order, trigger: float) -> None:
    """The venue says that the price is past this trigger, and so past any tighter level set since."""
    for lot in _served(core, order):
        level = core.stop_of(lot) if order.role == "stop" else lot.take_profit
        if level is not None:
            gap = float(core.trigger_for(level.price)) - trigger
            if gap == 0 or (gap > 0) == ((lot.side == "long") == (order.role == "stop")):
                hit(core, lot, order.role, core.bar_that_asked(max(core.asked_at, lot.entry_time), core.market_time))


def _served(core: Core, order: Order) -> list[Lot]:
    return [lot for position_id in order.serves if (lot := core.ledger.lots.get(position_id)) and lot.quantity]


def _bare(core: Core, order: Order) -> list[Lot]:
    bare = bare_positions(core.ledger)
    return [lot for lot in _served(core, order) if lot.id in bare]


def _back_off(core: Core, order: Order, at_least: float = 0.0) -> float:
    longest = _LONGEST_STOP_WAIT if order.role == "stop" else 15.0
    return core.backoff_for(order).fail(core.now, longest, at_least)


def _note_cut(core: Core, order: Order) -> None:
    order.cut = True
    if order.role == "entry":
        core.ledger.wishes[order.serves[0]].cuts += 1
    else:
        _back_off(core, order)
        core.effects.wants_reading = True  # an exit is also cut to the size of the position


def _on_done(core: Core, order: Order, report: OrderReport) -> None:
    order.suspect = False
    if order.withdrawn or report.filled >= order.request.quantity:
        return
    why = report.reason or "no reason given"
    if order.role == "entry":
        wish = core.ledger.wishes[order.serves[0]]
        if wish.wanted:
            core.reject(wish, f"the exchange ended it ({why})", core.market_time)
            _back_off(core, order)
        return
    _back_off(core, order)
    core.effects.wants_reading = True
    if order.role == "close" and not report.filled and core.backoff["close"].failures > 2 and _served(core, order):
        core.effects.concern("close_refused", f"The venue keeps ending a close unfilled: {why}")
    if order.role == "stop" and not report.filled and _served(core, order):
        # The snapshot may lack the bot's own cancel, and a queued fill may have ended the position.
        if core.reconciled and not core.strangers:
            core.effects.concern("stop_removed", f"A stop was ended on the exchange ({why}). It is being placed again.")
        if core.now < order.since + _LONGEST_STOP_WAIT and core.backoff["stop"].failures > _STOPS_ENDED_AT_ONCE:
            for lot in _bare(core, order):
                _give_up_on_stop(core, lot, f"the venue ends each of its stops at once ({why})")


def _on_rejected(core: Core, order: Order, outcome: Rejected, wait: float) -> None:
    cause, reason, effects = outcome.cause, outcome.reason, core.effects
    effects.slots_full |= cause is Cause.NO_SLOT
    effects.wants_reading |= cause in (Cause.NOTHING_TO_REDUCE, Cause.ACCOUNT)
    if cause is Cause.ACCOUNT and (order.role not in ("entry", "stop") or core.key_is_refused):
        return  # there is one alert for the whole account
    if order.role == "entry":
        _entry_refused(core, order, outcome)
    elif cause is Cause.CROSSED and order.request.price:
        core.backoff_for(order).until = core.now
        _on_crossed(core, order, float(order.request.price))
    elif cause is Cause.INVALID and not core.exits_need_minimum and _is_dust(core, order):
        core.exits_need_minimum = True
    elif order.role == "stop":
        if cause is Cause.NOTHING_TO_REDUCE and _overlaps(core, order):
            core.overlap_refusals += 1
        _stop_refused(core, order, reason, 0.0 if cause is Cause.BUSY else wait)
    elif order.role == "close":
        if cause is Cause.NOTHING_TO_REDUCE:  # mostly its own stop was first; if not, the reading will alert
            core.nothing_to_reduce = True
        elif core.backoff["close"].failures > 2:
            _refused_for_good(core, order, reason)
    elif cause is Cause.INVALID:
        _refused_for_good(core, order, reason)


def _refused_for_good(core: Core, order: Order, reason: str) -> None:
    if order.role == "entry":
        _entry_refused(core, order, Rejected(Cause.INVALID, reason))
    elif order.role == "close":
        core.effects.concern("close_refused", f"The venue keeps refusing to close: {reason}")
    else:
        core.effects.concern("take_profit_refused", f"The venue refused a take-profit, so the bot watches it: {reason}")


def _is_dust(core: Core, order: Order) -> bool:
    price = order.request.price or exact(
        core.price or max((lot.entry_price for lot in _served(core, order)), default=1)
    )
    return order.request.quantity < core.least_exit(price)


def _overlaps(core: Core, order: Order) -> bool:
    stops = sum(other.outstanding for other in core.ledger.orders.values() if other.role == "stop" and other.working)
    return bool(stops) and stops + order.request.quantity > sum(lot.quantity for lot in core.ledger.lots.values())


def _entry_refused(core: Core, order: Order, outcome: Rejected) -> None:
    wish = core.ledger.wishes.get(order.serves[0])
    if wish is None:  # the stream brought the news first
        return
    if outcome.cause is Cause.CROSSED and order.request.kind == "stop":
        wish.at_market = wish.price == order.request.price
        core.backoff["entry"].until = core.now
        return
    passing = outcome.cause in (Cause.BUSY, Cause.NO_SLOT)
    if wish.wanted and not passing:
        core.reject(wish, outcome.reason, core.market_time)
    routine = passing or outcome.cause is Cause.CROSSED  # a post-only order that would have taken
    if not routine:
        core.entry_refusals = [*core.entry_refusals[-_FAILURES_TO_ALERT:], (core.now, outcome.reason)]
    if outcome.cause is not Cause.ACCOUNT and (not routine or core.backoff["entry"].failures >= _FAILURES_TO_ALERT):
        # Reasons differ in their figures, and only one with other words is news.
        core.effects.concern("entry_refused", f"The venue refused an entry: {outcome.reason}", _words(outcome.reason))


def _words(reason: str) -> str:
    return "".join(filter(str.isalpha, reason))


def _stop_accepted(core: Core, order: Order) -> None:
    core.stop_refusal = ""
    if core.overlap_refusals < REFUSALS_TO_PROVE_NO_OVERLAP:
        core.overlap_refusals = 0
    for lot in _served(core, order):
        lot.stop_refused_for = 0.0


def _stop_refused(core: Core, order: Order, reason: str, seconds: float, *, alert: bool = True) -> None:
    """Only a position with no stop at all is closed for it. One that has an older stop stays behind that."""
    lots = _bare(core, order)
    core.stop_refusal = reason if alert else core.stop_refusal
    if lots and alert and not core.strangers:
        core.effects.concern("stop_refused", f"The venue refused a stop: {reason}")
    for lot in lots:
        if lot.stop_refused_for >= STOP_REFUSAL_SECONDS:
            _give_up_on_stop(core, lot, f"the venue has refused its stop for {STOP_REFUSAL_SECONDS:g} s ({reason})")
        lot.stop_refused_for += seconds


def _give_up_on_stop(core: Core, lot: Lot, why: str) -> None:
    """The next entry would fare no better, so a person has to look first."""
    if not lot.ending:
        close_unprotected(core, lot, f"{why}. Entries are paused until `livebot resume`")
        core.halt(core.ledger.halt or "the venue would not take a stop")
