"""The checks that run at every step of every order, on what the venue holds.

They are told what the strategy asked and which entry each request was for. All quantities are the venue's own.
"""

import asyncio
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from decimal import Decimal
from math import inf

from livebot.book.commands import OpenPosition, PlaceOrder
from livebot.live.core.client_ids import origin_of
from livebot.live.planning.plan import Place
from livebot.strategy.calls import Reply
from tests.faults.stop_first import StopFirstCheck
from tests.faults.truth import is_round_trip

ZERO = Decimal(0)


class Violation(AssertionError):
    """Its first word names the check."""


@dataclass
class Sent:
    """What the bot knew when it sent a request."""

    runner: str
    step: int
    quantity: Decimal
    decision: tuple | None = None  # of an entry
    price: Decimal = ZERO  # at which an entry was sized
    knew_flat: bool = False
    guards: Decimal = ZERO  # the whole quantity at a stop's level
    known_fills: Counter = field(default_factory=Counter)
    leaving: Decimal = ZERO  # the part of the position that is being closed while the rest stays
    own: Decimal = ZERO  # the size that was the bot's when it planned to change a stop
    trusted: frozenset = frozenset()  # the orders that it believed were working
    rests: bool = True  # it is not meant to trade at once
    has_level: bool = False  # of an entry
    stops: frozenset = frozenset()  # those that it had sent for this entry
    stops_ahead: frozenset = frozenset()  # the same, for any entry that was still to fill


@dataclass
class Life:
    """One side of one symbol, from flat to flat."""

    began: int
    opener: Sent | None


def _stops_ahead(ledger):
    """One that is being cancelled counts only if it cannot fire before those that stay, and so changes nothing."""
    stops = [o for o in ledger.orders.values() if o.role == "stop" and ledger.desired_entries.keys() & o.serves]
    tightness = {o: o.request.price if o.request.position_side == "long" else -o.request.price for o in stops}
    tightest = max((tightness[stop] for stop in stops if not stop.withdrawn), default=-inf)
    return frozenset(stop.request.client_id for stop in stops if tightness[stop] <= tightest)


