"""Stops, take-profits and market closes: one logical order per distinct level, sized from filled quantity."""

from decimal import Decimal
from typing import Literal

from msgspec import Struct, field

from livebot.book.book import stop_is_crossed
from livebot.live.core import ADOPTED_STOP_GRACE, REFUSALS_TO_PROVE_NO_OVERLAP, Core
from livebot.live.coverage import bare_positions
from livebot.live.ledger import Lot
from livebot.live.orders import Order, State
from livebot.live.plan import Amend, Conditions, Place, Plan
from ports.execution import Side
from ports.rules import ZERO, exact

_Protective = Literal["stop", "take_profit"]

# A burst of fills waits this long for the stops in flight, rather than adding one for each fill.
_BURST_SECONDS = 0.25


class _Group(Struct):
    """The lots that share a level, and the orders that guard them."""

    side: Side
    price: Decimal
    quantity: Decimal = ZERO
    lots: list[Lot] = field(default_factory=list)
    serves: tuple[str, ...] = ()  # their ids
    orders: list[Order] = field(default_factory=list)
    missing: list[Decimal] = field(default_factory=list)
    is_move: bool = False  # all its lots have a stop already, at another level or of another size

    @property
    def confirmed(self) -> bool:
        return not self.missing and all(order.state is State.OPEN for order in self.orders)


