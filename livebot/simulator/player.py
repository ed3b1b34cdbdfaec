"""Plays bars on a simulator against the clock, at any speed."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping
from math import exp, sqrt
from random import Random

from livebot.simulator.bars import BarLike, bar_path, values
from livebot.simulator.driver import Simulator
from livebot.simulator.engine.tape import MINUTE, Values

_MINUTE_VOLATILITY = 0.0015
_PULL = 0.002  # toward the starting price on each bar, so that a long run stays within the price filter
_SECONDS_BETWEEN_TRADES = 0.5


def random_bars(price: float, period: int, random: Random) -> Iterator[Values]:
    """An endless random walk from `price`."""
    spread = _MINUTE_VOLATILITY * sqrt(period / MINUTE)
    drift = 0.0
    while True:
        first = price * exp(drift)
        drift += random.gauss(-_PULL * drift, spread)
        last = price * exp(drift)
        high = max(first, last) * exp(abs(random.gauss(0, spread / 2)))
        low = min(first, last) / exp(abs(random.gauss(0, spread / 2)))
        yield (first, high, low, last, round(random.lognormvariate(4, 0.5), 3))


async def play(sim: Simulator, bars: Mapping[str, Iterable[BarLike]], speed: float) -> None:
    """Play each symbol's bars side by side until one runs out, with market time at `speed` times the clock's."""
    began, market_began = sim.clock.seconds(), sim.clock.now()

    async def reach(time: int) -> None:
        await asyncio.sleep(max(0, began + (time - market_began) / 1000 / speed - sim.clock.seconds()))
        sim.clock.advance_to(time)

    per_leg = max(1, int(sim.period / 1000 / speed / _SECONDS_BETWEEN_TRADES / 3))
    steps = 3 * per_leg + 1
    for row in zip(*bars.values(), strict=False):
        start = sim.market(next(iter(bars))).tape.start
        paths = [bar_path(bar) for bar in row]
        for step in range(steps):
            await reach(start + step * sim.period // steps)
            leg, part = divmod(step, per_leg)
            for symbol, path in zip(bars, paths, strict=True):
                price = path[leg] + (path[leg + 1] - path[leg]) * part / per_leg if part else path[leg]
                sim.trade_at(price, symbol, gap=not step)
        await reach(start + sim.period)
        for symbol, bar in zip(bars, row, strict=True):
            sim.close_bar(symbol=symbol, volume=values(bar)[4])
