"""Trade with 100 runners through 30 simulated days in the real process, and fail if anything grows.

Bars are 30 minutes long, and each closes as soon as the bot has sent its orders for the last. Histories start full.
The venue is Binance, since the bot paces its Bybit orders by the host's clock, far below this speed.
"""

import argparse
import asyncio
import json
import sys
import tempfile
import time
from pathlib import Path
from random import Random
from statistics import mean, median
from typing import NamedTuple

import psutil

from livebot.simulator import Simulator
from livebot.strategy.calls import DEFAULT_WARMUP_BARS
from ports.durations import DAY_MS
from tests.faults.run import silence_logs
from tests.faults.safety import Violation
from tests.faults.strategy import HABITS
from tests.soak.audit import calm_down
from tests.soak.stage import move_prices, restless_bot, symbols

TIMEFRAME = "30m"
_SAMPLE_EVERY = 4  # bars
_HABITS = dict.fromkeys(HABITS, 0) | {"market": 0.06, "ladder": 0.08, "breakout": 0.02, "replace": 0.3}
_HABITS |= {"reprice": 0.03, "close": 0.2, "close_all": 0.3, "trim": 0.01, "trail": 0.05, "target": 0.1}
_HABITS |= {"attach": 0.5, "one_level": 1}


class Figures(NamedTuple):
    daemon_mb: float
    worker_mb: float
    descriptors: float
    snapshot_kb: float


# How far the last third of a run may lie above the middle one. The snapshot swings with the number of open orders.
_ALLOWED = Figures(daemon_mb=1.02, worker_mb=1.02, descriptors=1.1, snapshot_kb=1.15)


def growth(days):
    """Each figure that has grown. In the first third of a run, caches are still filling."""
    third = len(days) // 3
    middle, last = (map(mean, zip(*part, strict=True)) for part in (days[-2 * third : -third], days[-third:]))
    compared = zip(Figures._fields, middle, last, _ALLOWED, strict=True)
    return [f"{name} grew from {was:.1f} to {now:.1f}" for name, was, now, allowed in compared if now > was * allowed]


async def trade(folder, *, runners, days, seed=0):
    """The median figures of each day. Raises if the bot and the venue differ at the end."""
    sim = Simulator(
        "binanceusdm",
        symbols(runners // 2),
        timeframe=TIMEFRAME,
        hedge=True,
        balance=10_000_000,
        funding_rate="0.0001",
        seed=seed,
        rate_limits=False,
    )
    params = {"seed": seed, "habits": json.dumps(_HABITS), "warmup": DEFAULT_WARMUP_BARS}
    random, figures = Random(seed), []
    async with restless_bot(sim, folder, params, directions=["long", "short"], timeframe=TIMEFRAME) as bot:
        await bot.start()
        daemon = psutil.Process(bot.child.process.pid)
        (worker,) = daemon.children()  # one that is replaced would hide its growth, so reading it then fails
        orders = set()
        sim.observe(lambda event: orders.add(event.order.id))
        print("day  daemon MB  worker MB  descriptors  snapshot kB   orders    fills")
        for day in range(1, days + 1):
            samples, fills_before = [], len(sim.fills())
            for bar in range(DAY_MS // sim.period):
                await _play_bar(bot, random)
                if not bar % _SAMPLE_EVERY:
                    samples.append(_measure(bot, daemon, worker))
            figures.append(Figures(*map(median, zip(*samples, strict=True))))
            row = "{:3} {:10.1f} {:10.1f} {:12.0f} {:12.1f} {:8} {:8}"
            print(row.format(day, *figures[-1], len(orders), len(sim.fills())), flush=True)
            if len(sim.fills()) < fills_before + runners:
                raise Violation(f"load: the bot has all but stopped trading on day {day}")
        await calm_down(bot)
        await bot.stop()
        if faults := bot.alerts("runner_failed") + bot.alerts("strategy_failed"):
            raise Violation(f"fault: {faults[0]}")
    return figures


async def _play_bar(bot, random):
    sim = bot.sim
    opened = sim.market().tape.start
    move_prices(sim, random, 0.004)
    sim.close_bar()
    await bot.runner(lambda runner: runner["last_bar_time"] == opened, sim.symbols[-1])
    # An entry that is still waiting for the disk when the next bar closes is stale, and is never sent.
    async with asyncio.timeout(60):
        while _is_sending(await bot.ask("status")):  # noqa: ASYNC110 - another process signals nothing
            await asyncio.sleep(0.005)


def _is_sending(status):
    return any(order["state"] == "sending" for runner in status["runners"] for order in runner["orders"])


def _measure(bot, daemon, worker):
    memory = [process.memory_info().rss / 1e6 for process in (daemon, worker)]
    return Figures(*memory, daemon.num_fds() + worker.num_fds(), (bot.state_dir / "snapshot.json").stat().st_size / 1e3)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak.long_run", description=__doc__)
    parser.add_argument("--runners", type=int, default=100, help="a long and a short one on each symbol")
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.days < 3 or options.runners < 2:
        parser.error("give at least 3 days and 2 runners")
    silence_logs()
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        run = trade(Path(folder), runners=options.runners, days=options.days, seed=options.seed)
        grown = growth(asyncio.run(run))
    print(*grown or ["Nothing grew, and the bot agrees with the venue."], f"{time.monotonic() - began:.0f} s", sep="\n")
    return bool(grown)


if __name__ == "__main__":
    sys.exit(main())
