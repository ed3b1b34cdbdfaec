"""Entries: cancel what is no longer wanted, then place what is missing, if nothing more urgent is open."""

from decimal import Decimal
from math import inf

from livebot.book.book import stop_is_crossed
from livebot.book.commands import Level
from livebot.live import admission
from livebot.live.core import Core
from livebot.live.ledger import Wish
from livebot.live.orders import Order
from livebot.live.plan import Conditions, Place, Plan
from ports.rules import ZERO

_MOST_CUTS = 3


class EntryPlanner:
    def __init__(self, core: Core, conditions: Conditions, plan: Plan) -> None:
        self.core, self.conditions, self.plan = core, conditions, plan
        self.orders: dict[str, list[Order]] = {}
        for order in core.ledger.orders.values():
            if order.role == "entry" and (order.working or order.unbooked):
                self.orders.setdefault(order.serves[0], []).append(order)
        self.unplaced: list[tuple[Wish, Decimal]] = []
        self.reserved: set[Level | str] = set()

    def cancels(self) -> None:
        for position_id, wish in self.core.ledger.wishes.items():
            orders = self.orders.get(position_id, [])
            room = wish.left if wish.wanted and not self.conditions.withdraw_entries else ZERO
            for order in orders:
                fits = order.outstanding <= room and wish.is_served_by(order.request)
                if fits and not order.withdrawn:
                    room -= order.outstanding
                    continue
                # Its replacement, and any other entry, waits for its final filled amount.
                self.plan.wait("an entry is being cancelled")
                if not order.trading or order.request.kind == "limit":
                    self.plan.cancel(order, self.core.now)
            if orders:
                self.plan.slots.stops += self._reserve(wish) + sum(order.request.conditional for order in orders)
            if wish.wanted and not self.conditions.withdraw_entries and (room or not orders):
                self._note_shortfall(wish, room, sent=bool(orders))

    def placements(self) -> None:
        core, plan, retry = self.core, self.plan, self.core.backoff["entry"]
        if core.now < retry.until:
            plan.wait("the venue did not take the last entry")
            plan.wake(retry.until)
        price = core.price
        if price is None:
            plan.wait("no fresh price is known")
        if not core.fills_searched and any(wish.replayed for wish, _ in self.unplaced):
            plan.wait("the fills since the last run are being read")
            plan.wants_fills = True
        if not plan.entries_wait and self._drop_one_refused():
            return
        resting = sum(orders[0].request.kind == "limit" for orders in self.orders.values())
        most_resting = min(self.conditions.resting_rungs or inf, self._room_for_rungs())
        self.unplaced.sort(key=lambda item: 0.0 if item[0].at_market else abs(item[0].entry.price - (price or 0.0)))
        for wish, quantity in self.unplaced:
            stale = core.market_time > wish.fresh_until
            is_rung = wish.entry.type == "limit" and wish.position_id not in self.orders
            if stale and wish.at_market:
                plan.dropped.append((wish, f"it could not be sent in time: {plan.entries_wait or 'it is stale'}"))
            elif plan.entries_wait or price is None:
                plan.unsent.append(wish)
            elif stale and _is_passed(wish, price):
                plan.dropped.append((wish, f"the price ({price:g}) passed it before it could be sent"))
            elif is_rung and resting >= most_resting:
                plan.queued.append(wish)
            elif self._place(wish, quantity):
                resting += is_rung
            else:
                plan.unsent.append(wish)
        plan.unsent += plan.queued

    def _room_for_rungs(self) -> float:
        """A venue may count exits among a symbol's open orders, so room is left for them and for one more."""
        most = self.core.rules.max_open_orders
        exits = sum(order.role != "entry" and order.working for order in self.core.ledger.orders.values())
        return inf if most is None else most - exits - 1

    def _drop_one_refused(self) -> bool:
        """Judge again what has waited. The newest goes first, and that may leave room for the others."""
        for wish, _ in reversed(self.unplaced):
            if wish.waited and (reason := admission.refusal(self.core, wish, self.core.price)):
                self.plan.dropped.append((wish, reason))
                return True
        return False

    def _note_shortfall(self, wish: Wish, quantity: Decimal, *, sent: bool) -> None:
        rules = self.core.rules
        if rules.closed_because:
            reason = rules.closed_because
        elif any(lot.side != wish.side for lot in self.core.ledger.open_lots()):
            reason = "an order on the other side filled before it could be cancelled"
        elif wish.cuts > _MOST_CUTS:
            reason = "the venue keeps accepting less than is sent"
        elif quantity < rules.smallest(wish.price):
            reason = "what is left of it is under the venue's minimum"
        else:
            self.unplaced.append((wish, quantity))
            return
        if not sent:
            self.plan.dropped.append((wish, reason))

    def _place(self, wish: Wish, quantity: Decimal) -> bool:
        plan, rules = self.plan, self.core.rules
        kind = "market" if wish.at_market else wish.entry.type
        pieces = rules.split(quantity, limit=kind == "limit", least=rules.smallest(wish.price))
        before = set(self.reserved)
        slots = self._reserve(wish) + (len(pieces) if kind == "stop" else 0)
        if slots and plan.slots.stops + slots > self.conditions.slots.stops:
            self.reserved = before
            plan.slots.wants_more = True
            if not wish.at_market:
                plan.queued.append(wish)
            return False
        plan.slots.stops += slots
        price = None if kind == "market" else wish.price
        for piece in pieces:
            plan.requests.append(
                Place("entry", kind, wish.side, piece, price, (wish.position_id,), wish.entry.post_only)
            )
        return True

    def _reserve(self, wish: Wish) -> int:
        """The further slots that its stop may need. Without a level attached, it may get one of its own."""
        position_id = wish.position_id
        lot = self.core.ledger.lots.get(position_id)
        shares = self.core.gate.limits.emergency_stop_pct is None
        key = ((lot.stop if lot else wish.entry.stop) if shares else None) or position_id
        beyond_cap = len(self.core.rules.split(wish.left + (lot.quantity if lot else ZERO), limit=False)) - 1
        has_slot = key in self.reserved or bool(lot and lot.quantity and lot.stop)
        self.reserved.add(key)
        return beyond_cap + (not has_slot)


def _is_passed(wish: Wish, price: float) -> bool:
    """Whether it would trade at once."""
    beyond = stop_is_crossed(wish.side, float(wish.price), price)
    return beyond if wish.entry.type == "limit" else not beyond or price == float(wish.price)
