"""Whose fill is it? An unfamiliar order is looked up before its fill is called external."""

from livebot.live.booking import book_fill, is_new, order_behind
from livebot.live.client_ids import ClientIds
from livebot.live.core import Core, Stranger
from livebot.live.orders import Order
from ports.execution import Fill

# A conditional order fills near or beyond its trigger.
_NEAR_TRIGGER = 0.01


def take_fill(core: Core, fill: Fill, *, found_late: bool) -> bool:
    """Queue a fill for `book_traced`. False if it is known already."""
    known = core.strangers.get(fill.trade_id)
    if known and fill.client_id is not None:
        known.fill = fill
    if known or not is_new(core.ledger, fill):
        return False
    core.strangers[fill.trade_id] = Stranger(fill, core.now, found_late)
    return True


def book_traced(core: Core, ids: ClientIds) -> int:
    """Book, oldest first, each queued fill whose owner is known by now. Returns how many."""
    queued = len(core.strangers)
    for stranger in sorted(core.strangers.values(), key=lambda stranger: stranger.fill.time):
        fill = stranger.fill
        order = order_behind(core.ledger, fill)
        origin = None if order else ids.own(fill.client_id or "")
        if order or origin or fill.forced or _is_external(core, stranger):
            del core.strangers[fill.trade_id]
            book_fill(core, fill, order, origin, found_late=stranger.found_late)
    return queued - len(core.strangers)


def suspects(core: Core, fill: Fill) -> list[Order]:
    """The conditional orders that may have made this fill: one that fires can trade under new ids."""
    found = []
    for order in core.ledger.orders.values():
        request = order.request
        if request.conditional and request.price and not order.order_id and request.side == fill.side:
            beyond = float(fill.price / request.price - 1)
            rises = (request.side == "buy") == (request.kind == "stop")
            if order.trading or (beyond if rises else -beyond) > -_NEAR_TRIGGER:
                found.append(order)
    return found


def _is_external(core: Core, stranger: Stranger) -> bool:
    if stranger.looked_at > stranger.since + core.patience:
        return True
    return stranger.fill.client_id is not None and not suspects(core, stranger.fill)
