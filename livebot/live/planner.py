"""The diff between what is wanted and what is on the exchange. It changes nothing: values in, a plan out."""

from livebot.live.core import Core
from livebot.live.orders import State
from livebot.live.plan import Conditions, Plan
from livebot.live.plan_entries import EntryPlanner
from livebot.live.plan_exits import ExitPlanner
from livebot.strategy.calls import OrderFilled


def plan_for(core: Core, conditions: Conditions) -> Plan:
    ledger = core.ledger
    plan = Plan(entries_wait=conditions.entries_wait or _unsettled(core))
    entries = exits = None
    if ledger.wishes:
        entries = EntryPlanner(core, conditions, plan)
        entries.cancels()
    if ledger.lots or any(order.role != "entry" for order in ledger.orders.values()):
        exits = ExitPlanner(core, conditions, plan)
        exits.stops()
        exits.retire_take_profits()
        exits.closes()
    if entries and entries.unplaced:
        entries.placements()  # after the exits, which may make entries wait
    if exits:
        exits.take_profits()  # last, in the slots that are left
    return plan


def _unsettled(core: Core) -> str | None:
    ledger = core.ledger
    for order in ledger.orders.values():
        if order.state is State.IN_DOUBT:
            return "an order's outcome is unknown"
        if order.unbooked or order.state is State.FIRING:
            return "an order's fills are not all known"
    if core.strays_until is not None and core.fills_booked and not any(lot.quantity for lot in ledger.lots.values()):
        return "an exit from before the restart may yet come to light"
    if core.strangers:
        return "a fill is being traced"
    for lot in ledger.lots.values():
        if lot.foreign:
            return "the exchange holds a position that the bot did not open"
    for notice in ledger.notices:
        if isinstance(notice.happening, OrderFilled):
            return "the strategy has yet to hear of a fill"
    return None
