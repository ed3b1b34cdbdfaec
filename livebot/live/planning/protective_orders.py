"""Plans the protective orders (stops and take-profits) and the market closes.

There is one logical order for each distinct level, sized for what is held there and, if it is a stop, for what entries
may still fill (see `stop_first`). Take a runner that holds position A, 3 coins, and position B, 2 coins.
Both have their stop at 95, so one stop for 5 rests at 95. The strategy now raises A's stop to 97:

1. `_match` groups the positions by level: 3 at 97, and 2 at 95. The resting order fits neither group, so each group
   has a `missing` piece, and the order is `spare`.
2. `_cover` places both pieces. For a moment, three stops rest.
3. Once the venue has confirmed both, the next pass finds A and B `covered`, and cancels the spare stop.

So a position is never without a stop, and if a new one is refused the old one stays. Where the venue can amend a stop,
step 2 amends the old one as soon as no other position relies on it. A quantity over the venue's cap for one order is
split into several pieces, each of which is matched and placed by itself.
"""

from decimal import Decimal
from typing import Literal

from msgspec import Struct, field

from livebot.book.book import stop_is_crossed
from livebot.live.core.coverage import bare_entries, bare_positions
from livebot.live.core.ledger import LivePosition
from livebot.live.core.orders import Order, OrderState
from livebot.live.core.state import ADOPTED_STOP_GRACE, RunnerState
from livebot.live.planning.plan import Amend, Place, Plan, PlanInputs
from ports.execution import Side
from ports.rules import ZERO, exact

_Protective = Literal["stop", "take_profit"]

# A burst of fills waits this long for the stops in flight, rather than adding one for each fill.
_BURST_SECONDS = 0.25


class _LevelGroup(Struct):
    """The positions that share a level, and the orders that guard them."""

    side: Side
    price: Decimal
    quantity: Decimal = ZERO
    ahead: Decimal = ZERO  # the part of that which has yet to fill
    positions: list[LivePosition] = field(default_factory=list)
    serves: tuple[str, ...] = ()  # their ids, and those of the entries
    orders: list[Order] = field(default_factory=list)
    missing: list[Decimal] = field(default_factory=list)
    is_move: bool = False  # all its positions have a stop already, at another level or of another size

    @property
    def confirmed(self) -> bool:
        return not self.missing and all(order.state is OrderState.OPEN for order in self.orders)


