"""Unit-test a strategy without an exchange, a config or a data file."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

from msgspec.structs import replace

from livebot.backtest.account import BacktestSettings, is_isolated
from livebot.backtest.bar_by_bar import PaperStrategyRunner
from livebot.backtest.live_rules import LiveRulesRunner
from livebot.backtest.portfolio_bar_by_bar import PaperPortfolio
from livebot.backtest.runner import RunnerSpec
from livebot.book.apply import apply_command
from livebot.book.book import Book, Direction, ExitOrder, MarketInfo
from livebot.book.commands import Command, EmitEvent
from livebot.book.market import OiProvider
from livebot.book.pools import Pools
from livebot.book.symbols import canonical_symbol, spelling_of
from livebot.strategy.base import Strategy
from livebot.strategy.binding import bind as bind
from livebot.strategy.calls import StrategyInfo
from livebot.strategy.declarations import describe
from livebot.strategy.env import TradingEnv
from livebot.strategy.markets import market_for
from livebot.strategy.portfolio_strategy import PortfolioStrategy
from livebot.strategy.records import PendingOrder, Position
from ports.execution import MarginMode
from ports.market import TIMEFRAME_MS, AuxKind, Bar, ClosedBar, MarketContext, PoolPoint, canonical_timeframe
from ports.records import Event
from ports.terms import MarketTerms

START = 1_704_067_200_000  # 2024-01-01 00:00 UTC

Prices = float | Sequence[float]  # a close, or an open, high, low and close


def make_bars(prices: Iterable[Prices], timeframe: str = "1m", start: int = START) -> list[Bar]:
    """Consecutive bars. One given as a close alone opens at the close before it, and has no wicks."""
    bars: list[Bar] = []
    for each in prices:
        bars.append(_next_bar(bars[-1] if bars else None, each, timeframe, start))
    return bars


class StrategyTester(PaperStrategyRunner):
    """Runs a strategy on bars that a test makes up as it goes. It takes `PaperStrategyRunner`'s arguments."""

    _last: Bar | None = None

    def bar(
        self,
        *prices: float,
        volume: float = 1.0,
        funding: float | None = None,
        volume_24h: float | None = None,
        aux: Mapping[AuxKind, float] | None = None,
        symbols: Mapping[str, Prices] | None = None,
        pools: Mapping[str, float | Decimal | Sequence[PoolPoint]] | None = None,
    ) -> Bar:
        """Close one more bar, given as its close, or its open, high, low and close.

        `symbols` has the bars of `required_symbols` that close with it. One that is left out is missing.
        `pools` has points of `required_pools`, by name. A price stands for all that became available during the bar.
        """
        timeframe = self.env.timeframe
        bar = self._last = _next_bar(self._last, prices[0] if len(prices) == 1 else prices, timeframe, START, volume)
        context = MarketContext(
            aux={timeframe: {kind: [(bar.time, value)] for kind, value in (aux or {}).items()}},
            funding=[] if funding is None else [(bar.time, funding)],
        )
        for symbol, given in (symbols or {}).items():
            name = canonical_symbol(symbol)
            market = self._runner.market.of(name)
            other = _next_bar(market.bar, given, timeframe, START)
            context.symbols[name] = [ClosedBar(replace(other, time=bar.time))]
        for name, points in (pools or {}).items():
            source, _ = (self._runner.market.pools or Pools({}))[name]
            if not isinstance(points, Sequence):
                last = source.latest_at(bar.time + TIMEFRAME_MS[timeframe])
                boundaries = range(min(source.latest_at(bar.time) + source.step, last), last + 1, source.step)
                points = [source.flat_point(boundary, points) for boundary in boundaries]
            context.pools[source.key] = list(points)
        self.feed_closed_bar(bar, volume_24h_usd=volume_24h, context=context)
        return bar

    def bars(self, closes: Iterable[float]) -> None:
        for close in closes:
            self.bar(close)

    def teardown(self) -> None:
        """Call `on_teardown`, as `livebot teardown` does. With a direction, entries are refused from now on."""
        self.env.tearing_down = True
        self._runner.run_hook(self.strategy.on_teardown)

    def leave_universe(self) -> None:
        """Drop the symbol from the bot's universe: its resting entries are rejected, and so is each new one."""
        if not isinstance(self._runner, LiveRulesRunner):
            raise ValueError('Only a bot has a universe. Give a direction as well: "long", "short" or "net".')
        self._runner.retire()

    @property
    def positions(self) -> list[Position]:
        return self.env.get_position_list()

    @property
    def orders(self) -> list[PendingOrder]:
        return self.env.get_pending_order_list()

    @property
    def exit_orders(self) -> list[ExitOrder]:
        return self.env.get_exit_order_list()


