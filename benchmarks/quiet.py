"""The race's first entry and first stop after an hour without an order: python benchmarks/quiet.py

Several copies of each contender wait side by side, each on a simulator of its own, and are then timed in turn.
"""

import argparse
import asyncio
import gc
import tempfile
from collections import defaultdict
from contextlib import AsyncExitStack, closing
from pathlib import Path

import race
import uvloop
from harness import machine, venue
from harness.contender import Contender
from harness.figures import print_table, spread
from harness.peers import install

from livebot.simulator import Simulator

# The row's title, the order that is timed, and livebot's job.
ROWS = [
    ("Bar to its order, ms", "entry", "attached"),
    ("Fill to its stop, attached, ms", "stop", "attached"),
    ("Fill to its stop, in the callback, ms", "stop", "callback"),
]


async def seat(stack: AsyncExitStack, role: str, name: str, peer: Path) -> tuple[Simulator, Contender]:
    """It has traded once. Now it holds a position or, if its stop is to be timed, an entry."""
    sim = venue.simulator(1, rate_limits=False, round_trip=0, head_start=3600)
    url = await stack.enter_async_context(sim.serve())
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    bot = stack.enter_context(closing(race.launch(name, sim, url, folder, peer)))
    await bot.until(lambda: bot.logged("ready") and race.subscribed(sim), f"{name} to get ready")
    await race.play_cycle(sim, bot, 0)
    if role == "stop":
        await race.play_step(sim, bot, "entry", 0)
    return sim, bot


async def run(seconds: int, copies: int, peer: Path) -> dict[tuple[str, str], list[float]]:
    kinds = dict.fromkeys((role, name) for _, role, ours in ROWS for name in (ours, "nautilus"))
    samples = defaultdict(list)
    async with AsyncExitStack() as stack:
        seated = [(role, name, *await seat(stack, role, name, peer)) for _ in range(copies) for role, name in kinds]
        for passed in range(0, seconds, 60):
            for _, _, sim, _ in seated:
                sim.close_bar(volume=1)  # which brings no request, as the symbol has an order or a position
            await asyncio.sleep(min(seconds - passed, 60))
        for role, name, sim, bot in seated:
            samples[role, name].append((await race.play_step(sim, bot, role, 0))[role])
            await asyncio.sleep(1)  # for its snapshot and journal, which would slow the next
    return samples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=int, default=3600, help="without an order (default: 3600)")
    parser.add_argument("--copies", type=int, default=5, help="of each contender, at 1 GB each (default: 5)")
    parser.add_argument("--python", default="python3.12", help="the Python, 3.12 or later, that installs the peer")
    options = parser.parse_args()
    peer = install(race.PEER, options.python)
    machine.leave_the_network()
    print(machine.describe(), flush=True)
    gc.disable()  # the simulators must not pause within a measurement
    samples = uvloop.run(run(options.seconds, options.copies, peer))
    rows = []
    for title, role, ours in ROWS:
        mine, theirs = samples[role, ours], samples[role, "nautilus"]
        ratios = [peers / own for peers, own in zip(theirs, mine, strict=True)]
        rows.append([title, spread(mine), spread(theirs), spread(ratios)])
    print_table([f"After {options.seconds:,} s: median (range)", "livebot", "NautilusTrader", "Times better"], rows)


if __name__ == "__main__":
    main()
