"""Which positions have no stop on the exchange, at any level."""

from livebot.live.core.ledger import Ledger
from ports.rules import ZERO


def bare_positions(ledger: Ledger) -> set[str]:
    """The ids of those that resting stops do not cover in full. One whose stop only waits to be moved is not bare."""
    needs = {held.id: held.quantity for held in ledger.own_positions()}
    stops = [order for order in ledger.orders.values() if order.role == "stop" and (order.rests or order.trading)]
    for stop in sorted(stops, key=lambda stop: not stop.serves):  # one found on the exchange serves whatever is left
        left = stop.outstanding
        for position_id in stop.serves or needs:
            if covered := min(left, needs.get(position_id, ZERO)):
                needs[position_id] -= covered
                left -= covered
    return {position_id for position_id, quantity in needs.items() if quantity}
