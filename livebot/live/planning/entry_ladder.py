"""Plans the entry ladder, in three steps with the protective orders between the last two.

`cancels` withdraws what is no longer wanted. `choose` picks the entries that are due, and says in `cover` what their
stops must allow for. `send` sends each of them whose stop rests.
"""

from collections import defaultdict
from decimal import Decimal
from math import inf

from livebot.book.book import stop_is_crossed
from livebot.live.core import admission
from livebot.live.core.coverage import bare_entries, bare_positions
from livebot.live.core.ledger import DesiredEntry
from livebot.live.core.orders import Order
from livebot.live.core.state import RunnerState
from livebot.live.planning.plan import EntryCover, Place, Plan, PlanInputs, StopAhead
from livebot.live.planning.stop_first import StopFirst
from ports.rules import ZERO

_MOST_CUTS = 3


class EntryPlanner:
    def __init__(self, state: RunnerState, inputs: PlanInputs, plan: Plan) -> None:
        self.state, self.inputs, self.plan = state, inputs, plan
        self.rule = StopFirst(state)
        self.cover = plan.cover
        self.orders: dict[str, list[Order]] = {}
        self.has_stop: set[str] = set()  # the entries for which a stop rests or is on its way
        for order in state.ledger.orders.values():
            if order.role == "entry" and (order.working or order.unbooked):
                self.orders.setdefault(order.serves[0], []).append(order)
            elif order.role == "stop" and order.working and not order.withdrawn:
                self.has_stop.update(order.serves)
        self.unplaced: list[tuple[DesiredEntry, Decimal]] = []
        self.due: list[tuple[DesiredEntry, Decimal, bool]] = []  # with whether it is to trade at once
        self.slots = _SlotCount(state)

    def cancels(self) -> None:
        for position_id, desired in self.state.ledger.desired_entries.items():
            orders = self.orders.get(position_id, [])
            room = desired.left if desired.wanted and not self.inputs.withdraw_entries else ZERO
            stays = True
            for order in orders:
                fits = order.outstanding <= room and desired.is_served_by(order.request) and not order.withdrawn
                if fits and (order.trades_at_once or not self.rule.why_held(desired)):
                    room -= order.outstanding
                else:
                    self._withdraw(order)
                    stays = False
            if orders:
                self._cover_sent(desired, orders, stays=stays)
            if desired.wanted and not self.inputs.withdraw_entries and (room or not orders) and stays:
                self._note_shortfall(desired, room, sent=bool(orders))

    def _withdraw(self, order: Order) -> None:
        self.plan.wait("an entry is being cancelled")  # any other waits for its final filled amount
        self.plan.recalled.add(order)
        if not order.trading or order.request.kind == "limit":
            self.plan.cancel(order, self.state.now)

    def _cover_sent(self, desired: DesiredEntry, orders: list[Order], *, stays: bool) -> None:
        """An entry that is being cancelled can still fill, so its stop stays as it is until it is gone."""
        position_id, quantity = desired.position_id, sum((order.outstanding for order in orders), ZERO)
        at_once = all(order.trades_at_once for order in orders)
        if not stays:
            level = None if desired.uncoverable or self.state.why_no_stop_ahead else desired.cover
        else:
            level = self.rule.levels.get(position_id)
            level = None if level and self.rule.obstacle(desired, at_once=at_once) else level
        if level:
            self.cover.stops[position_id] = StopAhead(desired.side, level, quantity)
        if level or (desired.cover and not (stays and self.state.gate.limits.allow_bare_entries)):
            self.cover.may_fill[position_id] = quantity
            self.cover.rungs_rest |= not at_once
        self.slots.add(desired, quantity, self.cover, sum(order.request.conditional for order in orders))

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
        elif desired.entry.post_only and (why := self.rule.why_held(desired)):
            reason = f"it is post-only, so it cannot wait in the bot, and its stop cannot rest first: {why}"
        else:
            self.unplaced.append((desired, quantity))
            return
        if not sent:
            self.plan.dropped.append((desired, reason))

    def choose(self) -> None:
        state, plan, price = self.state, self.plan, self.state.price
        if not self.unplaced:
            return
        self._note_waits()
        if not plan.entries_wait and self._drop_one_refused():
            return
        resting = sum(orders[0].request.kind == "limit" for orders in self.orders.values())
        most_resting = min(self.inputs.resting_rungs or inf, self._room_for_rungs())
        self.unplaced.sort(key=lambda item: 0.0 if item[0].at_market else abs(item[0].entry.price - (price or 0.0)))
        for desired, quantity in self.unplaced:
            stale, held = state.market_time > desired.fresh_until, self.rule.why_held(desired)
            reached = (stale or held) and price is not None and _is_reached(desired, price)
            is_rung = desired.entry.type == "limit" and desired.position_id not in self.orders and not held
            if held:
                plan.held[desired.position_id] = held
                plan.watch_price(
                    float(desired.price), below=(desired.side == "long") == (desired.entry.type == "limit")
                )
            if stale and desired.at_market:
                plan.dropped.append((desired, f"it could not be sent in time: {plan.entries_wait or 'it is stale'}"))
            elif held and reached and not stale and desired.entry.type == "stop":
                plan.triggered.append(desired)
            elif plan.entries_wait:
                plan.unsent.append(desired)
                is_brief = not (stale or held or self.inputs.entries_wait or state.ledger.has_foreign)
                if is_brief and desired.position_id in self.has_stop:
                    self._ask_for_stop(desired, quantity, at_once=desired.at_market)  # so it costs no requests
            elif stale and reached:
                plan.dropped.append((desired, f"the price ({price:g}) passed it before it could be sent"))
            elif held and not reached:
                plan.unsent.append(desired)
            elif not (is_rung and resting >= most_resting) and self._take_slots(desired, quantity, held=bool(held)):
                self.due.append((desired, quantity, desired.at_market or bool(held)))
                resting += is_rung
            else:
                plan.unsent.append(desired)
                plan.queued += [] if desired.at_market else [desired]

    def _note_waits(self) -> None:
        state, plan, retry = self.state, self.plan, self.state.backoff["entry"]
        bare = bare_positions(state.ledger) if state.ledger.positions else ()
        for position in state.ledger.positions.values():
            if position.closing:
                plan.wait("a close was asked first")
            elif position.id in bare and state.stop_of(position):
                plan.wait("a position is waiting for its stop")
        if state.now < retry.until:
            plan.wait("the venue did not take the last entry")
            plan.wake(retry.until)
        if state.price is None:
            plan.wait("no fresh price is known")
        if not state.fills_searched and any(desired.replayed for desired, _ in self.unplaced):
            plan.wait("the fills since the last run are being read")

    def _room_for_rungs(self) -> float:
        """A venue may count exits among a symbol's open orders, so room is left for them and for one more."""
        if (most := self.state.rules.max_open_orders) is None:
            return inf
        return most - 1 - sum(order.role != "entry" and order.working for order in self.state.ledger.orders.values())

    def _drop_one_refused(self) -> bool:
        """Judge again what has waited. The newest goes first, and that may leave room for the others."""
        waited = [desired for desired, _ in reversed(self.unplaced) if desired.waited]
        if waited and (refused := admission.first_refused(self.state, waited, self.state.price)):
            self.plan.dropped.append(refused)
        return bool(self.plan.dropped)

    def _ask_for_stop(self, desired: DesiredEntry, quantity: Decimal, *, at_once: bool) -> None:
        position_id, level = desired.position_id, self.rule.levels.get(desired.position_id)
        if level and not self.rule.obstacle(desired, at_once=at_once):
            sent = self.cover.may_fill.get(position_id, ZERO)
            self.cover.stops[position_id] = StopAhead(desired.side, level, sent + quantity)
            self.cover.rungs_rest |= not at_once

    def _take_slots(self, desired: DesiredEntry, quantity: Decimal, *, held: bool) -> bool:
        cover, position_id = self.cover, desired.position_id
        stop_before, rungs_before = cover.stops.get(position_id), cover.rungs_rest
        self._ask_for_stop(desired, quantity, at_once=desired.at_market or held)
        is_stop_entry = desired.entry.type == "stop" and not desired.at_market
        own = len(self.state.rules.split(quantity, limit=False)) if is_stop_entry else 0
        if self.slots.add(desired, quantity, cover, own, most=self.inputs.slots.entries):
            return True
        cover.rungs_rest, self.plan.slots.wants_more = rungs_before, True
        cover.stops.pop(position_id, None)
        cover.stops |= {position_id: stop_before} if stop_before else {}
        return False

    def send(self, covered: set[str], on_its_way: set[str]) -> None:
        """`covered` names the entries whose stops rest in full, and `on_its_way` those whose stops soon should."""
        plan, rules, ledger = self.plan, self.state.rules, self.state.ledger
        if self.cover.may_fill and not self.state.gate.limits.allow_bare_entries:
            sending = (order.serves for order in ledger.orders.values() if order.role == "stop" and order.in_flight)
            soon_covered = on_its_way.union(*sending)
            for position_id in sorted(bare_entries(ledger, self.cover.may_fill)):
                for order in (order for order in self.orders[position_id] if not order.trades_at_once):
                    plan.recalled.add(order)  # if it has yet to leave, it waits for the new stop
                    if position_id not in soon_covered:
                        self._withdraw(order)
        for desired, quantity, at_once in self.due:
            position_id = desired.position_id
            if at_once:  # it leaves together with its stop
                may_go = position_id in covered or position_id in on_its_way
            else:
                may_go = position_id in covered and not self.rule.an_exit_is_ahead_of(desired)
            if plan.entries_wait or (position_id in self.cover.stops and not may_go):
                plan.unsent.append(desired)
                continue
            kind = "market" if desired.at_market else desired.entry.type
            post_only, immediate = kind == "limit" and desired.entry.post_only, kind == "limit" and at_once
            price = None if desired.at_market else desired.price
            for piece in rules.split_entry(quantity, desired.price, limit=kind == "limit"):
                plan.requests.append(
                    Place("entry", kind, desired.side, piece, price, (position_id,), post_only, immediate)
                )


