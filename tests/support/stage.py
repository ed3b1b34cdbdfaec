"""A bot, a simulator and a strategy that does what the test says, for scenarios in virtual time."""

import asyncio
import functools
import inspect
import json
from decimal import Decimal

from livebot import Strategy, StrategyState
from livebot.simulator import Instrument, Simulator, loop_clock
from tests.support.virtual_bot import VirtualBot
from tests.support.virtual_time import in_virtual_time


class Puppet(Strategy):
    warmup_bars = 5

    class State(StrategyState):
        heard: list[tuple[str, float]] = []  # noqa: RUF012 - pydantic copies it
        closes: list[float] = []  # noqa: RUF012

    def __init__(self, stage):
        self._stage = stage

    def on_bar(self, bar, ma, env):
        self.state.closes.append(bar.close)
        if step := self._stage.script.get(bar.time, self._stage.every_bar):
            step(env)

    def on_order_fill(self, order, env):
        self.state.heard.append(("entry" if order.is_entry else "stop", round(order.amount_usd / order.price, 6)))
        if order.is_entry and self._stage.on_fill:
            self._stage.on_fill(order, env)

    def on_position_closed(self, trade, env):
        self.state.heard.append((trade.exit_reason, round(trade.size_usd / trade.entry_price, 6)))

    def on_order_rejected(self, order, env):
        self.state.heard.append(("rejected", order.price))

    def on_external_command(self, command, env):
        self.state.heard.append(("command", command))


class Stage:
    """ETH trades at 100, in steps of 0.01. What the strategy does goes by bar time, so a replayed bar repeats it."""

    def __init__(self, venue):
        self.venue = venue
        self.script = {}
        self.every_bar = self.on_fill = None
        self.bots = []

    def open(self, *, instruments=None, rules=None, **settings):
        instruments = instruments or [Instrument.of("ETHUSDT", 100, **{"step": "0.01"} | (rules or {}))]
        settings = {"history": 20, "balance": 100_000, "round_trip": 0.01} | settings
        self.sim = Simulator(self.venue, instruments, wall=loop_clock(), **settings)
        self.faults = self.sim.faults
        return self

    def new_bot(self, **settings):
        self.bots.append(VirtualBot(self.sim, lambda: Puppet(self), seed=len(self.bots), **settings))
        self.bot = self.bots[0]
        return self.bots[-1]

    async def start(self, *, sim=None, **settings):
        await self.open(**sim or {}).new_bot(**settings).start()
        return self.sim, self.bot

    def close_bar(self, step=None, price=None):
        if step:
            self.script[self.sim.market().tape.start] = step
        self.sim.close_bar(price)

    async def bar(self, step=None, price=None):
        self.close_bar(step, price)
        await asyncio.sleep(1)

    async def trade_at(self, price, **options):
        self.sim.trade_at(price, **options)
        await asyncio.sleep(1)

    async def wait(self, seconds):
        """A bar closes after each full minute of it."""
        for _ in range(int(seconds // 60)):
            await asyncio.sleep(60)
            self.sim.close_bar()
        await asyncio.sleep(seconds % 60)

    async def go_long(self, quantity, **terms):
        await self.bar(lambda env: env.open_long(quantity * float(self.sim.price()), **terms))

    def resting(self, role):
        """The price and the quantity that is left of each open order in this role, by price."""
        return sorted((float(o.trigger or o.price), float(o.remaining)) for o in self.sim.open_orders(role=role))

    def position(self, direction=None):
        return float(self.sim.position(None, direction))

    def state(self, name):
        runner = next(iter(self.bot.trader.runners))
        return next(value for key, value in _items(json.loads(runner._ledger.strategy_state)) if key == name)

    @property
    def heard(self):
        return [tuple(each) for each in self.state("heard")]

    def watch_cover(self):
        """Returns a list that gains an item whenever an order step leaves the position without its stops."""
        gaps = []
        self.sim.observe(lambda event: event.fill is None and not self._is_covered() and gaps.append(event))
        return gaps

    def _is_covered(self):
        stops = sum((order.remaining for order in self.sim.stops()), Decimal(0))
        return stops >= abs(self.sim.position())


def _items(document):
    for key, value in document.items():
        yield key, value
        if isinstance(value, dict):
            yield from _items(value)


def staged(test):
    """Runs the test in virtual time on each venue, with a `Stage` for its first argument."""

    @in_virtual_time
    @functools.wraps(test)
    async def run(venue, **arguments):
        stage = Stage(venue)
        try:
            await test(stage, **arguments)
            for bot in stage.bots:
                bot.check_alive()
                assert not bot.alerted("runner_failed")
        finally:
            for bot in stage.bots:
                bot.kill()

    first, *others = inspect.signature(test).parameters.values()
    run.__signature__ = inspect.Signature([first.replace(name="venue"), *others])
    return run


def limit(price, quantity, side="buy", **terms):
    return lambda env: env.place_limit_order(side, price, price * quantity, **terms)


def ladder(prices, quantity, side="buy", **terms):
    return lambda env: [limit(price, quantity, side, **terms)(env) for price in prices]


def stop_at(price):
    return lambda env: [env.set_stop_loss(position.id, price) for position in env.get_position_list()]
