"""Plays bars on a simulator against the clock, at any speed."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping
from math import exp, sqrt
from random import Random

from livebot.simulator.bars import BarLike, bar_path, values
from livebot.simulator.driver import Simulator
from livebot.simulator.engine.instrument import Instrument
from livebot.simulator.engine.tape import MINUTE, Values

# What a symbol does for the length of a bar: it trades, it is listed at the bar's close, or it is off the venue.
Turn = BarLike | Instrument | None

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


async def play(sim: Simulator, bars: Mapping[str, Iterable[Turn]], speed: float) -> None:
    """Play each symbol's bars side by side until one runs out, with market time at `speed` times the clock's."""
    began, market_began = sim.clock.seconds(), sim.clock.now()

    async def reach(time: int) -> None:
        await asyncio.sleep(max(0, began + (time - market_began) / 1000 / speed - sim.clock.seconds()))
        sim.clock.advance_to(time)

    per_leg = max(1, int(sim.period / 1000 / speed / _SECONDS_BETWEEN_TRADES / 3))
    steps = 3 * per_leg + 1
    for turns in zip(*bars.values(), strict=False):
        start, listed = sim.forming_since, {*sim.symbols}
        row: dict[str, BarLike] = {}
        for symbol, turn in zip(bars, turns, strict=True):
            if turn is not None and not isinstance(turn, Instrument):
                row[symbol] = turn
            elif symbol in listed and sim.market(symbol).instrument.status != "delisted":
                sim.delist(symbol)
        paths = {symbol: bar_path(bar) for symbol, bar in row.items()}
        for step in range(steps):
            await reach(start + step * sim.period // steps)
            leg, part = divmod(step, per_leg)
            for symbol, path in paths.items():
                price = path[leg] + (path[leg + 1] - path[leg]) * part / per_leg if part else path[leg]
                sim.trade_at(price, symbol, gap=not step)
        await reach(start + sim.period)
        for symbol, bar in row.items():
            sim.close_bar(symbol=symbol, volume=values(bar)[4])
        for turn in turns:
            if isinstance(turn, Instrument):
                sim.list_symbol(turn)