class _SlotCount:
    """The conditional orders that positions and entries need: one for each level, and more where a cap splits it."""

    def __init__(self, state: RunnerState) -> None:
        self._state = state
        self._quantities: dict[Decimal | str, Decimal] = defaultdict(Decimal)
        for position in state.ledger.own_positions():
            if position.quantity and (level := state.stop_of(position)):
                self._quantities[state.trigger_for(level.price)] += position.quantity
        self._total = sum(map(self._pieces, self._quantities.values()))
        self.reserved = 0  # those that the stops planned so far do not use

    def add(self, desired: DesiredEntry, quantity: Decimal, cover: EntryCover, own: int, most: float = inf) -> bool:
        """Count an entry and its `own` conditional orders, unless the total would pass `most`."""
        state, ahead = self._state, cover.stops.get(desired.position_id)
        position = state.ledger.positions.get(desired.position_id)
        asked = state.stop_of(position) if position else None
        asked = asked or (desired.entry.stop if state.gate.limits.emergency_stop_pct is None else None)
        level = ahead.level if ahead else asked
        key = state.trigger_for(level.price) if level else desired.position_id  # it may get a level of its own
        before = self._quantities.get(key, ZERO)
        further = self._pieces(before + quantity) - self._pieces(before)
        if further + own and self._total + further + own > most:
            return False
        self._quantities[key] = before + quantity
        self._total += further + own
        self.reserved += own + (0 if ahead else further)
        return True

    def _pieces(self, quantity: Decimal) -> int:
        return len(self._state.rules.split(quantity, limit=False)) if quantity else 0


def _is_reached(desired: DesiredEntry, price: float) -> bool:
    """Whether it would trade at once."""
    beyond = stop_is_crossed(desired.side, float(desired.price), price)
    return beyond if desired.entry.type == "limit" else not beyond or price == float(desired.price)
