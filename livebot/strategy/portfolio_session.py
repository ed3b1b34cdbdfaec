"""A bot's one instance of a `PortfolioStrategy`, with an env and a market history for each symbol."""

from collections.abc import Callable
from functools import partial
from typing import Any

from livebot.book.apply import apply_command
from livebot.book.book import Book
from livebot.book.commands import Command
from livebot.book.market import MarketView
from livebot.strategy.binding import bind
from livebot.strategy.calls import (
    BarClosed,
    Call,
    ExternalCommand,
    PortfolioUpdate,
    Reply,
    Started,
    StrategyBootstrap,
    StrategyEvent,
    StrategyInfo,
    SymbolUpdate,
    TeardownBegan,
)
from livebot.strategy.env import TradingEnv
from livebot.strategy.hosted import Figures, HostedInstance
from livebot.strategy.markets import market_for
from livebot.strategy.notify import notify_portfolio
from livebot.strategy.portfolio import Portfolio
from livebot.strategy.portfolio_strategy import PortfolioStrategy
from livebot.strategy.symbol_params import Params, SymbolParams, params_of


class _Symbol:
    """It is its env's `Funds`, so that a book that has not changed need not be sent for the account's sake."""

    env: TradingEnv
    last: SymbolUpdate

    def __init__(self, market: MarketView, account: Callable[[], PortfolioUpdate]) -> None:
        self.market, self._account = market, account

    @property
    def balance(self) -> float:
        return self._account().balances.get(self.last.pool, 0.0)

    def equity(self) -> float:
        return self.balance + self._account().unrealised

    def free_margin(self) -> float:
        return self._account().free_margins.get(self.last.pool, 0.0)

    def liquidation_price(self) -> float | None:
        return self.last.book.liquidation_price