class PortfolioTester(PaperPortfolio):
    """Runs a `PortfolioStrategy` on closes that a test makes up as it goes.

    `settings` are `initial_balance`, `maker_rate`, `taker_rate`, `slippage`, `limits` and `leverage`.
    """

    def __init__(
        self,
        strategy: PortfolioStrategy,
        symbols: Iterable[str],
        resolution: str = "1m",
        direction: Direction = "net",
        *,
        params: Mapping[str, Any] | None = None,
        terms: Mapping[str, MarketTerms] | None = None,
        margin_mode: MarginMode = "cross",
        **settings: Any,
    ) -> None:
        spec = RunnerSpec("", direction, canonical_timeframe(resolution), params or {}, params or {})
        super().__init__(
            strategy, symbols, spec, BacktestSettings(isolated=is_isolated(margin_mode), **settings), terms
        )
        self._next_time = START
        self._last: dict[str, Bar] = {}

    def bars(self, prices: Mapping[str, Prices], symbols: Mapping[str, Prices] | None = None) -> None:
        """Close a bar on each symbol. One that is left out is missing. `symbols` has the other `required_symbols`."""
        timeframe, made = self.portfolio.timeframe, {}
        for symbol, given in {**(symbols or {}), **prices}.items():
            name = spelling_of(symbol)
            made[name] = replace(_next_bar(self._last.get(name), given, timeframe, START), time=self._next_time)
        context = MarketContext(symbols={name: [ClosedBar(bar)] for name, bar in made.items()})
        self._last |= made
        self._next_time += TIMEFRAME_MS[timeframe]
        self.feed_closed_bars({symbol: ClosedBar(made[spelling_of(symbol)], context) for symbol in prices})

    @property
    def positions(self) -> dict[str, list[Position]]:
        """By symbol, for those that have any."""
        return {symbol: self.portfolio[symbol].get_position_list() for symbol in self.portfolio.held}


class MockTradingEnv(TradingEnv):
    """An env for calling one hook or helper by hand. Commands change its book, and nothing fills or costs."""

    def __init__(
        self,
        bars: Iterable[Bar] = (),
        resolution: str = "1m",
        *,
        balance: float = 10_000.0,
        market_info: MarketInfo | None = None,
        symbol: str = "",
        direction: Direction | None = None,
        params: Mapping[str, Any] | None = None,
        config: Mapping[str, Any] | None = None,
        context: MarketContext | None = None,
        oi_provider: OiProvider | None = None,
        strategy: Strategy | None = None,
    ) -> None:
        """Give the bound `strategy` if `get_indicator` or `get_pool_series` is to work."""
        context = context or MarketContext()
        timeframes, symbols = dict.fromkeys(context.timeframes, 0), dict.fromkeys(context.symbols, 0)
        info = StrategyInfo(
            "", "", required_timeframes=timeframes, required_symbols=symbols, timeframes_at_close=(*timeframes,)
        )
        info = describe(strategy, resolution) if strategy else info
        market = market_for(info, symbol, resolution, strategy, unlimited=True, oi_provider=oi_provider)
        market.absorb(context)
        book = Book(balance=balance, market=market_info or MarketInfo())
        super().__init__(book, market, self._apply, symbol=symbol, direction=direction, params=params, config=config)
        self.events: list[Event] = []
        for bar in bars:
            self.add_bar(bar)

    def add_bar(self, bar: Bar) -> None:
        if self._market.append(ClosedBar(bar)):
            self.bar_index += 1

    def _apply(self, command: Command) -> None:
        if isinstance(command, EmitEvent):
            self.events.append(Event(command.type, self._market.time, command.data))
        apply_command(self.book, command, self._market.close or 0.0, self._market.time, self.bar_index)


def _next_bar(last: Bar | None, prices: Prices, timeframe: str, start: int, volume: float = 1.0) -> Bar:
    time = last.time + TIMEFRAME_MS[canonical_timeframe(timeframe)] if last else start
    if not isinstance(prices, Sequence):
        first = last.close if last else prices
        prices = first, max(first, prices), min(first, prices), prices
    if len(prices) != 4 or (prices[1], prices[2]) != (max(prices), min(prices)):
        raise ValueError(f"{tuple(prices)} is not an open, high, low and close.")
    first, high, low, close = map(float, prices)
    return Bar(time, first, high, low, close, volume)
