"""Answers runners' calls on strategy instances. Both the worker and the in-process host are built on it."""

import math
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from numbers import Real
from typing import Any, Literal, assert_never

from livebot.book.apply import apply_command
from livebot.book.book import Book
from livebot.book.commands import Command
from livebot.strategy.arguments import LONGEST_LABEL
from livebot.strategy.base import BaseStrategy, CreateTradingEnvOptions, Strategy, overrides
from livebot.strategy.binding import admit, bind
from livebot.strategy.calls import (
    MAX_FIGURES,
    BarClosed,
    Call,
    ExternalCommand,
    Failure,
    OrderFilled,
    OrderRejected,
    PositionClosed,
    Reply,
    Started,
    StrategyBootstrap,
    StrategyEvent,
    StrategyInfo,
    TeardownBegan,
)
from livebot.strategy.command_buffer import CommandBuffer
from livebot.strategy.env import TradingEnv
from livebot.strategy.faults import StateError, summary
from livebot.strategy.hosted import Figures, HostedInstance
from livebot.strategy.markets import indicator_hook, market_for
from livebot.strategy.notify import notify
from livebot.strategy.portfolio_session import PortfolioSession
from livebot.strategy.portfolio_strategy import PortfolioStrategy
from livebot.strategy.symbol_params import SymbolParams, admit_all, params_of

DASHBOARD_FAILED = "dashboard failed"


class DashboardTooSlow(BaseException):
    """Raised into a `dashboard` by a host that can interrupt it. No runner's is called again."""


class StrategySessions:
    """Every runner's instance of one strategy. `on_crash` is told what a failed call raised."""

    def __init__(
        self,
        make_strategy: Callable[[], BaseStrategy],
        params: Mapping[str, Any],
        timeframe: str,
        on_crash: Callable[[str, BaseException], None],
        dashboard_limit: Callable[[], AbstractContextManager[None]] = nullcontext,
        symbol_params: SymbolParams | None = None,
    ) -> None:
        sample = make_strategy()
        self._symbol_params = symbol_params or {}
        self.info = admit(sample, params, timeframe)
        if symbol_params:
            self.info = admit_all(make_strategy, params, symbol_params, timeframe)
        indicator_hook(sample, self.info)  # loads numpy now, and not within a call's deadline
        self._has_dashboard = overrides(sample, "dashboard")
        self._make_strategy = make_strategy
        self._params = params
        self._on_crash = on_crash
        self._dashboard_limit = dashboard_limit
        self._sessions: dict[str, StrategySession | PortfolioSession] = {}

    def __contains__(self, runner: str) -> bool:
        return runner in self._sessions

    def strategy_of(self, runner: str) -> BaseStrategy:
        return self._sessions[runner].strategy

    def series_read_by(self, runner: str) -> set[tuple[str, str | None]]:
        return self._sessions[runner].series_read

    def forget(self, runner: str) -> None:
        self._sessions.pop(runner, None)

    def answer(self, call: Call, bootstrap: StrategyBootstrap | None) -> Reply | Failure:
        """A bootstrap gives the runner a new instance. One that cannot go back to its last saved state is dropped."""
        if bootstrap is not None and (failure := self.bootstrap(call, bootstrap)):
            return failure
        session = self._sessions[call.runner]
        try:
            reply = session.answer(call)
            if self._has_dashboard:
                reply.figures = session.figures(self._dashboard)
            return reply
        except (Exception, SystemExit) as error:
            return self._failed("raised", call, error)
        finally:
            if session.saved is None:
                self.forget(call.runner)

    def bootstrap(self, call: Call, bootstrap: StrategyBootstrap) -> Failure | None:
        """Give the runner a new instance, for this call to be answered on."""
        self.forget(call.runner)
        try:
            session = self._new_session(bootstrap)
            session.init(call, first=bootstrap.state is None)
        except (Exception, SystemExit) as error:
            return self._failed("raised", call, error)
        try:
            if bootstrap.state is not None:
                session.restore(bootstrap.state)
        except (Exception, SystemExit) as error:
            return self._failed("state", call, error)
        self._sessions[call.runner] = session
        return None

    def _new_session(self, bootstrap: StrategyBootstrap) -> "StrategySession | PortfolioSession":
        strategy = self._make_strategy()
        if isinstance(strategy, PortfolioStrategy):
            return PortfolioSession(strategy, self._params, self._symbol_params, self.info, bootstrap)
        assert isinstance(strategy, Strategy)
        params = params_of(bootstrap.symbol, self._params, self._symbol_params)
        return StrategySession(strategy, params, self.info, bootstrap)

    def _dashboard(self, strategy: Any, env: Any) -> Figures:
        try:
            with self._dashboard_limit():
                shown = list((strategy.dashboard(env) or {}).items())[:MAX_FIGURES]
                return {str(name)[:LONGEST_LABEL]: _figure(value) for name, value in shown}
        except (Exception, SystemExit, DashboardTooSlow) as error:
            self._has_dashboard = not isinstance(error, DashboardTooSlow)
            return {DASHBOARD_FAILED: summary(error)}

    def _failed(self, kind: Literal["raised", "state"], call: Call, error: BaseException) -> Failure:
        if not isinstance(error, StateError):
            self._on_crash(call.runner, error)
        return Failure(kind, summary(error))


