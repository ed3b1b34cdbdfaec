"""One run over the sample market: the strategy is called as a live runner calls it, and filled as a backtest is."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from msgspec.structs import replace

from livebot.backtest.bar_by_bar import PaperStrategyRunner
from livebot.book.apply import entry_of
from livebot.book.averages import MaValues
from livebot.book.book import Book, Entry, order_id_of, side_opened_by
from livebot.book.commands import Command, NewEntry, SetStopLoss
from livebot.book.history import History
from livebot.book.notices import FilledOrder, RejectedOrder
from livebot.check.bare_entries import has_level
from livebot.check.findings import SampleSetup
from livebot.check.sample_market import SampleMarket
from livebot.check.unsaved_state import remembered
from livebot.strategy import calls
from livebot.strategy.base import BaseStrategy, Strategy
from livebot.strategy.env import TradingEnv
from livebot.strategy.faults import StateError, StrategyCrashed, strategy_traceback
from livebot.strategy.markets import market_for
from livebot.strategy.session import DASHBOARD_FAILED, StrategySessions
from livebot.worker.job import Job
from ports.market import Bar, ClosedBar
from ports.records import Trade

RUNNER = "sample"


class Rehearsal(ABC):
    """What a run of either kind of strategy has: its sessions, which it can restart, and a record of what they did."""

    def __init__(self, job: Job, setup: SampleSetup) -> None:
        self.commands: list[tuple[int, tuple[str, Command]]] = []  # with the index of their bar, and their symbol
        self.rejections: list[RejectedOrder] = []
        self.crossed_levels: list[str] = []  # what was wrong with each entry that would exit as it filled
        self.bare_entries: list[Entry] = []  # those that had no stop level when the call that placed them ended
        self.dashboard_fault: object = None
        self.index = -1
        self.with_missing_bars = False
        self._job, self._setup = job, setup
        self._saved: str | None = None
        self._tearing_down = False
        self._crash: BaseException | None = None
        self._sessions = self._load()
        self.info = self._sessions.info

    @property
    def bars(self) -> int:
        return self.index + 1

    @property
    def strategy(self) -> BaseStrategy:
        return self._sessions.strategy_of(RUNNER)

    @property
    def series_read(self) -> set[tuple[str, str | None]]:
        return self._sessions.series_read_by(RUNNER)

    @property
    @abstractmethod
    def books(self) -> list[Book]: ...

    @property
    @abstractmethod
    def trades(self) -> list[Trade]: ...

    @abstractmethod
    def play_bar(self) -> None: ...

    @abstractmethod
    def tear_down(self) -> None: ...

    @abstractmethod
    def _start_again(self) -> None: ...

    def restart(self) -> set[str]:
        """Load the files anew and restore the saved state. Returns the names of what came back changed."""
        before = remembered(self.strategy)
        self._sessions = self._load()
        self._start_again()
        after = remembered(self.strategy)
        return {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)}

    def _load(self) -> StrategySessions:
        self._job.reload()
        job, timeframe = self._job, self._setup.timeframe
        return StrategySessions(
            job.make_strategy, job.params, timeframe, self._note_crash, symbol_params=job.symbol_params
        )

    def _note_crash(self, runner: str, error: BaseException) -> None:
        self._crash = error

    def _answer(self, call: calls.Call, bootstrap: calls.StrategyBootstrap | None) -> calls.Reply:
        outcome = self._sessions.answer(call, bootstrap)
        if isinstance(outcome, calls.Failure):
            where = f"on sample bar {self.index}" if self.index >= 0 else "before the first sample bar"
            if self._crash:
                raise StrategyCrashed(f"The strategy crashed {where}.\n{strategy_traceback(self._crash)}")
            raise StateError(f"The strategy's state failed {where}: {outcome.message}.")
        self._saved = outcome.state
        self.dashboard_fault = self.dashboard_fault or (outcome.figures or {}).get(DASHBOARD_FAILED)
        return outcome

    def _pass_on(self, commands: list[Command], env: TradingEnv) -> None:
        entries = []
        for command in commands:
            if not (self._tearing_down and isinstance(command, NewEntry)):
                self.commands.append((self.index, (env.symbol, command)))
                if isinstance(command, NewEntry):
                    entries.append(entry_of(command, env.market_price or 1.0, self.index))
                    self.crossed_levels += _crossed_levels(entries[-1])
                env.submit(command)
        stopped = {order_id_of(each.position_id) for each in commands if isinstance(each, SetStopLoss)}
        self.bare_entries += (
            each for each in entries if not (each.id in stopped or has_level(each, entries, env.book))
        )


class SampleRun(Rehearsal, Strategy):
    """Stands in for the strategy in a paper runner, and passes each hook on to a `StrategySession`."""

    def __init__(self, job: Job, setup: SampleSetup, *, without_pools: bool = False) -> None:
        super().__init__(job, setup)
        info = self.info
        self._new_bars: list[ClosedBar] = []
        self.name, self.capabilities = info.name, info.capabilities

        self._sample = sample = SampleMarket(
            setup.timeframe, replace(info, required_pools={}) if without_pools else info, setup.price
        )
        self._market = market_for(info, setup.symbol, setup.timeframe)
        earlier = [sample.bar(index) for index in range(-info.history_limit, 0)]
        self._market.load(History(earlier, sample.context(-1, len(earlier))))
        self.warmup_bars = 1  # gives `init` a price
        self.paper = PaperStrategyRunner(
            self, setup.timeframe, setup.direction, initial_balance=setup.balance, limits=setup.limits
        )
        self.paper.feed_closed_bar(earlier[-1])

    @property
    def books(self) -> list[Book]:
        return [self.paper.env.book]

    @property
    def trades(self) -> list[Trade]:
        return self.paper.trades

    def play_bar(self) -> None:
        self._job.progress(self.index, 0)
        self.paper.feed_closed_bar(self._sample.bar(self.index + 1))

    def tear_down(self) -> None:
        self._tearing_down = True
        self.paper.send(calls.TeardownBegan())

    def init(self, env: TradingEnv) -> None:
        self._call(calls.Started(), env)

    def on_bar(self, bar: Bar, ma: MaValues, env: TradingEnv) -> None:
        self.index += 1
        context = self._sample.context(self.index)
        if self.with_missing_bars:
            context.symbols.clear()
        self._new_bars.append(closed := ClosedBar(bar, context))
        self._market.append(closed)
        self._call(calls.BarClosed(), env)

    def on_order_fill(self, order: FilledOrder, env: TradingEnv) -> None:
        self._call(calls.OrderFilled(order), env)

    def on_order_rejected(self, order: RejectedOrder, env: TradingEnv) -> None:
        self.rejections.append(order)
        self._call(calls.OrderRejected(order), env)

    def on_position_closed(self, trade: Trade, env: TradingEnv) -> None:
        self._call(calls.PositionClosed(trade), env)

    def on_external_command(self, command: calls.StrategyEvent, env: TradingEnv) -> None:
        self._call(command, env)

    def _start_again(self) -> None:
        self._call(calls.Started(), self.paper.env)

    def _call(self, event: calls.StrategyEvent, env: TradingEnv) -> None:
        setup, real = self._setup, env.book
        book = real.copy()
        book.balance, book.free_margin = env.get_balance(), env.get_free_margin()
        book.liquidation_price = env.get_liquidation_price()
        call = calls.Call(RUNNER, event, book, self.index, self._new_bars, env.price, self._tearing_down)
        self._new_bars = []
        bootstrap = None
        if RUNNER not in self._sessions:
            bootstrap = calls.StrategyBootstrap(
                setup.symbol, setup.direction, setup.timeframe, self._market.export(), self._saved
            )
        outcome = self._answer(call, bootstrap)
        real.last_id = book.last_id
        self._pass_on(outcome.commands, env)


def _crossed_levels(entry: Entry) -> Iterator[str]:
    side = side_opened_by(entry.side)
    gain = 1 if side == "long" else -1
    for name, level, towards in (("stop_loss", entry.stop, -gain), ("take_profit", entry.take_profit, gain)):
        if level and (level.price - entry.price) * towards <= 0:
            yield f"a {side} at {entry.price:g} with {name}={level.price:g}"
