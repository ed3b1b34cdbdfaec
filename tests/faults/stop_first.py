"""The check that stops cover the position and every resting entry that has a level, whether or not the bot is alive.

It runs on the venue's own events. Cover can fall short only when an entry is accepted or a stop is lost, so those are
the steps at which it is counted.
"""

from collections import Counter, defaultdict
from decimal import Decimal

ZERO = Decimal(0)


class StopFirstCheck:
    def __init__(self, sim, fail):
        self._sim, self._fail = sim, fail
        self._entries = defaultdict(dict)  # by side: the resting ones that must be covered, with their requests
        self._held = Counter()  # by side: what such entries have filled, less every reduction since
        self._sizes = {}  # of each open stop
        self._steps = {}  # at which each stop was sent
        self._cut = set()  # the stops that the venue took for less than was sent
        self._lost = defaultdict(Counter)  # by side and stop: what the venue or a person took away, which is excused
        self._closer = {}  # by side: the order that is reducing the position at this moment, and its request

    def on_entry_accepted(self, side, order, sent, leaving):
        if not sent.has_level or not sent.rests:
            return
        if not self._open_entries(side) and not self._held[side]:
            self._lost[side] = Counter({stop: n for stop, n in self._lost[side].items() if self._relies_on(sent, stop)})
        self._entries[side][order.client_id] = order, sent
        self._count(side, f"{order.client_id} was accepted", leaving)

    def on_entry_filled(self, side, order, quantity, sent):
        """An entry that traded at once counts if its stop got there first, and whole."""
        stop_rests = sent.stops and sent.stops <= {stop.client_id for stop in self._stops(side)} - self._cut
        needed = self._held[side] + quantity + sum(entry.remaining for entry, _ in self._open_entries(side))
        is_covered = stop_rests and sum(stop.remaining for stop in self._stops(side)) >= needed
        if order.client_id in self._entries[side] or (sent.has_level and is_covered):
            self._held[side] += quantity

    def on_reduced(self, side, order, quantity, sent):
        own = min(self._held[side], quantity)
        self._held[side] -= own
        self._closer[side] = order, sent
        if order.role == "stop" and sent:  # that much of it has done its job
            self._lost[side][order.client_id] -= own

    def on_stop_rests(self, side, order, sent):
        if sent and order.quantity < sent.quantity:
            self._cut.add(order.client_id)
        self._sizes[order.client_id], self._steps[order.client_id] = order.quantity, sent.step if sent else 0

    def on_stop_changed_by_bot(self, side, order, leaving):
        self._sizes[order.client_id] = order.quantity
        self._count(side, f"{order.client_id} was cancelled or amended", leaving)

    def on_amendment_cut(self, side, order, by):
        """The venue gave the stop less than the bot asked for."""
        self._lost[side][order.client_id] += max(by, ZERO)

    def on_stop_lost(self, side, order, *, with_position):
        """It has fired, or the venue or a person has cut or ended it."""
        left = order.remaining if order.status == "open" and order.waiting else ZERO
        self._lost[side][order.client_id] += self._sizes.get(order.client_id, ZERO) - left
        self._sizes[order.client_id] = left
        closer, closer_sent = self._closer.get(side, (None, None))
        if not with_position or not closer_sent or closer is order or not closer_sent.rests:
            return
        for entry, sent in self._open_entries(side):
            # A stop that was raised later is not held back for a rung, which is cancelled beside it.
            if order.client_id in sent.stops and (closer.role != "stop" or closer_sent.step < sent.step):
                self._fail(f"narrow: {closer.client_id} cost {entry.client_id} its stop, and both were resting")

    def _relies_on(self, entry, stop):
        """It left behind that stop, or the stop took another's place while the entry was on its way."""
        return stop in entry.trusted or self._steps.get(stop, 0) > entry.step

    def _open_entries(self, side):
        return [(order, sent) for order, sent in self._entries[side].values() if order.status == "open"]

    def _stops(self, side):
        stops = (stop for stop in self._sim.stops(side[0]) if stop.origin == "client" and stop.waiting)
        return [stop for stop in stops if (stop.side == "sell") == (side[1] == "long")]

    def _count(self, side, step, leaving):
        resting = sum(order.remaining for order, _ in self._open_entries(side))
        held = max(self._held[side] - leaving, ZERO)
        cover = sum(stop.remaining for stop in self._stops(side))
        if cover + sum(max(lost, ZERO) for lost in self._lost[side].values()) < held + resting:
            self._fail(f"ahead: {step}, and stops cover {cover} of {held} held and {resting} resting on {side}")
