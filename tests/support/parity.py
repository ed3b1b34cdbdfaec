"""Runs one strategy over the same bars as a backtest, in paper mode and live on the simulator, in virtual time."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from random import Random

from livebot.backtest.account import BacktestSettings
from livebot.backtest.replay import replay
from livebot.backtest.runner import RunnerSpec
from livebot.book.symbols import canonical_symbol
from livebot.config.backtest import BacktestConfig
from livebot.data.download import Download, series_needed
from livebot.data.load import load_data
from livebot.data.timerange import TimeRange
from livebot.live.joined_feed import JoinedFeed
from livebot.live.snapshot.schema import load
from livebot.live.trader import Trader, TraderSettings
from livebot.matching.bar_matcher import price_path
from livebot.paper.venue import PaperVenue
from livebot.risk.limits import RiskLimits
from livebot.simulator import Simulator, loop_clock
from livebot.strategy.local import LocalHost
from ports.exchange import Needs
from ports.market import TIMEFRAME_MS, Bar
from ports.snapshots import Binding, SnapshotStore
from ports.terms import BASE_FEES, CONDITIONAL_LIMITS, MarketTerms
from tests.support.exchange import ETH, open_on, running, until
from tests.support.virtual_bot import true_stop_facts

REACTION_SECONDS = 0.3


def random_bars(seed, count, *, gaps=False, price=2500.0, volatility=0.0015):
    """They swing about the first price, and none spans 1%. Without `gaps`, each opens at the close before it."""
    dice, bars, drift, home = Random(seed), [], 0.0, price
    for number in range(count):
        if number % 8 == 0:
            drift = dice.uniform(0.3, 1.2) * volatility * (1 if price < home else -1)
        start = price * (1 + dice.gauss(0, 2 * volatility)) if gaps and dice.random() < 0.2 else price
        price = round(start * (1 + max(-0.005, min(0.005, dice.gauss(drift, volatility)))), 2)
        high, low = max(start, price) * (1 + dice.random() / 500), min(start, price) * (1 - dice.random() / 500)
        bars.append(Bar(0, round(start, 2), round(high, 2), round(low, 2), price, dice.randrange(100, 9000)))
    return bars


async def trade_through(sim, bar, answered, held=list):
    """Follow the path that a backtest assumes, and await `answered()` at each order so that a live bot keeps up.

    `held()` gives the prices of the orders that wait in the bot.
    """
    exits = [
        order
        for order in sim.open_orders()
        if order.role != "entry" and bar.low <= float(order.trigger or order.price) <= bar.high
    ]
    first = next((order for order in exits if order.role == "stop"), exits[0] if exits else None)
    low_first = (not first.rising if first.trigger else first.side == "buy") if first else bar.close >= bar.open
    sim.trade_at(bar.open, gap=True)
    for end in price_path(bar, low_first=low_first)[1:]:
        while (level := _next_level(sim, end, held())) is not None:
            sim.trade_at(level)
            await answered()
        sim.trade_at(end)


def _next_level(sim, end, held):
    price = float(sim.price())
    levels = [float(order.trigger or order.price) for order in sim.open_orders()] + held
    ahead = (level for level in levels if level != price and min(price, end) <= level <= max(price, end))
    return min(ahead, key=lambda level: abs(level - price), default=None)


class Notebook:
    """A `Recorder` and an `AlertSink` that keep what they are given."""

    def __init__(self):
        self.trades, self.events, self.payments, self.alerts = {}, [], {}, []

    def trade(self, runner, key, trade):
        self.trades[runner, key] = trade

    def event(self, runner, event):
        self.events.append(event)

    def funding(self, payment):
        self.payments[payment.id] = payment

    def late_funding(self, payment):
        pass

    def send(self, alert):
        self.alerts.append(alert)

    async def commit(self):
        return True

    def fill(self, *_, **__):
        pass

    bar = equity = fill


@dataclass
class Setup:
    strategy: type
    folder: Path
    params: dict = field(default_factory=dict)
    directions: tuple = ("long",)
    timeframe: str = "1m"
    venue: str = "binanceusdm"
    symbols: tuple = ("ETHUSDT",)
    only_read: tuple = ()
    limits: RiskLimits = field(default_factory=RiskLimits)
    costs: BacktestConfig = field(default_factory=lambda: BacktestConfig(maker_rate=0.0002, taker_rate=0.0004))
    leverage: int | None = None
    isolated: bool = False
    resting_rungs: int | None = None
    history: int = 1000
    funding_rate: float = 0.0
    rate_limits: bool = True

    def __post_init__(self):
        self.notebooks = {"paper": Notebook(), "live": Notebook()}
        self.traders = {}
        self.step = TIMEFRAME_MS[self.timeframe]

    def host(self):
        return LocalHost(self.strategy, self.params, self.timeframe)

    def simulator(self):
        """Make it in the virtual loop. It starts 20 minutes before a funding time."""
        asyncio.get_running_loop().run_in_executor = _at_once
        self.sim = Simulator(
            self.venue,
            dict.fromkeys((*self.symbols, *self.only_read), 2500),
            timeframe=self.timeframe,
            history=self.history,
            hedge=len(self.directions) > 1,
            funding_rate=self.funding_rate,
            rate_limits=self.rate_limits,
            wall=loop_clock(1_798_848_000 - 1200 + 1),
        )
        self.start = self.sim.market().tape.start
        return self.sim

    @asynccontextmanager
    async def bot(self, mode, host=None):
        """A trader that is ready. Leaving the block kills it."""
        host, folder, notebook = host or self.host(), self.folder / mode, self.notebooks[mode]
        saved = load(SnapshotStore(folder, Binding("parity", mode, self.venue)), Random(len(notebook.events)))
        symbols = [canonical_symbol(symbol) for symbol in self.symbols]
        settings = TraderSettings(
            mode,
            symbols,
            self.directions,
            self.timeframe,
            self.limits,
            self.leverage,
            "isolated" if self.isolated else None,
            self.resting_rungs,
            drilled=true_stop_facts(self.sim),
        )
        async with open_on(self.sim) as exchange:
            info = host.info
            feed = exchange.feed(
                self.timeframe, Needs(info.required_timeframes, info.required_series, info.timeframes_at_close)
            )
            if info.required_symbols:
                feed = JoinedFeed(
                    feed, info.required_symbols, info, self.timeframe, lambda *notice: notebook.send(notice)
                )
            feed = self.with_pools(feed, exchange, info)
            paper = (
                PaperVenue(folder, exchange, feed, self.timeframe, self.costs, self.venue) if mode == "paper" else None
            )
            port, feed = (paper.port, paper.feed) if paper else (exchange.port, feed)
            trader = Trader(settings, saved=saved, port=port, feed=feed, host=host, journal=notebook, alerts=notebook)
            if paper:
                paper.follow(trader)
            async with running(trader.run()):
                await until(trader.ready.is_set)
                self.traders[mode] = trader
                yield trader

    def with_pools(self, feed, exchange, info):
        return feed

    async def play(self, bar):
        await trade_through(self.sim, bar, lambda: asyncio.sleep(REACTION_SECONDS), self._held_prices)
        await self.close_bar(volume=bar.volume)

    def _held_prices(self):
        runners = self.traders["live"].status().runners if "live" in self.traders else []
        return [order.price for runner in runners for order in runner.orders if order.state == "held"]

    async def close_bar(self, **terms):
        """Market time runs ahead of the loop's, so that a long bar costs no more than a short one."""
        self.sim.close_bar(**terms)
        await asyncio.sleep(3)
        self.sim.clock.advance_to(self.sim.market().tape.start + 10_000)

    async def run(self, bars, *modes):
        self.simulator()
        async with AsyncExitStack() as stack:
            traders = [await stack.enter_async_context(self.bot(mode)) for mode in modes]
            for bar in bars:
                await self.play(bar)
            return [trader.status() for trader in traders]

    async def backtest(self):
        """On what `download` gets from the simulator."""
        info, folder, span = self.host().info, self.folder / "data", TimeRange(self.start)
        folder.mkdir(exist_ok=True)
        async with open_on(self.sim) as exchange:
            await exchange.data.last_candles(ETH, self.timeframe, 1)  # shows it how far market time has run
            download = Download(exchange.data, folder, self.venue, span, exchange.now())
            await download.run(list(series_needed([ETH], self.timeframe, info)), lambda done, total: None)
            terms = MarketTerms(
                exchange.rules(ETH), tuple(await exchange.margin_tiers(ETH)), self.costs.fees(BASE_FEES[self.venue])
            )
        data = load_data(folder, [ETH], self.timeframe, timerange=span, info=info)
        cast = [
            (self.strategy(), RunnerSpec(ETH, d, self.timeframe, self.params, self.params)) for d in self.directions
        ]
        settings = BacktestSettings(
            self.costs.initial_balance,
            slippage=self.costs.slippage,
            use_funding=self.costs.use_funding,
            limits=self.limits,
            conditional_limit=CONDITIONAL_LIMITS.get(self.venue),
            leverage=self.leverage,
            isolated=self.isolated,
            resting_rungs=self.resting_rungs,
        )
        return replay(cast, {ETH: replace(data[ETH], terms=terms)}, settings)

    def made(self, mode):
        return outline(self.notebooks[mode].trades.values(), self.step)

    def predicted(self, result):
        return outline((trade for trade in result.trades if trade.exit_reason != "end_of_data"), self.step)


def outline(trades, step):
    """What must be the same in every mode."""
    return sorted(
        (
            trade.exit_time // step,
            trade.side,
            int(trade.position_id[1:]),
            trade.entry_time // step,
            round(trade.entry_price, 6),
            round(trade.exit_price, 6),
            round(trade.size_usd / trade.entry_price, 9),
            trade.exit_reason,
            round(trade.commission + 1e-9, 5),
        )
        for trade in trades
    )


def _at_once(executor, function, *arguments):
    """Virtual time would run on while a thread worked."""
    done = asyncio.get_running_loop().create_future()
    try:
        done.set_result(function(*arguments))
    except Exception as error:
        done.set_exception(error)
    return done
