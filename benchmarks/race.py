"""Race livebot, at its default settings, against NautilusTrader on the simulator: python benchmarks/race.py

The job is an entry for every symbol when a bar closes, and a stop for every fill. livebot does it in two ways: with
the stop attached, which then rests before the entry is sent, and in the fill callback, as NautilusTrader must on
Binance. The second is also run as one portfolio, in place of a runner's strategy on each symbol.
The contenders take turns, each run in a new process against a new simulator, and each is killed at the end
with its entries resting. docs/performance.md has the method.
"""

import argparse
import asyncio
import gc
import math
import os
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

import uvloop
from harness import machine, slow_race, venue, viewer
from harness.contender import JOBS, Contender, job, livebot_command, write_config
from harness.figures import counted, number, p99, print_table, spread
from harness.peers import install

from livebot.simulator import Simulator

PEER = "nautilus_trader==1.231.0"
PEER_ORDERS_A_SECOND = 30  # its own quota for stops, which no setting changes
DEAD_SECONDS = 1.0  # for which a fill is watched after the kill

Samples = dict[str, list[float]]  # by measure

# The row's title, its measure, livebot's job, and the target by the number of symbols. A bare number is a ratio.
ROWS = [
    ("Fill uncovered, process alive, stop attached, ms", "stop", "attached", {1: "2", 100: "50"}),
    ("Fill uncovered, process alive, stop in the callback, ms", "stop", "callback", {1: "1.5", 100: "50"}),
    ("Fill uncovered, process killed, stop attached, ms", "killed", "attached", {}),
    ("Fill uncovered, process killed, stop in the callback, ms", "killed", "callback", {}),
    ("Bar to last entry, with no stop ahead of it, ms", "entry", "callback", {1: "within 1 ms", 100: "2"}),
    ("Bar to last entry, behind its confirmed stop, ms", "entry", "attached", {}),
    ("Bar to last entry of one portfolio, with no stop ahead, ms", "entry", "portfolio", {100: "the runners' time"}),
    ("Fill uncovered, one portfolio, stop in the callback, ms", "stop", "portfolio", {}),
    ("First bar after the start, with no stop ahead, ms", "first", "callback", {}),
    ("CPU from bar to entry's reply, with no stop ahead, ms", "entry_cpu", "callback", {}),
    ("CPU from fill to stop's reply, in the callback, ms", "stop_cpu", "callback", {}),
    ("CPU for an entry, its fill and its stop, attached, ms", "cycle_cpu", "attached", {}),
    ("Memory of all processes, MB", "memory", "attached", {100: "2"}),
    ("Start to ready, ms", "ready", "attached", {}),
]


def launch(name: str, sim: Simulator, url: str, folder: Path, peer: Path | None, dashboard: bool = False) -> Contender:
    if name in ("nautilus", "floor"):
        python = peer if name == "nautilus" else sys.executable
        return Contender([python, "-P", JOBS / f"{name}.py", url, *sim.symbols], folder)
    config = write_config(
        folder, url, sim.symbols, strategy=job(f"{name}.py"), dashboard={"port": 0} if dashboard else None
    )
    return Contender(livebot_command("run", config), folder)


def subscribed(sim: Simulator) -> bool:
    topics = ["TRADE_LITE", *(sim.dialect.kline_topic(symbol, "1m") for symbol in sim.symbols)]
    return all(topic in sim.hub.subscribers for topic in topics)


async def play_step(sim: Simulator, bot: Contender, role: str, round_trip: float) -> dict[str, float]:
    """For entries, the last cycle's stops fire and a bar closes. For stops, the entries fill."""
    if role == "entry":
        venue.trade_all_at(sim, venue.STOP_FIRES_AT)
        await venue.settle(bot, round_trip)
    cpu = bot.cpu_seconds()
    if role == "entry":
        took = await venue.time_answers(sim, bot, partial(sim.close_bar, venue.PRICE), "place_entry", len(sim.symbols))
    else:
        took = await venue.time_uncovered(sim, bot)
    await venue.settle(bot, round_trip)
    figures = {role: took, f"{role}_cpu": (bot.cpu_seconds() - cpu) * 1000}
    venue.check_resting(sim, role)
    return figures


async def play_cycle(sim: Simulator, bot: Contender, round_trip: float) -> dict[str, float]:
    figures = await play_step(sim, bot, "entry", round_trip) | await play_step(sim, bot, "stop", round_trip)
    return figures | {"cycle_cpu": figures["entry_cpu"] + figures["stop_cpu"]}


async def play_kill(sim: Simulator, bot: Contender, round_trip: float) -> float:
    """How long a fill is uncovered once the process is dead: not at all, or for as long as it stays dead."""
    await play_step(sim, bot, "entry", round_trip)
    bot.close()
    if not venue.fill_entries(sim):
        venue.trade_all_at(sim, venue.STOP_FIRES_AT)
        if sim.positions():
            sys.exit("The job was not done: stops rested, and did not close the positions.")
        return 0.0
    await asyncio.sleep(DEAD_SECONDS)
    if all(map(sim.covered, sim.symbols)):
        sys.exit("A stop came after the kill, so a process outlived it.")
    return math.inf


