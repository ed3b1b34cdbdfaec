"""Rules that can be taken out of the real process, to show that the kill soak notices."""

import asyncio
from collections.abc import Callable
from copy import copy
from typing import NamedTuple

from livebot.live import symbols
from livebot.live.core.ledger import Ledger
from livebot.live.core.orders import NEXT, OrderState
from livebot.live.planning.entry_ladder import EntryPlanner
from livebot.live.planning.protective_orders import ProtectivePlanner
from livebot.live.snapshot.writer import SnapshotWriter


class Rule(NamedTuple):
    remove: Callable[[], None]
    caught_by: tuple[str, ...]


def _never_wait_for_the_disk():
    SnapshotWriter.flush = lambda *_: asyncio.ensure_future(asyncio.sleep(0, True))


def _on_restart(spoil):
    def remove():
        resume = symbols.resume
        symbols.resume = lambda ledger, now: (resume(ledger, now), spoil(ledger))

    return remove


def _write_off_orders_in_flight(ledger):
    NEXT[OrderState.ABSENT] = {}  # or the first reading of the venue would mend it
    for order in ledger.orders.values():
        if order.role == "entry" and order.state is OrderState.IN_DOUBT:
            order.state = OrderState.ABSENT


def _repeat_missed_fills():
    tell = Ledger.queue_callback
    Ledger.queue_callback = lambda ledger, callback: [
        tell(ledger, copy(callback)) for _ in range(1 + callback.found_late)
    ]


def _drop_stops(when):
    def remove():
        ProtectivePlanner._may_drop_stop = lambda planner, order, covered: when
        ProtectivePlanner._give_up = lambda planner, stop, quantity: True

    return remove


def _send_entries_before_their_stops():
    send = EntryPlanner.send
    EntryPlanner.send = lambda planner, covered, on_its_way: send(planner, set(planner.cover.stops), on_its_way)


RULES = {
    "stop-before-entry": Rule(_send_entries_before_their_stops, ("ahead",)),
    "save-before-sending": Rule(_never_wait_for_the_disk, ("disk",)),
    "never-resend": Rule(_on_restart(_write_off_orders_in_flight), ("exposure",)),
    "tell-each-fill-once": Rule(_repeat_missed_fills, ("heard",)),
    "new-stop-first": Rule(_drop_stops(True), ("stop", "ahead")),
    "cancel-old-stops": Rule(_drop_stops(False), ("exit", "covered")),
    "keep-unjournaled": Rule(_on_restart(lambda ledger: ledger.unjournaled.clear()), ("journal",)),
}
