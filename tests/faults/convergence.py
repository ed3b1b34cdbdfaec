"""What must hold within a bounded time of the last fault."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from math import isclose
from typing import NamedTuple

from livebot.live.core.client_ids import origin_of
from livebot.live.core.state import RunnerState
from livebot.live.planning.plan import Plan
from tests.faults.portfolio import half_hedge, own_state
from tests.faults.truth import is_round_trip


@dataclass
class Belief:
    """What one runner takes to be so. It is read from the runner itself, or from a process's files and status."""

    state: RunnerState
    plan: Plan
    strategy_state: str | None
    position_agrees: bool = True
    in_portfolio: bool = False

    @classmethod
    def of(cls, runner):
        plan, agrees = runner._dispatcher.plan, runner._check.agrees
        return cls(runner._state, plan, runner.view.strategy_state, agrees, bool(runner.member))


class Journaled(NamedTuple):
    fills: dict  # by runner, any key and role
    trades: dict  # by runner and any key


def first_difference(beliefs, journal, sim, *, heard_all=True, all_own=True, has_adopted=False):
    """`heard_all` is false if a fill callback raised, and `all_own` if somebody else has added to a position."""
    for belief in beliefs:
        for difference in _differences(belief, journal, sim, heard_all, all_own, has_adopted):
            return f"{difference} ({belief.state.ledger.name})"
    return None


def _differences(belief, journal, sim, heard_all, all_own, has_adopted):
    ledger = belief.state.ledger
    legs = ("net", "long", "short") if ledger.direction == "net" else ("net", ledger.direction)
    held = sum(p.size for p in sim.market(ledger.symbol).positions.values() if p.leg in legs)
    if held != sum(ledger.legs().values()) or not belief.position_agrees:
        yield f"book: the venue holds {held} and the book {ledger.legs()}"
    if ledger.callbacks or belief.state.unmatched_fills or any(each.closing for each in ledger.positions.values()):
        yield "book: a callback, a fill or a close is still pending"
    orders = [o for o in sim.open_orders(ledger.symbol) if o.origin == "client" and o.leg in legs]
    yield from _orders(belief, orders, all_own)
    every_fill = [fill for fill in sim.fills(ledger.symbol) if fill.order.leg in legs]
    fills = [fill for fill in every_fill if not is_round_trip(fill.order)]
    if left := half_hedge(belief):
        yield f"hedge: {left} is left of a group that lost a leg"
    if heard_all and (saved := own_state(belief)):
        yield from _callbacks(ledger, saved, fills, has_adopted)
    yield from _journal(ledger, fills, journal, all_own, [fill for fill in every_fill if is_round_trip(fill.order)])


def _orders(belief, orders, all_own):
    ledger, rules = belief.state.ledger, belief.state.rules
    positions = [held for held in ledger.own_positions() if held.quantity]
    if any(belief.state.stop_of(held) is None for held in positions):
        yield "covered: a position has no stop level"
        return
    wanted = {"stop": Counter(), "take_profit": Counter(), "entry": Counter(), "close": Counter()}
    plan = belief.plan
    for position in positions:
        wanted["stop"][rules.round_price(belief.state.stop_of(position).price)] += position.quantity
        if position.take_profit:
            wanted["take_profit"][rules.round_price(position.take_profit.price)] += position.quantity
    for position_id, desired in ledger.desired_entries.items():
        if desired.wanted and position_id not in plan.held:
            wanted["entry"][desired.price] += desired.left
    for ahead in plan.cover.stops.values():
        wanted["stop"][rules.round_price(ahead.level.price)] += ahead.quantity
    wanted["limit_exit"] = _exit_orders(ledger, plan)
    resting = {role: Counter() for role in wanted}
    for order in orders:
        resting[order.role][order.trigger or order.price] += order.remaining
    padding = belief.state.least_exit if belief.state.exits_need_minimum else lambda price: 0
    surplus = {
        role: {at: n for at, n in (resting[role] - wanted[role]).items() if n > padding(at) or not wanted[role][at]}
        for role in wanted
    }
    if wanted["stop"] - resting["stop"] or surplus["stop"]:
        yield f"covered: stops {dict(resting['stop'])} rest, and {dict(wanted['stop'])} are wanted"
    for role in ("take_profit", "entry", "close", "limit_exit"):
        if surplus[role]:
            yield f"orphan: {role} orders {dict(resting[role])} rest, and {dict(wanted[role])} are wanted"
        may_wait = plan.slots.wants_more or (role == "entry" and (plan.queued or not all_own))
        may_wait = may_wait or (role == "take_profit" and plan.narrowed)
        missing = {
            price: left for price, left in (wanted[role] - resting[role]).items() if left >= rules.smallest(price)
        }
        if missing and not may_wait:
            yield f"forgotten: {role} orders {missing} are not placed ({plan.entries_wait})"