class ProtectivePlanner:
    def __init__(self, state: RunnerState, inputs: PlanInputs, plan: Plan) -> None:
        self.state, self.inputs, self.plan, self.now = state, inputs, plan, state.now
        self.orders = [order for order in state.ledger.orders.values() if order.role != "entry"]
        self.positions = {held.id: held for held in state.ledger.own_positions() if held.quantity}
        self.partial_close = any(held.closing < held.quantity for held in self.positions.values())
        self.outdated: list[Order] = []  # working exits that no longer fit the positions that they serve
        wait = 0.0 if state.stop_room.stops_clash and bare_positions(state.ledger) else state.patience
        self.no_overlap = state.stop_room.old_stop_goes_first(self.now, wait) and inputs.position_agrees
        self.surplus = ZERO  # by how much the stops that are sure to rest exceed the size that needs one
        self.may_fill = plan.cover.may_fill
        self.entries_grouped: set[str] = set()
        self.covered: set[str] = set()  # the positions and entries whose stops rest as they should
        self.on_its_way: set[str] = set()  # those whose stops have been sent, or are being sent now
        self.targets: list[_LevelGroup] = []
        self.stop_count = sum(order.role == "stop" and order.working for order in self.orders)  # with those planned

        # The protective hold: while an exit is trading, the size of its positions is not known, and their orders stay.
        self.held = {i for order in self.orders if order.role != "close" and order.trading for i in order.serves}
        self.guarded: dict[str, Decimal] = {}  # the quantity of each position that is to have exits
        for position in self.positions.values():
            if position.id not in self.held:
                self._size_exits(position)
        self.still = inputs.hold_exits and self._size_is_covered()

    def _size_exits(self, position: LivePosition) -> None:
        retry = self.state.backoff["close"]
        close_is_failing = retry.failures > 1 and self.now < retry.until and not self._closing_now(position)
        close_is_failing |= any(o.role == "close" and o.misses and position.id in o.serves for o in self.orders)
        if not position.closing or (close_is_failing and not position.stop_hit):
            self.guarded[position.id] = position.quantity
        elif not self.partial_close:
            self.held.add(position.id)  # the last positions keep their stops until they are flat
        elif position.quantity > position.closing:
            self.guarded[position.id] = position.quantity - position.closing  # or a racing stop could close a neighbour

    def _closing_now(self, position: LivePosition) -> bool:
        return any(order.role == "close" and position.id in order.serves for order in self.orders)

    def _size_is_covered(self) -> bool:
        resting = sum(o.outstanding for o in self.orders if o.role == "stop" and o.rests and not o.withdrawn)
        ahead = sum(each.quantity for each in self.plan.cover.stops.values())
        return resting >= ahead + sum(held.quantity for held in self.positions.values())

    def stops(self) -> None:
        plan = self.plan
        levels = {i: self.state.stop_of(held) for i, held in self.positions.items()}
        unset = [i for i in self.guarded if levels[i] is None and self.state.ledger.callbacks]  # a callback may set one
        if self.orders:
            self._count_surplus([*unset, *(i for i, level in levels.items() if level)])
        groups, spare = self._match("stop", {i: level.price for i, level in levels.items() if level})
        self.covered = covered = {i for group in groups if group.confirmed for i in group.serves}
        covered -= (self.may_fill.keys() | plan.cover.stops.keys()) - self.entries_grouped
        covered.difference_update(*(group.serves for group in groups if not group.confirmed))
        if unconfirmed := [group for group in groups if not group.confirmed]:
            if not all(self._only_grows_for_entries(group) for group in unconfirmed):
                plan.wants_cover = True
                plan.wait("a position is waiting for its stop")
            self._cover_all([group for group in unconfirmed if group.missing and not self.still], spare, covered)
            sent = (group for group in unconfirmed if not group.missing)
            self.on_its_way.update(*(g.serves for g in sent if all(o.rests or o.in_flight for o in g.orders)))
        plan.has_spare_stops = any(order.serves and not order.misses for order in spare)  # a missed one never came
        for order in spare:
            if self._may_drop_stop(order, covered) and self._give_up(order, order.outstanding):
                plan.cancel(order, self.now)
        self.note_outdated(spare)
        if spare and not self.positions and any(_fires_first(order, groups) for order in spare):
            plan.wait("an outdated stop would close it early")
        wanted = sum(len(group.orders) + len(group.missing) for group in groups)
        plan.slots.stops += wanted + len(unset)
        plan.slots.replaced = max(self.stop_count - wanted - len(unset), 0)

    def _only_grows_for_entries(self, group: _LevelGroup) -> bool:
        stops = (order for order in self.orders if order.role == "stop" and order.rests and not order.withdrawn)
        resting = sum(order.outstanding for order in stops if order.request.price == group.price)
        return bool(group.ahead) and resting >= group.quantity - group.ahead

    def retire_take_profits(self) -> None:
        levels = {i: held.take_profit.price for i, held in self.positions.items() if held.take_profit}
        if not levels and not self.orders:
            return
        self.targets, spare = self._match("take_profit", levels)
        for order in spare:
            served = self.positions.keys() & order.serves
            if order.withdrawn or not served or not (served & self.held or self.still):
                self.plan.cancel(order, self.now)
        self.note_outdated(spare)

    def take_profits(self) -> None:
        """A new take-profit waits until the old one is gone, since the two together could close a neighbour."""
        if not self.targets:
            return
        plan, retry = self.plan, self.state.backoff["take_profit"]
        leaving = [order for order in self.outdated if order.role == "take_profit"]
        room = self.inputs.slots.stops - plan.slots.stops - self.inputs.slots.others_take_profits
        price = self.state.price or 0.0
        for group in sorted(self.targets, key=lambda group: abs(float(group.price) - price)):
            pieces = len(group.orders) + len(group.missing)
            if pieces > room or plan.narrowed:  # stops need the slots, or it could close the position ahead of a rung
                plan.slots.wants_more |= not plan.narrowed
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
        ledger, plan, retry = self.state.ledger, self.plan, self.state.backoff["close"]
        if any(order.role == "close" for order in self.orders):
            plan.wait("a close is in flight")
        closing = [held for held in ledger.positions.values() if held.closing]
        if not closing:
            return
        plan.wait("a close was asked first")
        if self.now < retry.until:
            plan.wake(retry.until)
            return
        # With nothing else to reduce, a second close is harmless, and need not wait out the doubt about the first.
        all_closing = len(closing) == len(ledger.positions) and not self.partial_close
        alone = all_closing and len(self.orders) == len(ledger.orders)
        blocking = [o for o in self.orders if o.trading or (o.role == "close" and not (alone and o.misses))]
        unready = {i for order in blocking for i in order.serves}
        unready |= {o.serves[0] for o in ledger.orders.values() if o.role == "entry" and _about_to_fill(o)}
        if self.partial_close:
            unready |= {i for order in self.outdated for i in order.serves}
        for side in ("long", "short"):
            if positions := [held for held in closing if held.side == side and held.id not in unready]:
                self._close(positions)

    def _close(self, positions: list[LivePosition]) -> None:
        serves, price = (tuple(held.id for held in positions), exact(self.state.price or positions[0].entry_price))
        for piece in self.state.exit_pieces(sum((held.closing for held in positions), ZERO), price):
            self.plan.requests.append(Place("close", "market", positions[0].side, piece, None, serves))

    def _match(self, role: str, levels: dict[str, float]) -> tuple[list[_LevelGroup], list[Order]]:
        """Group the positions by level and pair each group with its orders. Returns the orders left over, too."""
        groups: dict[tuple[Side, Decimal], _LevelGroup] = {}
        for position_id, quantity in self.guarded.items():
            if position_id in levels:
                position = self.positions[position_id]
                key = (position.side, self.state.trigger_for(levels[position_id]))
                group = groups.get(key) or groups.setdefault(key, _LevelGroup(*key))
                group.quantity += quantity
                group.positions.append(position)
                group.serves += (position_id,)
        if role == "stop":
            self._add_entries(groups)
        spare = [order for order in self.orders if order.role == role and order.working and not order.trading]
        for group in groups.values():
            self._fill_from(group, spare)
        return list(groups.values()), spare

    def _add_entries(self, groups: dict[tuple[Side, Decimal], _LevelGroup]) -> None:
        """An entry whose stop is under the protective hold keeps that stop."""
        stops = (order for order in self.orders if order.role == "stop" and not self.held.isdisjoint(order.serves))
        on_hold = self.held.union(*(order.serves for order in stops))
        for position_id, ahead in self.plan.cover.stops.items():
            if position_id not in on_hold:
                key = (ahead.side, self.state.trigger_for(ahead.level.price))
                group = groups.get(key) or groups.setdefault(key, _LevelGroup(*key))
                group.quantity += ahead.quantity
                group.ahead += ahead.quantity
                group.serves += () if position_id in self.guarded and position_id in group.serves else (position_id,)
                self.entries_grouped.add(position_id)

    def _fill_from(self, group: _LevelGroup, spare: list[Order]) -> None:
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
            # A rest under the minimum would be padded, and so could not fit beside the others.
            dust = self.state.exits_need_minimum and 0 < rest - order.outstanding < self.state.least_exit(group.price)
            if (order.cut or (self.no_overlap and order.role == "stop" and not dust)) and order.outstanding <= rest:
                group.orders.append(order)
                rest -= order.outstanding
        for piece in self.state.exit_pieces(rest, group.price) if rest else ():
            found = next((o for o in fitting if o.outstanding == piece and o not in group.orders), None)
            if found:
                group.orders.append(found)
            else:
                group.missing.append(piece)
        for order in group.orders:
            spare.remove(order)
            if order.serves != group.serves and order.state is not OrderState.CHANGING:
                self.plan.reassigned.append((order, group.serves))

    def _cover_all(self, groups: list[_LevelGroup], spare: list[Order], covered: set[str]) -> None:
        """First stops go first. No stop is moved while one of them has yet to be sent."""
        bare = bare_positions(self.state.ledger) | bare_entries(self.state.ledger, self.may_fill)
        # A close waits until its size has left the stops, so that change is as urgent.
        closing = any(held.closing for held in self.positions.values())
        for group in groups:
            group.is_move = not closing and bare.isdisjoint(group.serves)
        first_stop_waits = self.now < self.state.backoff["stop"].until and not all(group.is_move for group in groups)
        for group in sorted(groups, key=lambda group: group.is_move):
            if group.is_move and first_stop_waits:
                self._watch(group, "stop")
            else:
                self._cover(group, spare, covered)

    def _cover(self, group: _LevelGroup, spare: list[Order], covered: set[str]) -> None:
        plan, retry = self.plan, self.state.move_backoff if group.is_move else self.state.backoff["stop"]
        if self.now < retry.until:
            plan.wake(retry.until)
            self._watch(group, "stop")
            return
        serves = group.serves
        related = [order for order in spare if not set(order.serves).isdisjoint(serves)]
        in_flight = [order.since for order in related if order.in_flight and not order.withdrawn]
        most_in_flight = 1 if self.state.traits.amends_stops else 2
        if len(in_flight) >= most_in_flight and self.now < max(in_flight) + _BURST_SECONDS:
            plan.wake(max(in_flight) + _BURST_SECONDS)
            return
        if self.state.traits.amends_stops:
            for order in self._amend(group, related, covered.union(serves)):
                spare.remove(order)
                related.remove(order)
        # A position's first stop goes before one that only waits for entries.
        others = (o for o in spare if o not in related and self.positions.keys().isdisjoint(o.serves))
        in_the_way = related + [order for order in others if not order.serves or not group.is_move]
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
            if all(order.rests or order.in_flight for order in group.orders):
                self.on_its_way.update(group.serves)

    def _has_slots_to_move(self, group: _LevelGroup) -> bool:
        reserved = self.plan.slots.stops  # so far, those of the entries
        return reserved + self.stop_count + len(group.missing) <= self.inputs.slots.moves

    def _amend(self, group: _LevelGroup, related: list[Order], free: set[str]) -> list[Order]:
        """Amend resting stops into the missing pieces, largest first. Only the `free` positions may lose cover."""
        amended = []
        completes_group = len(group.missing) == 1 and all(order.state is OrderState.OPEN for order in group.orders)
        for order in sorted(related, key=lambda order: -order.outstanding):
            if not group.missing or not order.amendable or order.withdrawn or not order.may_change(self.now):
                continue
            relied_on = any(
                i in self.held or ((i in self.guarded or i in self.may_fill) and i not in free) for i in order.serves
            )
            opens_gap = relied_on or (group.missing[0] < order.outstanding and not completes_group)
            if (self.no_overlap or not opens_gap) and self._give_up(order, order.outstanding - group.missing[0]):
                terms = group.missing.pop(0), group.price, group.serves
                self.plan.requests.append(Amend(order, *terms, group.is_move, is_ahead=bool(group.ahead)))
                self.plan.opens_gap |= opens_gap
                amended.append(order)
        group.orders += amended
        self.outdated += amended
        return amended

    def _place(self, group: _LevelGroup, role: _Protective) -> None:
        for piece in group.missing:
            place = Place(role, role, group.side, piece, group.price, group.serves)
            place.is_move, place.is_ahead = group.is_move, bool(group.ahead)
            self.plan.requests.append(place)

    def _watch(self, group: _LevelGroup, role: _Protective) -> None:
        """Stand in for an order that cannot rest."""
        self.plan.watched += [(held, role) for held in group.positions]
        price, level = self.state.price, float(group.price)
        self.plan.watch_price(level, below=(group.side == "long") == (role == "stop"))
        if price is not None and (price == level or stop_is_crossed(group.side, level, price) == (role == "stop")):
            self.plan.hit += [(held, role) for held in group.positions if not held.ending]

    def _count_surplus(self, needy: list[str]) -> None:
        sure = (order for order in self.orders if order.role == "stop" and order.surely_rests)
        needed = (self.positions[i].quantity if i in self.held else self.guarded.get(i, ZERO) for i in needy)
        self.surplus = (
            sum((order.outstanding for order in sure), ZERO) - sum(needed, ZERO) - sum(self.may_fill.values())
        )

    def _give_up(self, stop: Order, quantity: Decimal) -> bool:
        """Whether a stop may shrink by this much: the stops that remain must still add up to all that is held."""
        if quantity <= 0 or stop.withdrawn or stop.state is not OrderState.OPEN:
            return True
        quantity = quantity if stop.surely_rests else ZERO  # it was not counted
        if quantity > self.surplus and not self.no_overlap:
            return False
        self.surplus -= quantity
        self.plan.opens_gap |= self.surplus < 0
        return True

    def _may_drop_stop(self, order: Order, covered: set[str]) -> bool:
        if order.adopted and not order.serves:
            ledger = self.state.ledger
            # Flat, and a fill came after this stop was placed. A foreign remainder means that fills are still missing.
            if not ledger.size and ledger.last_fill_time >= order.reported_at:
                return not self.inputs.keep_leftovers
            if self.now < order.since + ADOPTED_STOP_GRACE:
                self.plan.wake(order.since + ADOPTED_STOP_GRACE)
                return False
            replaced = covered.issuperset([*self.positions, *self.may_fill])
            return not self.inputs.keep_leftovers and (replaced or self.plan.slots.wants_move)  # it needs the slot
        if any(i in self.may_fill and i not in covered for i in order.serves):
            return False
        served = [i for i in order.serves if i in self.positions]
        if not served:
            return not self.inputs.keep_leftovers
        return all(i in covered or (i not in self.guarded and i not in self.held) for i in served)

    def note_outdated(self, spare: list[Order]) -> None:
        self.outdated += spare
        current = self.positions.keys() | self.may_fill.keys() | self.plan.cover.stops.keys() if spare else set()
        if any(current.isdisjoint(order.serves) and not (order.adopted and self.positions) for order in spare):
            self.plan.wait("an exit of an earlier position is still on the exchange")


def _fires_first(stop: Order, groups: list[_LevelGroup]) -> bool:
    """Whether the price would meet this stop before any that is wanted."""
    side, trigger = stop.request.position_side, float(stop.request.price or 0)
    return not any(group.side == side and stop_is_crossed(side, float(group.price), trigger) for group in groups)


def _about_to_fill(order: Order) -> bool:
    return order.unbooked or (order.working and order.trades_at_once)