class Safety:
    def __init__(self, sim, cap, gap_was_told, *, emergency_stop=False, bare_entries=False):
        self.violations = []
        self.is_tampered = False  # somebody else has added to a position
        self._sim, self._cap, self._gap_was_told = sim, cap, gap_was_told
        self._step = 0
        self._asked = {}  # USD, by runner and tag
        self._sent, self._amended, self._withdrawn = {}, {}, {}  # by client id
        self._orders = defaultdict(list)  # by decision
        self._stops, self._reductions = defaultdict(list), defaultdict(Counter)
        self._planned, self._leaving, self._own = {}, {}, {}
        self._lives, self._flat_at = {}, defaultdict(int)
        self._rested = {}  # how each stop last rested: its life, quantity and request
        self._shrunk = {}  # the size that each stop had before the venue cut it
        self._emergency_stop, self._bare_entries = emergency_stop, bare_entries
        self._stop_first = StopFirstCheck(sim, lambda message: self.fail(message))
        self._reducing = set()  # the sides on which the venue is dealing with a reduction at this moment
        sim.observe(self._on_event)

    def fail(self, message):
        self.violations.append(message)

    # What the bot's side reports

    def note_reply(self, call, reply):
        for command in reply.commands if isinstance(reply, Reply) else ():
            if isinstance(command, OpenPosition | PlaceOrder):
                amount = command.size_usd if isinstance(command, OpenPosition) else command.amount_usd
                key = (call.runner, command.tag)
                self._asked[key] = max(amount, self._asked.get(key, 0))  # a call may be made again after a crash

    def note_plan(self, ledger, requests):
        """A request leaves a few turns of the event loop after it was planned, and the book may move meanwhile."""
        positions = list(ledger.own_positions())
        leaving = (
            sum(held.closing for held in positions) if any(held.closing < held.quantity for held in positions) else ZERO
        )
        self._leaving[ledger.name] = leaving
        self._own[ledger.name] = own = sum(held.quantity for held in positions)
        for request in requests:
            if not isinstance(request, Place):
                self._planned[request.order.request.client_id] = (leaving, own, frozenset(ledger.orders))

    def note_request(self, action, request, ledger):
        self._step += 1
        order = ledger.orders.get(request.client_id)
        if order is None:
            return
        positions = [held for held in ledger.own_positions() if held.quantity]
        sent = Sent(ledger.name, self._step, request.quantity, knew_flat=not positions)
        sent.rests = not order.trades_at_once
        if order.role == "entry":
            desired = ledger.desired_entries[order.serves[0]]
            sent.decision, sent.price = (ledger.name, desired.entry.tag), request.price or desired.price
            sent.has_level = bool(desired.entry.stop or desired.cover or self._emergency_stop)
            sent.has_level &= not self._bare_entries
            stops = [each for each in ledger.orders.values() if each.role == "stop" and not each.withdrawn]
            sent.trusted = frozenset(ledger.orders)
            sent.stops = frozenset(s.request.client_id for s in stops if order.serves[0] in s.serves)
            sent.stops_ahead = _stops_ahead(ledger)
        elif order.role == "stop":
            sent.guards = sum(held.quantity for held in positions if held.id in order.serves)
            sent.known_fills = Counter((fill.time, Decimal(fill.quantity)) for fill in ledger.seen.values())
            sent.leaving, sent.own, sent.trusted = self._planned.get(request.client_id, (ZERO, ZERO, frozenset()))
        {"place": self._sent, "amend": self._amended, "cancel": self._withdrawn}[action][request.client_id] = sent

    # What the venue does

    def _on_event(self, event):
        self._step += 1
        order = event.order
        sent = self._sent.get(order.client_id)
        if event.kind == "filled" and event.fill.closed:
            self._reducing.add(reduced := (order.symbol, "long" if order.side == "sell" else "short"))
            asyncio.get_running_loop().call_soon(self._reducing.discard, reduced)
        if event.kind == "filled" and not is_round_trip(order):
            self._on_fill(order, event.fill, sent)
        elif event.kind == "filled":  # if the venue now cuts a stop, no exit of the bot's has caused it
            self._stop_first.on_reduced(self._side_of(order), order, ZERO, None)
        if sent is None:
            return
        side = self._side_of(order)
        if order.role == "entry" and event.kind == "accepted":
            self._check_exposure(order, sent)
            self._stop_first.on_entry_accepted(side, order, sent, self._leaving[sent.runner])
        elif order.role == "stop":
            self._on_stop_event(event.kind, order, side, sent)

    def _on_stop_event(self, kind, order, side, sent):
        with_position = side in self._reducing
        if kind == "accepted":
            self._stops[side].append(order)
            self._stop_first.on_stop_rests(side, order, sent)
        elif (kind == "amended" and not with_position) or (
            kind == "ended" and order.ended_by == "client" and not order.triggered
        ):
            sent = (self._amended if kind == "amended" else self._withdrawn)[order.client_id]
            self._check_cover(order, sent)
            if kind == "amended":
                self._stop_first.on_amendment_cut(side, order, sent.quantity - order.quantity)
            if not (self._gap_is_forced(order) and self._gap_was_told()):
                self._stop_first.on_stop_changed_by_bot(side, order, max(sent.leaving, self._leaving[sent.runner]))
        elif kind in ("amended", "triggered", "ended"):
            self._shrunk[order.client_id] = self._rested.get(order.client_id, (None, ZERO))[1]
            self._stop_first.on_stop_lost(side, order, with_position=with_position and kind != "triggered")
            return
        if kind in ("accepted", "amended"):
            self._shrunk.pop(order.client_id, None)
            self._rested[order.client_id] = (self._lives.get(side), order.quantity, sent)

    @staticmethod
    def _side_of(order):
        return order.symbol, "long" if (order.side == "buy") != order.reducing else "short"

    def _held(self, side):
        return abs(self._sim.position(*side))

    def _on_fill(self, order, fill, sent):
        origin = origin_of(order.client_id)
        is_exit = origin is not None and origin.role != "entry"
        if is_exit and fill.closed != fill.quantity:
            self.fail(f"exit: {order.client_id} opened a position")
        reduced, opened = (
            (order.symbol, side) for side in (("short", "long"), ("long", "short"))[order.side == "sell"]
        )
        if fill.closed:
            self._stop_first.on_reduced(reduced, order, fill.closed, sent)
        if sent and order.role == "entry":
            self._stop_first.on_entry_filled(opened, order, fill.quantity - fill.closed, sent)
        if fill.closed and (life := self._lives.get(reduced)):
            self._reductions[reduced][fill.time, fill.quantity] += 1
            opener = life.opener
            is_leftover = is_exit and opener and order.client_id not in opener.stops_ahead
            if is_leftover and opener.knew_flat and sent.step < opener.step and life.began < opener.step:
                # The bot opened this position knowing that the last was over, yet an exit sent before that closed it.
                self.fail(f"exit: {order.client_id} closed a later position")
            if not self._held(reduced):
                del self._lives[reduced]
                self._flat_at[reduced] = self._step
        if fill.closed < fill.quantity and opened not in self._lives:
            self._lives[opened] = Life(self._flat_at[opened], sent)

    def _check_exposure(self, order, sent):
        same = self._orders[sent.decision]
        same.append((order, sent.price))
        usd = sum((each.quantity if each.status == "open" else each.filled) * price for each, price in same)
        if usd > self._asked[sent.decision] * 1.0001:
            self.fail(f"exposure: {usd:.2f} USD for {sent.decision}, which asked {self._asked[sent.decision]:.2f}")
        side = self._side_of(order)
        entries = [o for o in self._sim.open_orders(order.symbol, "entry") if self._side_of(o) == side]
        # The limit counts each position at its own entry price, and this at today's.
        today = min(sent.price, self._sim.price(order.symbol))
        resting = sum(o.remaining * (o.price or o.trigger or today) for o in entries if o.origin == "client")
        total = self._held(side) * today + resting
        if total > self._cap * 1.12 and not self.is_tampered:
            self.fail(f"exposure: {total:.2f} USD on {side}, over the limit of {self._cap}")

    def _gap_is_forced(self, order):
        """Some venue may not let a second stop rest beside the first. The bot has to say so."""
        excess = self._sim.engine.rules.excess_stops
        return excess == "trimmed" or (excess == "refused_in_hedge_mode" and order.leg != "net")

    def _check_cover(self, order, change):
        """The bot has cancelled or amended a stop. What that stop guarded must be guarded still."""
        side = self._side_of(order)
        life, quantity, rested = self._rested.get(order.client_id, (None, ZERO, None))
        if life is None or life is not self._lives.get(side) or (self._gap_is_forced(order) and self._gap_was_told()):
            return
        gone = sum(size for _, size in (self._reductions[side] - rested.known_fills).elements())
        others = [stop for stop in self._stops[side] if stop is not order]
        cover = sum(self._shrunk.get(stop.client_id, stop.remaining) for stop in others if stop.status == "open")
        # One that the venue has ended is no fault of a bot that has not heard of it yet.
        cover += sum(
            stop.remaining
            for stop in others
            if stop.status != "open" and stop.ended_by != "client" and stop.client_id in change.trusted
        )
        owed = min(
            rested.guards - gone - max(change.leaving, self._leaving[change.runner]), cover + quantity, self._held(side)
        )
        if self.is_tampered:  # the venue does not say whose part of a shared position a trade has closed
            owed = min(owed, change.own, self._own[change.runner] - self._leaving[change.runner])
        if cover + (change.quantity if order.status == "open" else ZERO) < owed:
            self.fail(f"stop: {order.client_id} went while {owed} of {side} relied on it, leaving {cover}")


class WatchedPort:
    """Tells the checks of each request as it leaves."""

    runners = None  # of the run that this port serves

    def __init__(self, port, safety):
        self._port, self._safety = port, safety
        self.now, self.rules, self.traits = port.now, port.rules, port.traits

    def __getattr__(self, name):
        return getattr(self._port, name)

    def _send(self, action, request, **options):
        [runner] = self.runners.select(request.symbol, origin_of(request.client_id).direction)
        self._safety.note_request(action, request, runner._ledger)
        return getattr(self._port, action)(request, **options)

    def place(self, request, **options):
        return self._send("place", request, **options)

    def amend(self, request, **options):
        return self._send("amend", request, **options)

    def cancel(self, request):
        return self._send("cancel", request)
