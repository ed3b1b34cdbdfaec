"""Time each step of the order path on every venue, with and without a network: python benchmarks/venues.py

A time runs from the bar's or the fill's frame leaving the venue to the arrival of the step's last order.
docs/performance.md has the method.
"""

import argparse
import asyncio
import gc
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

import uvloop
from harness import machine, venue
from harness.contender import Contender, job, livebot_command, write_config
from harness.figures import number, print_table

from livebot.simulator import Simulator
from ports.exchange import SUPPORTED

FILL = "A fill, to the stop that its callback sets"
# In the order of live_jobs/steps.py, each with the number of entries, stops and positions that it leaves.
STEPS = [
    ("A bar, to a limit entry without a stop", (1, 0, 0)),
    (FILL, (0, 1, 1)),
    ("A bar, to a moved stop", (0, 1, 1)),
    ("A bar, to a market close", (0, 0, 0)),
    ("A bar, to a market entry and its stop", (0, 1, 1)),
    (None, (0, 0, 0)),
    ("A bar, to a limit entry behind its stop", (1, 1, 0)),
    (None, (0, 0, 0)),
]
_ROUND_TRIPS_A_STEP = 6  # with the replies, and the cancels that follow


def held(sim: Simulator) -> tuple[int, int, int]:
    return len(sim.open_orders(role="entry")), len(sim.stops()), len(sim.positions())


async def play_step(sim: Simulator, bot: Contender, title: str | None, round_trip: float) -> float:
    sim.requests.clear()
    if title == FILL:
        venue.trade_all_at(sim, venue.ENTRY_FILLS_AT)
    else:
        sim.close_bar(venue.PRICE)
        sim.trade_at(venue.PRICE)  # Hyperliquid shows a close only by the next bar's first trade
    left = time.perf_counter()
    await asyncio.sleep(0.1)
    await venue.settle(bot, _ROUND_TRIPS_A_STEP * round_trip)
    orders = [each.arrived for each in sim.requests if each.operation.startswith(("place", "amend"))]
    if title and not orders:
        sys.exit(f"The job was not done on {sim.venue}: no order came for: {title}")
    return (max(orders, default=left) - left) * 1000


async def run(name: str, round_trip: float, cycles: int) -> dict[str, float]:
    sim = venue.simulator(1, name, rate_limits=False, round_trip=round_trip, head_start=3600)
    samples = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        async with sim.serve() as url:
            changes = {"exchange": sim.exchange_config(url), "strategy": job("steps.py")}
            config = write_config(Path(folder), url, sim.symbols, **changes)
            with closing(Contender(livebot_command("run", config), config.parent, sim.secrets)) as bot:
                await bot.ready()
                await venue.settle(bot, 1)
                for _ in range(cycles):
                    for title, left_open in STEPS:
                        samples[title].append(await play_step(sim, bot, title, round_trip))
                        await bot.until(partial(lambda wanted: held(sim) == wanted, left_open), f"the step on {name}")
    return {title: median(times) for title, times in samples.items() if title}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--venues", nargs="+", choices=SUPPORTED, default=SUPPORTED)
    add("--cycles", type=int, default=7, help="times that each step is taken (default: 7)")
    add("--round-trips", type=float, nargs="+", default=[0, 50], metavar="MS", help="default: 0 50")
    options = parser.parse_args()
    machine.leave_the_network()
    print(machine.describe())
    gc.disable()  # the simulator must not pause within a measurement
    for round_trip in options.round_trips:
        runs = [uvloop.run(run(name, round_trip / 1000, options.cycles)) for name in options.venues]
        rows = ([title, *(number(figures[title]) for figures in runs)] for title in runs[0])
        print_table([f"A round trip of {round_trip:g} ms: median, ms", *options.venues], rows)


if __name__ == "__main__":
    main()
