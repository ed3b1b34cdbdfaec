"""What the stops on the exchange leave uncovered, at whatever level they rest."""

from decimal import Decimal

from livebot.live.core.ledger import Ledger
from livebot.live.core.orders import Order
from ports.rules import ZERO


def bare_positions(ledger: Ledger) -> set[str]:
    """The ids of those that resting stops do not cover in full. One whose stop only waits to be moved is not bare."""
    needs = {held.id: held.quantity for held in ledger.own_positions()}
    return _left_bare(needs, {stop: stop.outstanding for stop in _stops(ledger) if stop.rests or stop.trading})


def leftover_stops_cover(ledger: Ledger) -> bool:
    """Whether the stops of positions that have ended would close all that is bare. The planner keeps them for that."""
    bare = [ledger.positions[position_id] for position_id in bare_positions(ledger)]
    current = {held.id for held in ledger.open_positions()} | ledger.desired_entries.keys()
    leftovers = [stop for stop in _stops(ledger) if stop.serves and current.isdisjoint(stop.serves)]
    sure = (stop for stop in leftovers if stop.surely_rests and stop.request.position_side == bare[0].side)
    return not bare or sum(stop.outstanding for stop in sure) >= sum(held.quantity for held in bare)


def bare_entries(ledger: Ledger, may_fill: dict[str, Decimal]) -> set[str]:
    """Of the entries that `may_fill` this much, those whose fills would find no stop. What is held is covered first."""
    cover = {stop: stop.outstanding for stop in _stops(ledger) if stop.rests and not stop.trading}
    _left_bare({held.id: held.quantity for held in ledger.own_positions()}, cover)
    return _left_bare(dict(may_fill), cover)


def stop_quantity(ledger: Ledger) -> Decimal:
    """Of the stops that are on the exchange, or may be."""
    return sum((stop.outstanding for stop in _stops(ledger) if stop.working), ZERO)


def _stops(ledger: Ledger) -> list[Order]:
    stops = (order for order in ledger.orders.values() if order.role == "stop")
    return sorted(stops, key=lambda stop: not stop.serves)  # one found on the exchange serves whatever is left


def _left_bare(needs: dict[str, Decimal], cover: dict[Order, Decimal]) -> set[str]:
    """Share out each stop's quantity, which `cover` then no longer has."""
    for stop in cover:
        for position_id in stop.serves or needs:
            if share := min(cover[stop], needs.get(position_id, ZERO)):
                needs[position_id] -= share
                cover[stop] -= share
    return {position_id for position_id, quantity in needs.items() if quantity}
