"""The diff between what is wanted and what is on the exchange. It changes nothing: values in, a plan out."""

from livebot.live.core.orders import OrderState
from livebot.live.core.state import RunnerState
from livebot.live.planning.entry_ladder import EntryPlanner
from livebot.live.planning.plan import Plan, PlanInputs
from livebot.live.planning.protective_orders import ProtectivePlanner


def plan_for(state: RunnerState, inputs: PlanInputs) -> Plan:
    ledger = state.ledger
    plan = Plan(entries_wait=inputs.entries_wait or _unsettled(state))
    entries = exits = None
    if ledger.desired_entries:
        entries = EntryPlanner(state, inputs, plan)
        entries.cancels()
    if ledger.positions or any(order.role != "entry" for order in ledger.orders.values()):
        exits = ProtectivePlanner(state, inputs, plan)
        exits.stops()
        exits.retire_take_profits()
        exits.closes()
    if entries and entries.unplaced:
        entries.placements()  # after the exits, which may make entries wait
    if exits:
        exits.take_profits()  # last, in the slots that are left
    return plan


def _unsettled(state: RunnerState) -> str | None:
    ledger = state.ledger
    for order in ledger.orders.values():
        if order.state is OrderState.IN_DOUBT:
            return "an order's outcome is unknown"
        if order.unbooked or order.state is OrderState.FIRING:
            return "an order's fills are not all known"
    if state.strays_until is not None and state.fills_booked and not ledger.size:
        return "an exit from before the restart may yet come to light"
    if state.unmatched_fills:
        return "a fill is being matched to its order"
    if ledger.has_foreign:
        return "the exchange holds a position that the bot did not open"
    return "the strategy has yet to hear of a fill" if ledger.has_unheard_fill else None
