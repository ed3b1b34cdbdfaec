"""Plans the entry ladder: cancel what is no longer wanted, then place what is missing, unless it must wait."""

from decimal import Decimal
from math import inf

from livebot.book.book import stop_is_crossed
from livebot.book.commands import Level
from livebot.live.core import admission
from livebot.live.core.ledger import DesiredEntry
from livebot.live.core.orders import Order
from livebot.live.core.state import RunnerState
from livebot.live.planning.plan import Place, Plan, PlanInputs
from ports.rules import ZERO

_MOST_CUTS = 3


class EntryPlanner:
    def __init__(self, state: RunnerState, inputs: PlanInputs, plan: Plan) -> None:
        self.state, self.inputs, self.plan = state, inputs, plan
        self.orders: dict[str, list[Order]] = {}
        for order in state.ledger.orders.values():
            if order.role == "entry" and (order.working or order.unbooked):
                self.orders.setdefault(order.serves[0], []).append(order)
        self.unplaced: list[tuple[DesiredEntry, Decimal]] = []
        self.reserved: set[Level | str] = set()

    def cancels(self) -> None:
        for position_id, desired in self.state.ledger.desired_entries.items():
            orders = self.orders.get(position_id, [])
            room = desired.left if desired.wanted and not self.inputs.withdraw_entries else ZERO
            for order in orders:
                fits = order.outstanding <= room and desired.is_served_by(order.request)
                if fits and not order.withdrawn:
                    room -= order.outstanding
                    continue
                # Its replacement, and any other entry, waits for its final filled amount.
                self.plan.wait("an entry is being cancelled")
                if not order.trading or order.request.kind == "limit":
                    self.plan.cancel(order, self.state.now)
            if orders:
                self.plan.slots.stops += self._reserve(desired) + sum(order.request.conditional for order in orders)
            if desired.wanted and not self.inputs.withdraw_entries and (room or not orders):
                self._note_shortfall(desired, room, sent=bool(orders))

    def placements(self) -> None:
        state, plan, retry = self.state, self.plan, self.state.backoff["entry"]
        if state.now < retry.until:
            plan.wait("the venue did not take the last entry")
            plan.wake(retry.until)
        price = state.price
        if price is None:
            plan.wait("no fresh price is known")
        if not state.fills_searched and any(desired.replayed for desired, _ in self.unplaced):
            plan.wait("the fills since the last run are being read")
        if not plan.entries_wait and self._drop_one_refused():
            return
        resting = sum(orders[0].request.kind == "limit" for orders in self.orders.values())
        most_resting = min(self.inputs.resting_rungs or inf, self._room_for_rungs())
        self.unplaced.sort(key=lambda item: 0.0 if item[0].at_market else abs(item[0].entry.price - (price or 0.0)))
        for desired, quantity in self.unplaced:
            stale = state.market_time > desired.fresh_until
            is_rung = desired.entry.type == "limit" and desired.position_id not in self.orders
            if stale and desired.at_market:
                plan.dropped.append((desired, f"it could not be sent in time: {plan.entries_wait or 'it is stale'}"))
            elif plan.entries_wait or price is None:
                plan.unsent.append(desired)
            elif stale and _is_passed(desired, price):
                plan.dropped.append((desired, f"the price ({price:g}) passed it before it could be sent"))
            elif is_rung and resting >= most_resting:
                plan.queued.append(desired)
            elif self._place(desired, quantity):
                resting += is_rung
            else:
                plan.unsent.append(desired)
        plan.unsent += plan.queued

    def _room_for_rungs(self) -> float:
        """A venue may count exits among a symbol's open orders, so room is left for them and for one more."""
        most = self.state.rules.max_open_orders
        exits = sum(order.role != "entry" and order.working for order in self.state.ledger.orders.values())
        return inf if most is None else most - exits - 1

    def _drop_one_refused(self) -> bool:
        """Judge again what has waited. The newest goes first, and that may leave room for the others."""
        for desired, _ in reversed(self.unplaced):
            if desired.waited and (reason := admission.refusal(self.state, desired, self.state.price)):
                self.plan.dropped.append((desired, reason))
                return True
        return False

    def _note_shortfall(self, desired: DesiredEntry, quantity: Decimal, *, sent: bool) -> None:
        rules = self.state.rules
        if rules.closed_because:
            reason = rules.closed_because
        elif any(held.side != desired.side for held in self.state.ledger.open_positions()):
            reason = "an order on the other side filled before it could be cancelled"
        elif desired.cuts > _MOST_CUTS:
            reason = "the venue keeps accepting less than is sent"
        elif quantity < rules.smallest(desired.price):
            reason = "what is left of it is under the venue's minimum"
        else:
            self.unplaced.append((desired, quantity))
            return
        if not sent:
            self.plan.dropped.append((desired, reason))

    def _place(self, desired: DesiredEntry, quantity: Decimal) -> bool:
        plan, rules = self.plan, self.state.rules
        kind = "market" if desired.at_market else desired.entry.type
        pieces = rules.split(quantity, limit=kind == "limit", least=rules.smallest(desired.price))
        before = set(self.reserved)
        slots = self._reserve(desired) + (len(pieces) if kind == "stop" else 0)
        if slots and plan.slots.stops + slots > self.inputs.slots.stops:
            self.reserved = before
            plan.slots.wants_more = True
            if not desired.at_market:
                plan.queued.append(desired)
            return False
        plan.slots.stops += slots
        price = None if kind == "market" else desired.price
        for piece in pieces:
            plan.requests.append(
                Place("entry", kind, desired.side, piece, price, (desired.position_id,), desired.entry.post_only)
            )
        return True

    def _reserve(self, desired: DesiredEntry) -> int:
        """The further slots that its stop may need. Without a level attached, it may get one of its own."""
        position_id = desired.position_id
        position = self.state.ledger.positions.get(position_id)
        shares = self.state.gate.limits.emergency_stop_pct is None
        key = ((position.stop if position else desired.entry.stop) if shares else None) or position_id
        beyond_cap = (
            len(self.state.rules.split(desired.left + (position.quantity if position else ZERO), limit=False)) - 1
        )
        has_slot = key in self.reserved or bool(position and position.quantity and position.stop)
        self.reserved.add(key)
        return beyond_cap + (not has_slot)


def _is_passed(desired: DesiredEntry, price: float) -> bool:
    """Whether it would trade at once."""
    beyond = stop_is_crossed(desired.side, float(desired.price), price)
    return beyond if desired.entry.type == "limit" else not beyond or price == float(desired.price)