class PortfolioSession(HostedInstance):
    """A call brings only the symbols that have changed. So whatever a call does to a book is undone when it ends."""

    def __init__(
        self,
        strategy: PortfolioStrategy,
        params: Params,
        symbol_params: SymbolParams,
        info: StrategyInfo,
        bootstrap: StrategyBootstrap,
    ) -> None:
        super().__init__(strategy)
        self.strategy = strategy
        self.series_read: set[tuple[str, str | None]] = set()
        self._info, self._config, self._params = info, params, bind(strategy, params)
        self._symbol_params = symbol_params
        self._direction, self._timeframe = bootstrap.direction, bootstrap.timeframe
        self._symbols: dict[str, _Symbol] = {}
        self._update = PortfolioUpdate()
        self._books_before: dict[str, Book] = {}
        self._portfolio = Portfolio(self._timeframe, self._balance, lambda: self._balance() + self._update.unrealised)
        self._take_in(bootstrap.portfolio or self._update)

    def init(self, call: Call, *, first: bool) -> None:
        """After a restart, `init` sees empty books, as it did at first, and its orders are ignored."""
        portfolio = self._portfolio
        for symbol, env in () if first else portfolio.envs.items():
            self._books_before[symbol], env.book = env.book, Book(market=env.book.market)
        shown = portfolio.symbols, portfolio.missing
        portfolio.symbols, portfolio.missing = tuple(sorted(portfolio.envs)), ()
        self.strategy.init(portfolio)
        portfolio.symbols, portfolio.missing = shown
        if not first:
            self._discard_commands()

    def answer(self, call: Call) -> Reply:
        portfolio, update = self._portfolio, call.portfolio or PortfolioUpdate()
        self._take_in(update)
        portfolio.bar_index = call.bar_index
        attributes, reason = vars(self.strategy).copy(), portfolio.reason
        # Only the symbol of a callback has a price other than its close, and only during that callback.
        subject = portfolio.envs.get(update.subject)
        try:
            if subject:
                subject.price = call.price
            self._tell(call.event, update.subject)
            self.saved = self._keeper.save()
            batches = portfolio.take_commands()
            told = {*update.symbols, *self._books_before}
            reasons = {symbol: text for symbol in told if (text := portfolio.envs[symbol].reason)}
            return Reply(self.saved, reason=portfolio.reason, batches=batches, reasons=reasons)
        except BaseException:
            portfolio.reason = reason
            self._roll_back(attributes)
            self._discard_commands()
            raise
        finally:
            if subject:
                subject.price = None

    def figures(self, dashboard: Callable[[Any, Any], Figures]) -> Figures:
        """Call the dashboard, and undo whatever it changed."""
        attributes, reason = vars(self.strategy).copy(), self._portfolio.reason
        figures = dashboard(self.strategy, self._portfolio)
        self._portfolio.reason = reason
        self._discard_commands()
        self._undo_dashboard(attributes)
        return figures

    def _balance(self) -> float:
        return sum(self._update.balances.values())

    def _take_in(self, update: PortfolioUpdate) -> None:
        portfolio, self._update = self._portfolio, update
        if not portfolio.commands:  # or else they are `init`'s, which this call's reply will carry
            self._discard_commands()
        regrouped = bool(update.left)
        for symbol in update.left:
            self._symbols.pop(symbol, None)
            portfolio.envs.pop(symbol, None)
        for symbol, news in update.symbols.items():
            each = self._symbols.get(symbol)
            regrouped |= each is None or (each.last.standing, each.last.leaving) != (news.standing, news.leaving)
            self._update_symbol(each or self._add(symbol), news)
        portfolio.time = update.time
        if regrouped:
            ordered = [(symbol, self._symbols[symbol].last) for symbol in sorted(self._symbols)]
            portfolio.symbols = tuple(symbol for symbol, last in ordered if last.standing == "current")
            portfolio.missing = tuple(symbol for symbol, last in ordered if last.standing == "missing")
            portfolio.leaving = tuple(symbol for symbol, last in ordered if last.leaving)

    def _add(self, symbol: str) -> _Symbol:
        market = market_for(self._info, symbol, self._timeframe, self.strategy)
        for view in (market, *market.others.values()):
            view.series_read = self.series_read
        each = self._symbols[symbol] = _Symbol(market, lambda: self._update)
        each.env = self._portfolio.envs[symbol] = TradingEnv(
            Book(),
            market,
            partial(self._submit, symbol),
            symbol=symbol,
            direction=self._direction,
            params=params_of(symbol, self._params, self._symbol_params),
            config=params_of(symbol, self._config, self._symbol_params),
            funds=each,
        )
        return each

    def _update_symbol(self, each: _Symbol, news: SymbolUpdate) -> None:
        env, market = each.env, each.market
        if news.history is not None:
            market.load(news.history)
            news.history = None  # which is not kept twice
        for closed in news.bars:
            market.append(closed)
        market.missing = news.standing == "missing"
        each.last, env.bar_index, env.tearing_down = news, news.bar_index, news.tearing_down
        if env.symbol not in self._books_before:
            env.book = news.book

    def _tell(self, event: StrategyEvent, symbol: str) -> None:
        strategy, portfolio = self.strategy, self._portfolio
        if isinstance(event, BarClosed):
            portfolio.reason = None
            for env in portfolio.envs.values():
                env.reason = None
            strategy.on_bars(portfolio)
        elif isinstance(event, ExternalCommand):
            strategy.on_external_command(event.command, portfolio)
        elif isinstance(event, TeardownBegan):
            strategy.on_teardown(symbol, portfolio)
        elif not isinstance(event, Started):
            notify_portfolio(strategy, symbol, event, portfolio)

    def _submit(self, symbol: str, command: Command) -> None:
        self._portfolio.commands.add(symbol, command)
        env, market = self._symbols[symbol].env, self._symbols[symbol].market
        if symbol not in self._books_before:
            self._books_before[symbol], env.book = env.book, env.book.copy()
        apply_command(env.book, command, env.market_price or 0.0, market.time, env.bar_index)

    def _discard_commands(self) -> None:
        self._portfolio.take_commands()
        while self._books_before:
            symbol, book = self._books_before.popitem()
            self._portfolio.envs[symbol].book = book
