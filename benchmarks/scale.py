"""Run 1,000 runners beside 100, inside the venue's real rate limits: python benchmarks/scale.py

Each bot loads its full history and trades for some bars. Then it is killed, its entries fill, their stops are
cancelled, and it is started again. docs/performance.md has the method.
"""

import argparse
import asyncio
import itertools
import math
import tempfile
import time
from contextlib import closing
from pathlib import Path

import uvloop
from harness import machine, venue
from harness.contender import Contender, job, livebot_command, write_config
from harness.figures import number, print_table

from livebot.config.file import find_state_dir
from livebot.daemon.control.client import ask
from livebot.simulator import Simulator

UPDATES_A_SECOND = 4  # of each forming bar, as on Binance
SWING, BARS_A_SWING = 0.04, 4
HISTORY_PATIENCE = 600  # the rate limit spreads the history of 500 symbols over minutes


class Market:
    """Moves every price and closes the bars. It stands still while it is not running."""

    def __init__(self, sim: Simulator, bar_seconds: int) -> None:
        self._sim, self._updates_a_bar = sim, bar_seconds * UPDATES_A_SECOND
        self._updates = itertools.count(1)
        self.bar_closed = asyncio.Event()

    async def run(self) -> None:
        while True:
            await asyncio.sleep(-time.monotonic() % (1 / UPDATES_A_SECOND) + 0.002)
            update = next(self._updates)
            price = venue.PRICE * (1 + SWING * math.sin(math.tau * update / self._updates_a_bar / BARS_A_SWING))
            for symbol in self._sim.symbols:
                self._sim.trade_at(price, symbol)
            if update % self._updates_a_bar == 0:
                self._sim.close_bar()
                self.bar_closed.set()

    async def past_next_bar(self) -> None:
        self.bar_closed.clear()
        await self.bar_closed.wait()
        await asyncio.sleep(self._updates_a_bar / UPDATES_A_SECOND / 2)


async def bars_seen(config: Path) -> int:
    status = await asyncio.to_thread(ask, find_state_dir(config), "status")
    return int(sum(runner["figures"].get("bars", 0) for runner in status["runners"]))


async def trade(sim: Simulator, market: Market, config: Path, bars: int) -> dict[str, float]:
    runners = 2 * len(sim.symbols)
    with closing(Contender(livebot_command("run", config), config.parent)) as bot:
        await bot.ready(HISTORY_PATIENCE)
        ready = time.perf_counter() - bot.started
        await market.past_next_bar()
        seen, cpu, began = await bars_seen(config), bot.cpu_seconds(), time.perf_counter()
        for _ in range(bars):
            await market.past_next_bar()
        share = (bot.cpu_seconds() - cpu) / (time.perf_counter() - began)
        figures = {
            "Start to ready, with history, s": ready,
            "Missed bars, over all runners": seen + bars * runners - await bars_seen(config),
            "Fills": len(sim.fills()),
            "CPU, % of a core": share * 100,
            "CPU per runner, ms a minute": share * 60_000 / runners,
            "Memory, MB": bot.memory_mb(),
            "Memory per runner, MB": bot.memory_mb() / runners,
            "Alerts": len(bot.logged("alert")),
        }
        for alert in bot.logged("alert"):
            print(f"Alert with {runners:,} runners: {alert['message']}")
        await bot.until(lambda: sim.open_orders(role="entry"), "an entry to rest")
    return figures


async def restart(sim: Simulator, config: Path) -> dict[str, float]:
    for symbol in sim.symbols:
        for entry in sim.open_orders(symbol, "entry")[:1]:
            sim.trade_at(entry.price, symbol)
        for stop in sim.stops(symbol):  # they rested ahead of the entries, which would leave nothing to cover
            sim.cancel(stop, by="venue")
    uncovered = [symbol for symbol in sim.symbols if not sim.covered(symbol)]
    sim.requests.clear()
    with closing(Contender(livebot_command("run", config), config.parent)) as bot:
        await bot.until(lambda: all(map(sim.covered, uncovered)), "the stops", HISTORY_PATIENCE, poll=0.05)
        stops, histories = venue.arrivals(sim, "place_stop"), venue.arrivals(sim, "read_bars")
        await bot.ready(HISTORY_PATIENCE)
        return {
            "Restart: uncovered positions": len(uncovered),
            "Restart: process start to first stop, s": min(stops) - bot.started,
            "Restart: process start to last stop, s": max(stops) - bot.started,
            "Restart: reads of history before the last stop": sum(read < max(stops) for read in histories),
            "Restart: start to ready, s": time.perf_counter() - bot.started,
        }


async def run(symbols: int, options: argparse.Namespace) -> dict[str, float]:
    sim = venue.simulator(symbols, hedge=True, head_start=3600, round_trip=options.round_trip / 1000)
    market = Market(sim, options.bar_seconds)
    with tempfile.TemporaryDirectory() as folder:
        async with sim.serve() as url:
            config = write_config(
                Path(folder), url, sim.symbols, strategy=job("fleet.py"), directions=["long", "short"]
            )
            moving = asyncio.create_task(market.run())
            figures = await trade(sim, market, config, options.bars)
            moving.cancel()
            figures |= await restart(sim, config)
    return figures | {"Requests refused for their rate (429)": sim.throttle.refusals}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--symbols", type=int, nargs="+", default=[50, 500], metavar="N", help="two runners each (default: 50 500)")
    add("--bars", type=int, default=8, help="that are timed (default: 8)")
    add("--bar-seconds", type=int, default=15, help="how long a 1m bar lasts (default: 15)")
    add("--round-trip", type=float, default=0, metavar="MS", help="added network latency")
    options = parser.parse_args()
    machine.leave_the_network()
    print(machine.describe())
    runs = [uvloop.run(run(symbols, options)) for symbols in options.symbols]
    rows = ([name, *(number(figures[name]) for figures in runs)] for name in runs[0])
    print_table(["", *(f"{2 * symbols:,} runners" for symbols in options.symbols)], rows)


if __name__ == "__main__":
    main()
