"""The fault simulation's final checks, on the files of a real process."""

import asyncio
from itertools import count

from livebot.book.book import order_id_of
from livebot.config import load_config
from livebot.live.core.state import RunnerState
from livebot.live.planning.entry_ladder import EntryPlanner
from livebot.live.planning.plan import Plan, PlanInputs, SlotClaim
from livebot.live.snapshot.schema import load
from livebot.risk.admission import EntryGate
from livebot.risk.limits import Capabilities
from ports.journal import JOURNAL_FILE, JournalReader
from ports.snapshots import Binding, SnapshotStore
from tests.faults.convergence import Belief, Journaled, first_difference
from tests.faults.safety import Violation
from tests.support.exchange import open_on

SECONDS_TO_CONVERGE = 180  # Hyperliquid's reads can wait a minute for budget, and an order in doubt needs several
_POLLS_A_BAR = 40  # the bot takes a minute without a bar for a dead feed


def saved_state(bot):
    """What a restart would find. A read that overlaps the bot's writes may find an older state."""
    binding = Binding(bot.config["name"], bot.config["mode"], bot.sim.venue)
    return load(SnapshotStore(bot.state_dir, binding)).state


async def calm_down(bot):
    """With the market still, have the strategy stop asking, and wait until the bot and the venue agree."""
    loop = asyncio.get_running_loop()
    await bot.ask("send", payload="calm")
    async with open_on(bot.sim) as exchange:
        deadline, polls = loop.time() + SECONDS_TO_CONVERGE, count(1)
        while difference := _difference(bot, await bot.ask("status"), exchange.port):
            if loop.time() > deadline:
                raise Violation(difference)
            _keep_bars_coming(bot.sim, overdue=not next(polls) % _POLLS_A_BAR)
            await asyncio.sleep(1)


def _keep_bars_coming(sim, *, overdue):
    """A still market closes its bars too, even one that has run ahead. On some venues only a later trade shows that."""
    if overdue or sim.clock.now() >= sim.market().tape.end:
        sim.close_bar()
    for symbol in sim.symbols:
        sim.trade_at(sim.price(symbol), symbol, liquidity=0)


def _difference(bot, status, port):
    for runner in status["runners"]:
        if runner["figures"].get("bars_repeated"):
            return f"heard: the strategy had a bar twice ({runner['runner']})"
    if not status["ready"]:
        return "ready: the bot is not ready"
    beliefs = beliefs_in(saved_state(bot), status, load_config(bot.path).risk.limits, port, bot.sim)
    if len(beliefs) != len(bot.config["symbols"]) * len(bot.config["directions"]):
        return f"book: the snapshot has only {len(beliefs)} runners"
    difference = first_difference(beliefs, _journal(bot), bot.sim)
    return difference or next((f"health: {fault}" for fault in status["faults"]), None)


def beliefs_in(saved, status, limits, port, sim):
    """What only the process knows is taken from its status, or from the venue instead."""
    shown, facts = {runner["runner"]: runner for runner in status["runners"]}, saved.account.stop_facts
    return [_belief(ledger, facts, limits, shown[ledger.name], port, sim) for ledger in saved.runners]


def _belief(ledger, facts, limits, status, port, sim):
    traits = port.traits
    gate = EntryGate(ledger.direction, limits, Capabilities(), None)
    state = RunnerState(ledger, gate, traits, facts, port.rules(ledger.symbol), sim.period)
    skipped = sim.quirks.hedge_exits_skip_min_notional and sim.quirks.stops_skip_min_notional
    state.exits_need_minimum = not skipped or sim.engine.rules.exits_skip_min_notional != "all"
    sharing = sim.open_orders(ledger.symbol if traits.slots_per_symbol else None)
    # An entry holds a slot for its stop, a stop entry one more for itself, and a few are kept free.
    slots = sum((order.trigger is not None) + (order.role == "entry") for order in sharing)
    plan = Plan(slots=SlotClaim(wants_more=slots + 2 >= traits.conditional_slots * 0.95))
    held = {order["client_id"]: order["held_because"] for order in status["orders"] if order["state"] == "held"}
    plan.held = held | {name: held[order_id_of(name)] for name in ledger.desired_entries if order_id_of(name) in held}
    plan.entries_wait = status["blocked"]
    entries = EntryPlanner(state, PlanInputs(), plan)
    entries.cancels()  # which works out the stops that the resting entries need
    plan.narrowed = entries.rule.is_narrow and plan.cover.rungs_rest
    return Belief(state, plan, ledger.strategy_state)


def _journal(bot):
    with JournalReader(bot.state_dir / JOURNAL_FILE) as journal:
        fills = {(entry.runner, row, entry.role): entry.fill for row, entry in enumerate(journal.fills())}
        trades = {(entry.runner, row): entry.trade for row, entry in enumerate(journal.trades())}
    return Journaled(fills, trades)