async def run(name: str, symbols: int, options: argparse.Namespace) -> Samples:
    round_trip = options.round_trip / 1000
    # With its market time an hour ahead, no real minute ends a bar.
    sim = venue.simulator(symbols, rate_limits=False, round_trip=round_trip, head_start=3600)
    samples: Samples = defaultdict(list)
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        async with sim.serve() as url, asyncio.TaskGroup() as tasks:
            with closing(launch(name, sim, url, Path(folder), options.peer, options.dashboard)) as bot:
                await bot.until(lambda: bot.logged("ready") and subscribed(sim), f"{name} to get ready")
                samples["ready"].append((time.perf_counter() - bot.started) * 1000)
                watched = options.dashboard and name in ("attached", "callback", "portfolio")
                watching = watched and tasks.create_task(viewer.watch(bot))
                samples["first"].append((await play_cycle(sim, bot, round_trip))["entry"])
                for _ in range(options.cycles or (40 if symbols < 10 else 4)):
                    await asyncio.sleep(0 if options.alone else symbols / PEER_ORDERS_A_SECOND)
                    for measure, figure in (await play_cycle(sim, bot, round_trip)).items():
                        samples[measure].append(figure)
                samples["memory"].append(bot.memory_mb())
                if watching:
                    watching.cancel()
                samples["killed"].append(await play_kill(sim, bot, round_trip))
    return samples


def times_better(pairs: list[tuple[float, float]]) -> str:
    """Of the peer's figure and livebot's, in each round. A time of nothing, or one without end, has no ratio."""
    if all(theirs == mine for theirs, mine in pairs):
        return "the same"
    if any(not mine for _, mine in pairs):
        return f"no gap in {sum(not mine for _, mine in pairs)} of {len(pairs)}"
    return spread([theirs / mine for theirs, mine in pairs])


def report(symbols: int, runs: dict[str, list[Samples]], round_trip: float) -> None:
    def summary(name: str, measure: str) -> str:
        pooled = [sample for samples in runs[name] for sample in samples[measure]]
        return "until a restart" if math.inf in pooled else f"{number(median(pooled))} / {number(p99(pooled))}"

    header = [f"{counted(symbols, 'symbol')}: median / p99", "livebot", "Floor"]
    rows = []
    for title, measure, ours, targets in ROWS:
        rows.append([title, summary(ours, measure), summary("floor", measure)])
        if "nautilus" in runs:
            rounds = zip(runs["nautilus"], runs[ours], strict=True)
            better = times_better([(median(theirs[measure]), median(mine[measure])) for theirs, mine in rounds])
            rows[-1] += [summary("nautilus", measure), better, "" if round_trip else targets.get(symbols, "")]
    print_table(header + ["NautilusTrader", "Times better (range)", "Target"] * ("nautilus" in runs), rows)


def report_freqtrade(symbols: int, runs: dict[str, list[Samples]], theirs: Samples) -> None:
    rows = []
    for title, measure, ours, _ in ROWS:
        if measure in theirs:
            mine = median(sample for samples in runs[ours] for sample in samples[measure])
            better = times_better([(sample, mine) for sample in theirs[measure]])
            rows.append([title, number(mine), spread(theirs[measure]), better])
    print_table([f"{counted(symbols, 'symbol')}: median (range)", "livebot", "Freqtrade", "Times better"], rows)


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--symbols", type=int, nargs="+", default=[1, 100], metavar="N", help="default: 1 100")
    add("--rounds", type=int, default=3, help="runs of each contender (default: 3)")
    add("--cycles", type=int, help="timed bars in a run (default: 40, or 4 from 10 symbols up)")
    add("--round-trip", type=float, default=0, metavar="MS", help="added network latency")
    add("--dashboard", action="store_true", help="with livebot's dashboard open")
    add("--alone", action="store_true", help="without NautilusTrader")
    add("--freqtrade", action="store_true", help="add one run of Freqtrade: 3 cycles, or --cycles, of a minute each")
    add("--python", default="python3.12", help="the Python, 3.12 or later, that installs the peers")
    add("--folder", type=os.path.abspath, help="where livebot keeps its state (default: the temporary folder)")
    return parser.parse_args()


def main() -> None:
    options = read_options()
    options.peer = None if options.alone else install(PEER, options.python)
    freqtrade = options.freqtrade and install(slow_race.FREQTRADE, options.python)
    machine.leave_the_network()
    print(machine.describe())
    gc.disable()  # the simulator must not pause within a measurement
    names = ["attached", *["nautilus"] * (not options.alone), "callback", "portfolio", "floor"]
    for symbols in options.symbols:
        runs = defaultdict(list)
        for _ in range(options.rounds):
            for name in names:
                runs[name].append(uvloop.run(run(name, symbols, options)))
                gc.collect()
        report(symbols, runs, options.round_trip)
        if freqtrade:
            race = slow_race.run(freqtrade, symbols, options.cycles or 3, options.round_trip / 1000, options.folder)
            report_freqtrade(symbols, runs, uvloop.run(race))


if __name__ == "__main__":
    main()
