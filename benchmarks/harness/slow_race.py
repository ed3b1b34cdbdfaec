"""The race for Freqtrade, which polls by the wall clock: a cycle takes a real minute, and the bot is never idle."""

import asyncio
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from harness import venue
from harness.contender import JOBS, Contender
from livebot.simulator import Simulator

FREQTRADE = "freqtrade==2026.11"
_START_SECONDS = 20  # it must be ready before the first bar closes
_REST_SECONDS = 2  # after a step, in which a doubled order would show


async def run(python: Path, symbols: int, cycles: int, round_trip: float, parent: str | None) -> dict[str, list[float]]:
    if (seconds_left := -time.time() % 60) < _START_SECONDS:
        await asyncio.sleep(seconds_left + 0.1)
    sim = venue.simulator(symbols, rate_limits=False, round_trip=round_trip)
    for side in ("buy", "sell"):  # ccxt leaves out a balance that has never changed
        sim.manual_order(side, 1)
    samples = defaultdict(list)
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        async with sim.serve() as url:
            command = [python, "-P", JOBS / "freqtrade" / "job.py", url, *sim.symbols]
            with closing(Contender(command, Path(folder))) as bot:
                await bot.ready()
                samples["ready"].append((time.perf_counter() - bot.started) * 1000)
                for _ in range(cycles):
                    venue.trade_all_at(sim, venue.STOP_FIRES_AT)
                    await _until_the_bar_is_due(sim)
                    samples["entry"].append(await _step(sim, bot, "entry", lambda: sim.close_bar(venue.PRICE)))
                    fill = await _step(sim, bot, "stop", lambda: venue.trade_all_at(sim, venue.ENTRY_FILLS_AT))
                    samples["stop"].append(fill)
                samples["memory"].append(bot.memory_mb())
    return samples


async def _until_the_bar_is_due(sim: Simulator) -> None:
    seconds_left = sim.market().tape.end / 1000 - time.time()
    if seconds_left < 0:
        sys.exit("Freqtrade took over a minute for one cycle, so it cannot keep up with the bars. Use fewer symbols.")
    await asyncio.sleep(seconds_left)


async def _step(sim: Simulator, bot: Contender, role: str, event: Callable[[], None]) -> float:
    figure = await venue.time_answers(sim, bot, event, f"place_{role}", len(sim.symbols))
    await asyncio.sleep(_REST_SECONDS)
    venue.check_resting(sim, role)
    return figure