def _exit_orders(ledger, plan):
    """What should rest of each, nearest first, until the positions are used up."""
    free, wanted = {held.id: held.quantity for held in ledger.own_positions()}, Counter()
    for desired in sorted(ledger.exit_orders.values(), key=lambda x: x.price * (1 if x.order.side == "long" else -1)):
        left = desired.left if desired.wanted else 0
        for position_id in desired.order.position_ids:
            share = min(left, free.get(position_id, 0))
            left, free[position_id] = left - share, free.get(position_id, 0) - share
            wanted[desired.price] += 0 if desired.order.id in plan.held else share
    return +wanted


def _is_own_entry(fill):
    origin = origin_of(fill.order.client_id)
    return origin is not None and origin.role == "entry"


def _callbacks(ledger, saved, fills, has_adopted):
    state = {name: json.loads(n) for name, n in re.findall(r'"(fills|entered|exited)":([^,}]+)', saved)}
    entries = [fill for fill in fills if _is_own_entry(fill)]
    entered, held = (sum(fill.quantity for fill in entries), sum(each.quantity for each in ledger.own_positions()))
    expected = {"fills": len(entries), "entered": float(entered), "exited": float(entered - held)}
    if has_adopted:  # the strategy hears of an adopted position's exit, and never of its entry
        del expected["exited"]
    if not all(isclose(state.get(name, 0), value, abs_tol=1e-6) for name, value in expected.items()):
        yield f"heard: the strategy counted {state}, and the venue made {expected}"


def _summary(venue_fills):
    return Counter((fill.order.side, fill.quantity, fill.price, fill.fee) for fill in venue_fills)


def _journal(ledger, fills, journal, all_own, round_trips):
    """It may list the fills of manual round trips, which must not change its profit."""
    recorded = [fill for (runner, *_), fill in journal.fills.items() if runner == ledger.name]
    if not all_own:  # the operator's own round trips are no business of the bot's
        recorded = [
            fill for (runner, _, role), fill in journal.fills.items() if (runner, role) == (ledger.name, "entry")
        ]
        fills = [fill for fill in fills if _is_own_entry(fill)]
    summary = Counter((fill.side, fill.quantity, fill.price, fill.fee) for fill in recorded)
    if _summary(fills) - summary or summary - _summary(fills + round_trips):
        yield f"journal: it has {len(recorded)} fills, which are not the venue's {len(fills)}"
    # Open positions are counted at cost, where the venue's average price and the book's positions agree.
    cash = sum(f.quantity * f.price * (1 if f.order.side == "sell" else -1) - f.fee for f in fills)
    profit = sum(t.pnl - t.commission for (runner, _), t in journal.trades.items() if runner == ledger.name)
    profit -= sum(float(held.signed) * held.entry_price + held.commission for held in ledger.positions.values())
    if all_own and not isclose(profit, float(cash), abs_tol=1e-5):
        yield f"journal: its profit is {profit}, and the venue's {cash}"