class StrategySession(HostedInstance):
    """One runner's strategy instance, with its env and market history."""

    def __init__(
        self, strategy: Strategy, params: Mapping[str, Any], info: StrategyInfo, bootstrap: StrategyBootstrap
    ) -> None:
        super().__init__(strategy)
        self.strategy = strategy
        self._buffer = CommandBuffer()
        self.market = market_for(info, bootstrap.symbol, bootstrap.timeframe, strategy)
        self.market.load(bootstrap.history)
        self.series_read = self.market.series_read
        self._env = TradingEnv(
            Book(),
            self.market,
            self._submit,
            symbol=bootstrap.symbol,
            direction=bootstrap.direction,
            params=bind(strategy, params),
            config=params,
        )
        options = CreateTradingEnvOptions(self._env.get_config(), bootstrap.symbol, bootstrap.timeframe)
        self._hooks_env = strategy.create_trading_env(self._env, options)

    def init(self, call: Call, *, first: bool) -> None:
        """After a restart, `init` sees an empty book, as it did at first, and its orders are ignored."""
        self._env.book = call.book if first else Book(balance=call.book.balance, market=call.book.market)
        self._env.price = call.price
        self.strategy.init(self._hooks_env)
        if not first:
            self._buffer = CommandBuffer()

    def answer(self, call: Call) -> Reply:
        env = self._env
        for closed in call.bars:
            self.market.append(closed)
        env.book, env.bar_index, env.price, env.tearing_down = call.book, call.bar_index, call.price, call.tearing_down
        attributes, reason = vars(self.strategy).copy(), env.reason
        try:
            self._tell(call.event)
            self.saved = self._keeper.save()
            return Reply(self.saved, self._buffer.commands, env.reason)
        except BaseException:
            env.reason = reason
            self._roll_back(attributes)
            raise
        finally:
            self._buffer = CommandBuffer()

    def figures(self, dashboard: Callable[[Strategy, TradingEnv], Figures]) -> Figures:
        """Call the dashboard, and undo whatever it changed."""
        attributes, reason = vars(self.strategy).copy(), self._env.reason
        figures = dashboard(self.strategy, self._hooks_env)
        self._buffer = CommandBuffer()
        self._env.reason = reason
        self._undo_dashboard(attributes)
        return figures

    def _tell(self, event: StrategyEvent) -> None:
        strategy, env = self.strategy, self._hooks_env
        match event:
            case BarClosed():
                self._env.reason = None
                strategy.on_bar(self._env.get_current_bar(), self.market.averages(), env)
            case OrderFilled() | PositionClosed() | OrderRejected():
                notify(strategy, event, env)
            case ExternalCommand():
                strategy.on_external_command(event.command, env)
            case TeardownBegan():
                strategy.on_teardown(env)
            case Started():
                pass
            case _:
                assert_never(event)

    def _submit(self, command: Command) -> None:
        self._buffer.add(command)
        env, market = self._env, self.market
        apply_command(env.book, command, env.price or market.close or 0.0, market.time, env.bar_index)


def _figure(value: object) -> str | float | None:
    if isinstance(value, Real) and not isinstance(value, bool):
        return float(value) if math.isfinite(value) else None
    return None if value is None else str(value)[:LONGEST_LABEL]
