"""Rules that can be taken out of the real process, to show that the kill soak notices."""

import asyncio
from collections.abc import Callable
from copy import copy
from typing import NamedTuple

from livebot.live import trader
from livebot.live.ledger import Ledger
from livebot.live.orders import NEXT, State
from livebot.live.plan_exits import ExitPlanner
from livebot.live.saver import Saver


class Rule(NamedTuple):
    remove: Callable[[], None]
    caught_by: tuple[str, ...]


def _never_wait_for_the_disk():
    Saver.flush = lambda *_: asyncio.ensure_future(asyncio.sleep(0, True))


def _on_restart(spoil):
    def remove():
        resume = trader.resume
        trader.resume = lambda ledger, now: (resume(ledger, now), spoil(ledger))

    return remove


def _write_off_orders_in_flight(ledger):
    NEXT[State.ABSENT] = {}  # or the first reading of the venue would mend it
    for order in ledger.orders.values():
        if order.role == "entry" and order.state is State.IN_DOUBT:
            order.state = State.ABSENT


def _repeat_missed_fills():
    tell = Ledger.tell
    Ledger.tell = lambda ledger, notice: [tell(ledger, copy(notice)) for _ in range(1 + notice.found_late)]


def _drop_stops(when):
    def remove():
        ExitPlanner._may_drop_stop = lambda planner, order, covered: when
        ExitPlanner._give_up = lambda planner, stop, quantity: True

    return remove


RULES = {
    "save-before-sending": Rule(_never_wait_for_the_disk, ("disk",)),
    "never-resend": Rule(_on_restart(_write_off_orders_in_flight), ("exposure",)),
    "tell-each-fill-once": Rule(_repeat_missed_fills, ("heard",)),
    "new-stop-first": Rule(_drop_stops(True), ("stop",)),
    "cancel-old-stops": Rule(_drop_stops(False), ("exit", "covered")),
    "keep-unjournaled": Rule(_on_restart(lambda ledger: ledger.unjournaled.clear()), ("journal",)),
}