class ExitPlanner:
    def __init__(self, core: Core, conditions: Conditions, plan: Plan) -> None:
        self.core, self.conditions, self.plan, self.now = core, conditions, plan, core.now
        self.orders = [order for order in core.ledger.orders.values() if order.role != "entry"]
        self.lots = {lot.id: lot for lot in core.ledger.own_lots() if lot.quantity}
        self.partial_close = any(lot.closing < lot.quantity for lot in self.lots.values())
        self.outdated: list[Order] = []  # working exits that no longer fit the lots that they serve
        self.no_overlap = core.overlap_refusals >= REFUSALS_TO_PROVE_NO_OVERLAP and conditions.position_agrees
        self.surplus = ZERO  # by how much the stops that are sure to rest exceed the size that needs one
        self.targets: list[_Group] = []
        self.stop_count = sum(order.role == "stop" and order.working for order in self.orders)  # with those planned

        # The protective hold: while an exit is trading, the size of its lots is not known, and their orders stay.
        self.held = {i for order in self.orders if order.role != "close" and order.trading for i in order.serves}
        self.guarded: dict[str, Decimal] = {}  # the quantity of each lot that is to have exits
        for lot in self.lots.values():
            if lot.id not in self.held:
                self._size_exits(lot)
        self.still = conditions.hold_exits and self._size_is_covered()

    def _size_exits(self, lot: Lot) -> None:
        retry = self.core.backoff["close"]
        close_is_failing = retry.failures > 1 and self.now < retry.until and not self._closing_now(lot)
        if not lot.closing or (close_is_failing and not lot.stop_hit):
            self.guarded[lot.id] = lot.quantity
        elif not self.partial_close:
            self.held.add(lot.id)  # the last positions keep their stops until they are flat
        elif lot.quantity > lot.closing:
            self.guarded[lot.id] = lot.quantity - lot.closing  # or a racing stop could close a neighbour

    def _closing_now(self, lot: Lot) -> bool:
        return any(order.role == "close" and lot.id in order.serves for order in self.orders)

    def _size_is_covered(self) -> bool:
        resting = sum(o.outstanding for o in self.orders if o.role == "stop" and o.rests and not o.withdrawn)
        return resting >= sum(lot.quantity for lot in self.lots.values())

    def stops(self) -> None:
        plan = self.plan
        levels = {i: self.core.stop_of(lot) for i, lot in self.lots.items()}
        unset = [i for i in self.guarded if levels[i] is None and self.core.ledger.notices]  # their callbacks are due
        if self.orders:
            self._count_surplus([*unset, *(i for i, level in levels.items() if level)])
        groups, spare = self._match("stop", {i: level.price for i, level in levels.items() if level})
        covered = {lot.id for group in groups if group.confirmed for lot in group.lots}
        if not all(group.confirmed for group in groups):
            plan.wants_cover = True
            plan.wait("a position is waiting for its stop")
            self._cover_all([group for group in groups if group.missing and not self.still], spare, covered)
        for order in spare:
            if self._may_drop_stop(order, covered) and self._give_up(order, order.outstanding):
                plan.cancel(order, self.now)
        self._note_outdated(spare)
        wanted = sum(len(group.orders) + len(group.missing) for group in groups)
        plan.slots.stops += wanted + len(unset)
        plan.slots.replaced = max(self.stop_count - wanted - len(unset), 0)

    def retire_take_profits(self) -> None:
        levels = {i: lot.take_profit.price for i, lot in self.lots.items() if lot.take_profit}
        if not levels and not self.orders:
            return
        self.targets, spare = self._match("take_profit", levels)
        for order in spare:
            served = self.lots.keys() & order.serves
            if order.withdrawn or not served or not (served & self.held or self.still):
                self.plan.cancel(order, self.now)
        self._note_outdated(spare)

    def take_profits(self) -> None:
        """A new take-profit waits until the old one is gone, since the two together could close a neighbour."""
        if not self.targets:
            return
        plan, retry = self.plan, self.core.backoff["take_profit"]
        leaving = [order for order in self.outdated if order.role == "take_profit"]
        room = self.conditions.slots.stops - plan.slots.stops - self.conditions.slots.others_take_profits
        price = self.core.price or 0.0
        for group in sorted(self.targets, key=lambda group: abs(float(group.price) - price)):
            pieces = len(group.orders) + len(group.missing)
            if pieces > room:  # stops need the slots
                plan.slots.wants_more = True
                for order in group.orders:
                    plan.cancel(order, self.now)
                self._watch(group, "take_profit")
                continue
            room -= pieces
            plan.slots.take_profits += pieces
            if not group.missing or self.still:
                continue
            if old := [order for order in leaving if not set(order.serves).isdisjoint(group.serves)]:
                if any(order.retry for order in old):  # its cancel is failing
                    self._watch(group, "take_profit")
            elif self.now < retry.until:
                plan.wake(retry.until)
                self._watch(group, "take_profit")
            else:
                self._place(group, "take_profit")

    def closes(self) -> None:
        ledger, plan, retry = self.core.ledger, self.plan, self.core.backoff["close"]
        if any(order.role == "close" for order in self.orders):
            plan.wait("a close is in flight")
        closing = [lot for lot in ledger.lots.values() if lot.closing]
        if not closing:
            return
        plan.wait("a close was asked first")
        if self.now < retry.until:
            plan.wake(retry.until)
            return
        # With nothing else to reduce, a second close is harmless, and need not wait out the doubt about the first.
        alone = len(closing) == len(ledger.lots) and not self.partial_close and len(self.orders) == len(ledger.orders)
        blocking = [o for o in self.orders if o.trading or (o.role == "close" and not (alone and o.misses))]
        unready = {i for order in blocking for i in order.serves}
        unready |= {o.serves[0] for o in ledger.orders.values() if o.role == "entry" and _about_to_fill(o)}
        if self.partial_close:
            unready |= {i for order in self.outdated for i in order.serves}
        for side in ("long", "short"):
            if lots := [lot for lot in closing if lot.side == side and lot.id not in unready]:
                self._close(lots)

    def _close(self, lots: list[Lot]) -> None:
        serves, price = tuple(lot.id for lot in lots), exact(self.core.price or lots[0].entry_price)
        for piece in self.core.exit_pieces(sum((lot.closing for lot in lots), ZERO), price):
            self.plan.requests.append(Place("close", "market", lots[0].side, piece, None, serves))

    def _match(self, role: str, levels: dict[str, float]) -> tuple[list[_Group], list[Order]]:
        """Group the lots by level and pair each group with its orders. Returns the orders left over, too."""
        groups: dict[tuple[Side, Decimal], _Group] = {}
        for position_id, quantity in self.guarded.items():
            if position_id in levels:
                lot = self.lots[position_id]
                key = (lot.side, self.core.trigger_for(levels[position_id]))
                group = groups.get(key) or groups.setdefault(key, _Group(*key))
                group.quantity += quantity
                group.lots.append(lot)
        spare = [order for order in self.orders if order.role == role and order.working and not order.trading]
        for group in groups.values():
            group.serves = tuple([lot.id for lot in group.lots])
            self._fill_from(group, spare)
        return list(groups.values()), spare

    def _fill_from(self, group: _Group, spare: list[Order]) -> None:
        fitting = [
            order
            for order in spare
            if (order.request.position_side, order.request.price) == (group.side, group.price)
            and not order.withdrawn
            and not order.misses
            and self.held.isdisjoint(order.serves)
        ]
        fitting.sort(key=lambda order: (not order.rests, order.outstanding != group.quantity))
        rest = group.quantity
        for order in fitting:
            if (order.cut or (self.no_overlap and order.role == "stop")) and order.outstanding <= rest:
                group.orders.append(order)
                rest -= order.outstanding
        for piece in self.core.exit_pieces(rest, group.price) if rest else ():
            found = next((o for o in fitting if o.outstanding == piece and o not in group.orders), None)
            if found:
                group.orders.append(found)
            else:
                group.missing.append(piece)
        for order in group.orders:
            spare.remove(order)
            if order.serves != group.serves and order.state is not State.CHANGING:
                self.plan.reassigned.append((order, group.serves))

    def _cover_all(self, groups: list[_Group], spare: list[Order], covered: set[str]) -> None:
        """First stops go first. No stop is moved while one of them has yet to be sent."""
        bare = bare_positions(self.core.ledger)
        # A close waits until its size has left the stops, so that change is as urgent.
        closing = any(lot.closing for lot in self.lots.values())
        for group in groups:
            group.is_move = not closing and bare.isdisjoint(group.serves)
        first_stop_waits = self.now < self.core.backoff["stop"].until and not all(group.is_move for group in groups)
        for group in sorted(groups, key=lambda group: group.is_move):
            if group.is_move and first_stop_waits:
                self._watch(group, "stop")
            else:
                self._cover(group, spare, covered)

    def _cover(self, group: _Group, spare: list[Order], covered: set[str]) -> None:
        plan, retry = self.plan, self.core.move_backoff if group.is_move else self.core.backoff["stop"]
        if self.now < retry.until:
            plan.wake(retry.until)
            self._watch(group, "stop")
            return
        serves = group.serves
        related = [order for order in spare if not set(order.serves).isdisjoint(serves)]
        in_flight = [o.since for o in related if o.state in (State.SENDING, State.CHANGING) and not o.withdrawn]
        if len(in_flight) >= (1 if self.core.traits.amends_stops else 2) and self.now < max(in_flight) + _BURST_SECONDS:
            plan.wake(max(in_flight) + _BURST_SECONDS)
            return
        if self.core.traits.amends_stops:
            for order in self._amend(group, related, covered.union(serves)):
                spare.remove(order)
                related.remove(order)
        in_the_way = related + [order for order in spare if not order.serves]
        if self.no_overlap and in_the_way and group.missing:
            plan.opens_gap = True
            for order in in_the_way:
                plan.cancel(order, self.now)
        elif group.is_move and group.missing and not self._has_slots_to_move(group):
            plan.slots.wants_move = True
            self._watch(group, "stop")
        else:
            self._place(group, "stop")
            self.stop_count += len(group.missing)

    def _has_slots_to_move(self, group: _Group) -> bool:
        reserved = self.plan.slots.stops  # so far, those of the entries
        return reserved + self.stop_count + len(group.missing) <= self.conditions.slots.moves

    def _amend(self, group: _Group, related: list[Order], free: set[str]) -> list[Order]:
        """Give the missing pieces to resting stops, largest first, where that takes cover from no lot but `free`."""
        amended = []
        completes_group = len(group.missing) == 1 and all(order.state is State.OPEN for order in group.orders)
        for order in sorted(related, key=lambda order: -order.outstanding):
            if not group.missing or not order.amendable or order.withdrawn or not order.may_change(self.now):
                continue
            relied_on = any(i in self.held or (i in self.guarded and i not in free) for i in order.serves)
            opens_gap = relied_on or (group.missing[0] < order.outstanding and not completes_group)
            if (self.no_overlap or not opens_gap) and self._give_up(order, order.outstanding - group.missing[0]):
                self.plan.requests.append(Amend(order, group.missing.pop(0), group.price, group.serves, group.is_move))
                self.plan.opens_gap |= opens_gap
                amended.append(order)
        group.orders += amended
        self.outdated += amended
        return amended

    def _place(self, group: _Group, role: _Protective) -> None:
        for piece in group.missing:
            self.plan.requests.append(
                Place(role, role, group.side, piece, group.price, group.serves, is_move=group.is_move)
            )

    def _watch(self, group: _Group, role: _Protective) -> None:
        """Stand in for an order that cannot rest."""
        self.plan.watched += [(lot, role) for lot in group.lots]
        price, level = self.core.price, float(group.price)
        if price is not None and (price == level or stop_is_crossed(group.side, level, price) == (role == "stop")):
            self.plan.hit += [(lot, role) for lot in group.lots if not lot.ending]

    def _count_surplus(self, needy: list[str]) -> None:
        sure = (order for order in self.orders if order.role == "stop" and _surely_rests(order))
        needed = (self.lots[i].quantity if i in self.held else self.guarded.get(i, ZERO) for i in needy)
        self.surplus = sum((order.outstanding for order in sure), ZERO) - sum(needed, ZERO)

    def _give_up(self, stop: Order, quantity: Decimal) -> bool:
        """Whichever lots a stop is thought to serve, it shrinks or goes only if the total still covers them all."""
        if quantity <= 0 or stop.withdrawn or stop.state is not State.OPEN:
            return True
        quantity = quantity if _surely_rests(stop) else ZERO  # it was not counted
        if quantity > self.surplus and not self.no_overlap:
            return False
        self.surplus -= quantity
        self.plan.opens_gap |= self.surplus < 0
        return True

    def _may_drop_stop(self, order: Order, covered: set[str]) -> bool:
        if order.adopted and not order.serves:
            ledger = self.core.ledger
            # A fill that left a foreign lot behind has not ended a position: its entry's fills are still to be found.
            if not any(lot.quantity for lot in ledger.lots.values()) and ledger.last_fill_time >= order.reported_at:
                return not self.conditions.keep_leftovers
            if self.now < order.since + ADOPTED_STOP_GRACE:
                self.plan.wake(order.since + ADOPTED_STOP_GRACE)
                return False
            return not self.conditions.keep_leftovers and covered.issuperset(self.lots)
        served = [i for i in order.serves if i in self.lots]
        if not served:
            return not self.conditions.keep_leftovers
        return all(i in covered or (i not in self.guarded and i not in self.held) for i in served)

    def _note_outdated(self, spare: list[Order]) -> None:
        self.outdated += spare
        if spare and any(
            self.lots.keys().isdisjoint(order.serves) and not (order.adopted and self.lots) for order in spare
        ):
            self.plan.wait("an exit of an earlier position is still on the exchange")


def _surely_rests(order: Order) -> bool:
    return order.state is State.OPEN and not order.withdrawn and not order.suspect


def _about_to_fill(order: Order) -> bool:
    return order.unbooked or (order.working and order.request.kind == "market")
