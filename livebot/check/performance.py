"""One run over the sample market: the strategy is called as a live runner calls it, and filled as a backtest is."""

from copy import copy
from inspect import signature
from typing import Any

from livebot.backtest.paper import PaperStrategyRunner
from livebot.book.averages import MaValues
from livebot.book.book import Book
from livebot.book.commands import Command, NewEntry
from livebot.book.history import History
from livebot.book.market import MarketView
from livebot.book.notices import FilledOrder, RejectedOrder
from livebot.check.findings import Stage
from livebot.check.memory import remembered
from livebot.check.sample import SampleMarket
from livebot.strategy import calls
from livebot.strategy.base import Strategy
from livebot.strategy.env import TradingEnv
from livebot.strategy.faults import StateError, StrategyCrashed, strategy_traceback
from livebot.strategy.session import DASHBOARD_FAILED, Sessions
from livebot.worker.job import Job
from ports.market import Bar, ClosedBar, canonical_timeframe
from ports.records import Trade

_RUNNER = "sample"
_SERIES_READ_BY = {
    "get_oi_close": "oi",
    "get_oi_ohlc": "oi",
    "get_oi_ohlc_history": "oi",
    "get_liq_long_usd": "liq_long",
    "get_liq_short_usd": "liq_short",
    "get_long_short_ratio": "lsr",
    "get_current_funding_rate": "funding",
    "get_recent_funding_rates": "funding",
    "get_volume_24h": "volume_24h",
    "get_volume24h": "volume_24h",
    "get_aux_history": None,  # its first argument names the series
}


class Performance(Strategy):
    """Stands in for the strategy in a paper runner, and passes each hook on as a call."""

    def __init__(self, job: Job, stage: Stage) -> None:
        self.commands: list[tuple[int, Command]] = []  # with the index of their bar
        self.rejections: list[RejectedOrder] = []
        self.series_read: set[tuple[str, str]] = set()  # with their timeframes
        self.dashboard_fault: object = None
        self.index = -1
        self._job, self._stage = job, stage
        self._saved: str | None = None
        self._tearing_down = False
        self._new_bars: list[ClosedBar] = []
        self._crash: BaseException | None = None
        self._sessions = self._load()
        self.info = info = self._sessions.info
        self.name, self.capabilities = info.name, info.capabilities

        self._sample = sample = SampleMarket(stage.timeframe, info, stage.price)
        self._market = MarketView(stage.timeframe, info.required_timeframes, info.history_limit)
        earlier = [sample.bar(index) for index in range(-info.history_limit, 0)]
        self._market.load(History(earlier, sample.context(-1, len(earlier))))
        self.warmup_bars = 1  # gives `init` a price
        self.paper = PaperStrategyRunner(
            self, stage.timeframe, stage.direction, initial_balance=stage.balance, limits=stage.limits
        )
        self.paper.feed_closed_bar(earlier[-1])

    @property
    def bars(self) -> int:
        return self.index + 1

    def play_bar(self) -> None:
        self._job.progress(self.index, 0)
        self.paper.feed_closed_bar(self._sample.bar(self.index + 1))

    def restart(self) -> set[str]:
        """Load the files anew and restore the saved state. Returns the names of what came back changed."""
        before = remembered(self._sessions.strategy_of(_RUNNER))
        self._sessions = self._load()
        self._call(calls.Started(), self.paper.env)
        after = remembered(self._sessions.strategy_of(_RUNNER))
        return {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)}

    def tear_down(self) -> None:
        self._tearing_down = True
        self.paper.send(calls.TeardownBegan())

    def init(self, env: TradingEnv) -> None:
        self._call(calls.Started(), env)

    def on_bar(self, bar: Bar, ma: MaValues, env: TradingEnv) -> None:
        self.index += 1
        self._new_bars.append(closed := ClosedBar(bar, self._sample.context(self.index)))
        self._market.append(closed)
        self._call(calls.BarClosed(), env)

    def on_order_fill(self, order: FilledOrder, env: TradingEnv) -> None:
        self._call(calls.OrderFilled(order), env)

    def on_order_rejected(self, order: RejectedOrder, env: TradingEnv) -> None:
        self.rejections.append(order)
        self._call(calls.OrderRejected(order), env)

    def on_position_closed(self, trade: Trade, env: TradingEnv) -> None:
        self._call(calls.PositionClosed(trade), env)

    def on_external_command(self, command: calls.Happening, env: TradingEnv) -> None:
        self._call(command, env)

    def _load(self) -> Sessions:
        self._job.reload()
        return Sessions(self._watched_strategy, self._job.params, self._stage.timeframe, self._note_crash)

    def _watched_strategy(self) -> Any:
        strategy: Any = self._job.make_strategy()
        wrap = strategy.create_trading_env
        strategy.create_trading_env = lambda env, options: wrap(_WatchedEnv(env, self.series_read), options)
        return strategy

    def _note_crash(self, runner: str, error: BaseException) -> None:
        self._crash = error

    def _call(self, happening: calls.Happening, env: TradingEnv) -> None:
        stage, real = self._stage, env.book
        orders = {key: copy(order) for key, order in real.orders.items()}
        book = Book(orders, {key: copy(held) for key, held in real.positions.items()}, real.last_id, env.get_balance())
        call = calls.Call(_RUNNER, happening, book, self.index, self._new_bars, env.price, self._tearing_down)
        self._new_bars = []
        seat = None
        if _RUNNER not in self._sessions:
            seat = calls.Seat(stage.symbol, stage.direction, stage.timeframe, self._market.export(), self._saved)
        outcome = self._sessions.answer(call, seat)
        if isinstance(outcome, calls.Failure):
            where = f"on sample bar {self.index}" if self.index >= 0 else "before the first sample bar"
            if self._crash:
                raise StrategyCrashed(f"The strategy crashed {where}.\n{strategy_traceback(self._crash)}")
            raise StateError(f"The strategy's state failed {where}: {outcome.message}.")
        self._saved = outcome.state
        self.dashboard_fault = self.dashboard_fault or (outcome.figures or {}).get(DASHBOARD_FAILED)
        real.last_id = book.last_id
        for command in outcome.commands:
            if not (self._tearing_down and isinstance(command, NewEntry)):
                self.commands.append((self.index, command))
                env.submit(command)


class _WatchedEnv:
    """Notes which series are read through it."""

    def __init__(self, env: TradingEnv, series_read: set[tuple[str, str]]) -> None:
        self._env, self._series_read = env, series_read

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._env, name)
        if name not in _SERIES_READ_BY:
            return member

        def read(*positional: Any, **named: Any) -> Any:
            value = member(*positional, **named)
            given = signature(member).bind(*positional, **named).arguments
            timeframe = canonical_timeframe(given.get("resolution") or self._env.timeframe)
            self._series_read.add((_SERIES_READ_BY[name] or given["kind"], timeframe))
            return value

        return read
