"""A portfolio that does what the test says, and a stage with three symbols for it."""

import asyncio
import json

from livebot import PortfolioStrategy, StrategyState
from livebot.simulator import Instrument
from tests.support.virtual_bot import VirtualBot

BTC, ETH, SOL = SYMBOLS = "BTC/USDT:USDT", "ETH/USDT:USDT", "SOL/USDT:USDT"


class Scripted(PortfolioStrategy):
    """`script` has a step for some closes, by their index or time. `on` has one for some kinds of callback."""

    class State(StrategyState):
        heard: list[list] = []  # noqa: RUF012 - pydantic copies it
        shown: list[list[str]] = []  # noqa: RUF012

    def __init__(self, script=None, on=None, warmup=None):
        self._script, self._on, self.warmup_bars = {} if script is None else script, {} if on is None else on, warmup

    def on_bars(self, portfolio):
        self.state.shown.append(list(portfolio.symbols))
        if step := self._script.get(portfolio.time) or self._script.get(portfolio.get_bar_index()):
            step(portfolio)

    def on_order_fill(self, symbol, order, portfolio):
        self._hear("entry" if order.is_entry else "stop", symbol, portfolio)

    def on_order_rejected(self, symbol, order, portfolio):
        self._hear("rejected", symbol, portfolio, order.reason)

    def on_position_closed(self, symbol, trade, portfolio):
        self._hear("closed", symbol, portfolio, trade.exit_reason)

    def on_external_command(self, command, portfolio):
        self._hear("command", command, portfolio)

    def _hear(self, kind, symbol, portfolio, *more):
        self.state.heard.append([kind, symbol, *more])
        if step := self._on.get(kind):
            step(symbol, portfolio)


def pair(size=1000, long=BTC, short=ETH):
    def step(portfolio):
        with portfolio.group():
            portfolio[long].open_long(size, stop_loss=90)
            portfolio[short].open_short(size, stop_loss=110)

    return step


class PortfolioStage:
    """Every symbol trades at 100."""

    def __init__(self, stage):
        self.stage, self.on = stage, {}

    async def start(self, symbols=SYMBOLS, sim=None, **settings):
        stage = self.stage
        stage.open(instruments=[Instrument.of(symbol, 100, step="0.01") for symbol in SYMBOLS], **sim or {})
        self.sim = stage.sim
        self.bot = VirtualBot(
            self.sim, lambda: Scripted(stage.script, self.on, 5), symbols=symbols, directions=("net",), **settings
        )
        stage.bots.append(self.bot)
        await self.bot.start()
        return self

    def close_bars(self, step=None):
        if step:
            self.stage.script[self.sim.market().tape.start] = step
        self.sim.close_bar()

    async def bars(self, step=None):
        self.close_bars(step)
        await asyncio.sleep(1)

    @property
    def held(self):
        return {symbol: float(size) for symbol in SYMBOLS if (size := self.sim.position(symbol))}

    def state(self, name):
        return json.loads(next(iter(self.bot.trader.runners)).view.strategy_state)["state"][name]
