"""The diff between what is wanted and what is on the exchange. It changes nothing: values in, a plan out."""

from livebot.live.core.orders import OrderState
from livebot.live.core.state import RunnerState
from livebot.live.planning.entry_ladder import EntryPlanner
from livebot.live.planning.exit_orders import ExitOrderPlanner
from livebot.live.planning.plan import Plan, PlanInputs
from livebot.live.planning.protective_orders import ProtectivePlanner


def plan_for(state: RunnerState, inputs: PlanInputs) -> Plan:
    ledger = state.ledger
    behind = "the strategy is catching up" if inputs.catching_up else None
    plan = Plan(entries_wait=inputs.entries_wait or behind or _unsettled(state))
    entries = EntryPlanner(state, inputs, plan) if ledger.desired_entries else None
    if entries:
        entries.cancels()
        entries.choose()
        plan.slots.stops = entries.slots.reserved
    if not (ledger.positions or plan.cover.stops or any(order.role != "entry" for order in ledger.orders.values())):
        if entries:
            entries.send(set(), set())
        return plan
    plan.narrowed = entries is not None and entries.rule.is_narrow and plan.cover.rungs_rest
    exits = ProtectivePlanner(state, inputs, plan)
    exits.stops()
    exits.retire_take_profits()
    if ledger.exit_orders or any(order.role == "limit_exit" for order in exits.orders):
        exits.note_outdated(ExitOrderPlanner(state, plan).plan_all())
    exits.closes()
    if entries:
        entries.send(exits.covered, exits.on_its_way)  # after the exits, which may make entries wait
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
