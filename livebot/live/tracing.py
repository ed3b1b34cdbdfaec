"""Whose fill is it? An unfamiliar order is looked up before its fill is called external."""

from livebot.book.book import side_opened_by
from livebot.live.booking import book_fill, is_new, order_behind
from livebot.live.client_ids import ClientIds
from livebot.live.core import Core, Stranger
from livebot.live.orders import Order
from livebot.live.reading import Reading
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


def book_traced(core: Core, ids: ClientIds, reading: Reading) -> int:
    """Book, oldest first, each queued fill whose owner is known by now. Returns how many."""
    queued, in_order = len(core.strangers), True
    for stranger in sorted(core.strangers.values(), key=lambda stranger: stranger.fill.time):
        fill = stranger.fill
        order = order_behind(core.ledger, fill)
        origin = None if order else ids.own(fill.client_id or "")
        if order or origin or fill.forced or _is_external(core, stranger, reading, in_order=in_order):
            del core.strangers[fill.trade_id]
            book_fill(core, fill, order, origin, found_late=stranger.found_late)
        else:
            in_order = False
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


def _is_external(core: Core, stranger: Stranger, reading: Reading, *, in_order: bool) -> bool:
    """Whether to book it now as somebody else's.

    A sale by hand may only undo a purchase that is still unheard of. So before it takes any of the bot's own position,
    and that position's stop with it, the exchange's reading must show that no fill is missing.
    """
    if stranger.looked_at > stranger.since + core.patience:
        return True
    if stranger.fill.client_id is None or suspects(core, stranger.fill):
        return False
    if not _takes_own_size(core, stranger.fill) or (in_order and reading.confirms(stranger)):
        return True
    core.effects.wants_reading |= not stranger.awaits_reading
    stranger.awaits_reading = True
    return False


def _takes_own_size(core: Core, fill: Fill) -> bool:
    lots = [lot for lot in core.ledger.lots.values() if lot.side != side_opened_by(fill.side) and lot.leg == fill.leg]
    foreign = sum(lot.quantity for lot in lots if lot.foreign)
    return fill.quantity > foreign and any(lot.quantity and not lot.foreign for lot in lots)
