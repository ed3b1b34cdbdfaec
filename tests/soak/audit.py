"""The fault simulation's final checks, on the files of a real process."""

import asyncio
from types import SimpleNamespace

from livebot.live.core.state import RunnerState
from livebot.live.core.stop_facts import StopFacts
from livebot.live.planning.plan import Plan, SlotClaim
from livebot.live.snapshot.schema import load
from livebot.risk.admission import EntryGate
from livebot.risk.limits import Capabilities, RiskLimits
from ports.journal import JOURNAL_FILE, JournalReader
from ports.snapshots import Binding, SnapshotStore
from tests.faults.convergence import first_difference
from tests.faults.safety import Violation
from tests.support.exchange import open_on

SECONDS_TO_CONVERGE = 75


def saved_ledgers(bot):
    """What a restart would find. A read that overlaps the bot's writes may find an older state."""
    binding = Binding(bot.config["name"], bot.config["mode"], bot.sim.venue)
    return load(SnapshotStore(bot.state_dir, binding)).state.runners


async def calm_down(bot):
    """With the market still, have the strategy stop asking, and wait until the bot and the venue agree."""
    loop = asyncio.get_running_loop()
    await bot.ask("send", payload="calm")
    async with open_on(bot.sim) as exchange:
        deadline = loop.time() + SECONDS_TO_CONVERGE
        while difference := _difference(bot, await bot.ask("status"), exchange.port):
            if loop.time() > deadline:
                raise Violation(difference)
            await asyncio.sleep(1)


def _difference(bot, status, port):
    for runner in status["runners"]:
        if runner["figures"].get("bars_repeated"):
            return f"heard: the strategy had a bar twice ({runner['runner']})"
    ready = SimpleNamespace(is_set=lambda: status["ready"])
    runners = [_runner(ledger, port, bot.sim) for ledger in saved_ledgers(bot)]
    if len(runners) != len(bot.config["symbols"]) * len(bot.config["directions"]):
        return f"book: the snapshot has only {len(runners)} runners"
    trader = SimpleNamespace(ready=ready, runners=runners)
    saved = SimpleNamespace(trader=trader, disk=_journal(bot), recorded=lambda kind: [])  # no soak adopts
    difference = first_difference(saved, bot.sim, heard_all=True, all_own=True)
    return difference or next((f"health: {fault}" for fault in status["faults"]), None)


def _runner(ledger, port, sim):
    """What only the process knows is taken from the venue instead."""
    traits = port.traits
    gate = EntryGate(ledger.direction, RiskLimits(), Capabilities(), None)
    state = RunnerState(ledger, gate, traits, StopFacts(), port.rules(ledger.symbol), sim.period)
    skipped = sim.quirks.hedge_exits_skip_min_notional and sim.quirks.stops_skip_min_notional
    state.exits_need_minimum = not skipped or sim.engine.rules.exits_skip_min_notional != "all"
    sharing = sim.open_orders(ledger.symbol if traits.slots_per_symbol else None)
    # An entry holds a slot for its stop, a stop entry one more for itself, and a few are kept free.
    slots = sum((order.trigger is not None) + (order.role == "entry") for order in sharing)
    plan = Plan(slots=SlotClaim(wants_more=slots + 2 >= traits.conditional_slots * 0.95))
    parts = {"_dispatcher": SimpleNamespace(plan=plan), "_check": SimpleNamespace(agrees=True)}
    return SimpleNamespace(name=ledger.name, _ledger=ledger, _state=state, **parts)


def _journal(bot):
    with JournalReader(bot.state_dir / JOURNAL_FILE) as journal:
        fills = {(entry.runner, row, entry.role): entry.fill for row, entry in enumerate(journal.fills())}
        trades = {(entry.runner, row): entry.trade for row, entry in enumerate(journal.trades())}
    return SimpleNamespace(fills=fills, trades=trades)
