"""Makes things happen on the simulator, and times the requests that answer them."""

import asyncio
import sys
import time
from collections.abc import Callable

from harness.contender import Contender
from livebot.simulator import Simulator

PRICE, ENTRY_FILLS_AT, STOP_FIRES_AT = 100, 98.9, 96.9
_SETTLE_SECONDS = 0.03


def symbol_names(count: int) -> list[str]:
    return [f"COIN{number}USDT" for number in range(count)]


def simulator(symbols: int, name: str = "binanceusdm", **options: object) -> Simulator:
    return Simulator(name, dict.fromkeys(symbol_names(symbols), PRICE), balance=10**7, **options)


def arrivals(sim: Simulator, operation: str) -> list[float]:
    return [request.arrived for request in sim.requests if request.operation == operation]


def trade_all_at(sim: Simulator, price: float) -> None:
    """As `trade_at`, but without the update of the forming bar, so that a fill is all that the bot hears of."""
    for symbol in sim.symbols:
        market = sim.market(symbol)
        sim.engine.move(market, market.instrument.on_tick(price), gap=False, liquidity=None)


async def time_answers(sim: Simulator, bot: Contender, event: Callable[[], None], operation: str, count: int) -> float:
    """Milliseconds from `event` leaving the venue to the arrival of the last of `count` requests."""
    sim.requests.clear()
    event()
    return await _time_arrivals(sim, bot, operation, count)


def fill_entries(sim: Simulator) -> int:
    """Returns how many of the positions have no stop at that moment."""
    trade_all_at(sim, ENTRY_FILLS_AT)
    if len(sim.positions()) != len(sim.symbols):
        sys.exit(f"The job was not done: {len(sim.positions())} entries filled, for {len(sim.symbols)} symbols.")
    return sum(not sim.covered(symbol) for symbol in sim.symbols)


async def time_uncovered(sim: Simulator, bot: Contender) -> float:
    """Fill the entries. Milliseconds until the last missing stop arrives, or 0 if every stop was resting already."""
    sim.requests.clear()
    missing = fill_entries(sim)
    return await _time_arrivals(sim, bot, "place_stop", missing) if missing else 0.0


async def _time_arrivals(sim: Simulator, bot: Contender, operation: str, count: int) -> float:
    left = time.perf_counter()  # the frames are made, and go out once this task yields
    await asyncio.sleep(_SETTLE_SECONDS)
    await bot.until(lambda: len(arrivals(sim, operation)) >= count, f"{count} requests to {operation}", poll=0.05)
    return (sorted(arrivals(sim, operation))[count - 1] - left) * 1000


def check_resting(sim: Simulator, role: str) -> None:
    if (resting := len(sim.open_orders(role=role))) != len(sim.symbols):
        sys.exit(f"The job was not done: {resting} {role} orders rest, for {len(sim.symbols)} symbols.")


async def settle(bot: Contender, round_trip: float = 0) -> None:
    """Wait until the bot has had every reply and is all but idle."""
    await asyncio.sleep(round_trip)
    while True:
        before = bot.cpu_seconds()
        await asyncio.sleep(_SETTLE_SECONDS)
        if bot.cpu_seconds() - before < _SETTLE_SECONDS / 10:
            return
