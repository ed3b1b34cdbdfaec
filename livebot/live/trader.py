"""`Trader`: a whole bot, given its ports. It owns the runners and every task that serves them."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from functools import partial

from livebot.errors import OperationFailed, UserError
from livebot.live.context import BotContext, TraderSettings
from livebot.live.control import OperatorControl
from livebot.live.coordinator.coordinator import Coordinator
from livebot.live.coordinator.portfolio_driver import PORTFOLIO, PortfolioDriver
from livebot.live.monitor.health import faults
from livebot.live.monitor.loss_limit import LossLimit
from livebot.live.monitor.watchdog import Watchdog
from livebot.live.reconcile.account_poller import AccountPoller
from livebot.live.reconcile.reconciler import Reconciler
from livebot.live.registry import RunnerRegistry
from livebot.live.router import EventRouter
from livebot.live.snapshot.schema import SavedBot
from livebot.live.status import BotStatus, RunnerStatus
from livebot.live.symbols import SymbolManager
from livebot.risk.limits import RiskLimits
from livebot.strategy.calls import StrategyBootstrap, StrategyHost
from livebot.strategy.declarations import require_one_direction
from ports.execution import LiveExecutionPort, ReadFailed
from ports.market import Bar, MarketFeed
from ports.records import AlertSink, Recorder
from ports.waiting import move_on_after, poll_until, wait_briefly

__all__ = ["Trader", "TraderSettings"]

STOP_SECONDS = 15.0
_COVER_FIRST_SECONDS = 1.0
_SLOW_START_SECONDS = 30.0
_RATE_WINDOW_SECONDS = 70.0  # a spent budget is back within a minute
_until = partial(poll_until, every=0.05)


class Trader:
    """Make it inside the event loop that will run it."""

    def __init__(
        self,
        settings: TraderSettings,
        *,
        saved: SavedBot,
        port: LiveExecutionPort,
        feed: MarketFeed,
        host: StrategyHost,
        journal: Recorder,
        alerts: AlertSink,
    ) -> None:
        self._bot = bot = BotContext(settings, saved, port, host, journal, alerts)
        self._feed = feed
        self.runners = RunnerRegistry(bot.ids)
        self._reconciler = Reconciler(bot, self.runners, self._after_round)
        self._watchdog = Watchdog(bot, self.runners)
        self._poller = AccountPoller(bot, self.runners)
        self._loss_limit = LossLimit(bot, self.runners, self._reconciler, self._poller)
        self._router = EventRouter(bot, self.runners, self._reconciler, self._poller, self._loss_limit)
        self._control = control = OperatorControl(bot, self.runners, self._reconciler)
        self._symbols = symbols = SymbolManager(bot, self.runners, self._reconciler, self._poller, feed)
        self.ready = asyncio.Event()
        require_one_direction(host.info, settings.directions)
        self.coordinator = Coordinator(bot, self.runners)
        self._portfolio = PortfolioDriver(bot, self.runners, self.coordinator) if host.info.portfolio else None

        self.latency_observers, self.event_observers = bot.latency_observers, bot.event_observers
        self.on_funding = self._poller.on_funding  # for a port that knows of a payment before it is read
        self.bar_observers = self._router.bar_observers
        self.symbol_manager = symbols
        self.add_symbol, self.retire_symbol = symbols.add_symbol, symbols.retire_symbol
        self.pause, self.resume, self.flatten = control.pause, control.resume, control.flatten
        self.finish, self.close_position = control.finish, control.close
        self.teardown, self.adopt, self.send = control.teardown, control.adopt, control.send

        symbols.restore(saved)
        self._loss_limit.review()

    # Life cycle

    async def run(self) -> None:
        """Trade until cancelled, which is as abrupt as a crash: call `stop` first."""
        bot = self._bot
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(bot.snapshot.run(), name="snapshot")
                tasks.create_task(self._reconciler.run(), name="reconciler")
                tasks.create_task(bot.port.run(self._router), name="port")
                tasks.create_task(self._poller.run(), name="account poller")
                tasks.create_task(self._symbols.keep_saving_bars(), name="bar files")
                tasks.create_task(self._feed.run(self._router), name="feed")
                tasks.create_task(self._loss_limit.run(), name="loss limit")
                tasks.create_task(self._report_slow_start(), name="start")
                await self._start()
        except ExceptionGroup as group:
            raise next((error for error in group.exceptions if isinstance(error, UserError)), group) from None
        finally:
            self.coordinator.close()
            if self._portfolio:
                self._portfolio.close()
            for runner in self.runners:
                runner.close()

    async def _start(self) -> None:
        await self._reconciler.next_round()
        if any(runner.view.busy for runner in self.runners):  # stops go ahead of any history
            await _until(lambda: all(runner.view.reconciled for runner in self.runners), _COVER_FIRST_SECONDS)
        await self._symbols.start_feeding()
        await _until(lambda: not self._account_obstacle())
        await self._reconciler.next_round()
        await _until(lambda: not self._start_obstacle())
        await self._bot.snapshot.flush()
        self._loss_limit.review()
        self.ready.set()
        if self._bot.account.tearing_down:
            with contextlib.suppress(OperationFailed, UserError):  # a full disk has its own alert; or it was resumed
                await self.teardown()

    async def _report_slow_start(self) -> None:
        """Loading many symbols takes minutes, so only a start that makes no progress is alerted."""
        bot, before, since = self._bot, None, 0.0
        while not self.ready.is_set():
            await wait_briefly(self.ready, _SLOW_START_SECONDS / 2)
            obstacle, loading, now = self._start_obstacle(), self._count_loading(), bot.loop.time()
            told = any(kind in ("outage", "key_refused") for kind, _ in bot.alarms.standing)
            if (obstacle, loading) != before:
                before, since = (obstacle, loading), now
            elif obstacle and not told and not (loading and now < since + _RATE_WINDOW_SECONDS):
                bot.alarms.begin(bot.alert("start_delayed", f"The bot is not ready: {obstacle}."))
        bot.alarms.end("start_delayed")

    def _count_loading(self) -> int:
        """How many runners wait for their bars, or 0 if the start is held up by anything else."""
        waiting = [runner.view for runner in self.runners if runner.view.start_obstacle()]
        return len(waiting) if all(view.awaits_history for view in waiting) and not self._account_obstacle() else 0

    def _start_obstacle(self) -> str | None:
        """The first thing that the start is waiting for. It names a symbol where it can, so progress changes it."""
        runners = (runner.view.start_obstacle() for runner in self.runners)
        universe = "the universe is being chosen" if self._symbols.awaits_universe else None
        return None if self.ready.is_set() else self._account_obstacle() or next(filter(None, runners), universe)

    def _account_obstacle(self) -> str | None:
        if self._reconciler.failing_since is not None:
            return f"the account cannot be read ({self._reconciler.last_failure})"
        stream = "the account's stream has not connected" if self._reconciler.stream_since is None else None
        return self._bot.balance_fault or self._poller.settings_obstacle or stream

    async def stop(self) -> bool:
        """Leave only exits on the exchange, as nothing would protect a later fill. False if that is not confirmed."""
        bot = self._bot
        bot.stopping = True
        for runner in self.runners:
            runner.sync()
        async with move_on_after(STOP_SECONDS):
            if any(runner.view.busy for runner in self.runners):
                await self._reconciler.next_round()  # a stop may have gone without a word
            await _until(lambda: all(runner.view.may_stop for runner in self.runners))
            await self.settled()
            bot.account.stopped_cleanly = True
        unclean = [runner for runner in self.runners if not runner.view.may_stop]
        for runner in unclean:
            message = "The bot stopped before the exchange confirmed that its entries are gone and its stops rest."
            bot.alarms.once(runner.view.alert("unclean_stop", message))
        async with move_on_after(5):
            await bot.snapshot.finish()
            await self._symbols.save_bars()
        return not unclean

    def idle(self) -> bool:
        return all(runner.idle for runner in self.runners) and (not self._portfolio or self._portfolio.idle)

    async def settled(self, symbol: str | None = None) -> None:
        """Wait until no strategy call, request or short back-off is pending."""
        for _ in range(2):  # a fill may trip the limit, whose closes are then waited for
            await self._loss_limit.settled()
            for runner in self.runners if symbol is None else list(self.runners.of(symbol)):
                await (self._portfolio.settled(runner) if self._portfolio else runner.settled())

    async def save(self) -> bool:
        return await self._bot.snapshot.flush()

    def _after_round(self) -> None:
        self._loss_limit.review()
        self._watchdog.look()
        if self.ready.is_set() and all(runner.view.caught_up for runner in self.runners):
            self._bot.account.stale = False
        self._symbols.release_finished()

    @property
    def symbols(self) -> list[str]:
        return list(self.runners.by_symbol)

    # Reloading

    async def swap_host(self, host: StrategyHost, *, reset_state: bool = False, symbol: str | None = None) -> None:
        """Go on with another strategy. Positions and stops are untouched. `symbol` limits the reset."""
        self._bot.host = host
        for runner in self.runners:
            runner.on_new_strategy(reset_state=reset_state and symbol in (None, runner.symbol))
        if self._portfolio:
            self._portfolio.restart(reset_state=reset_state)
        self._symbols.fetch_missing_history()
        await self._bot.snapshot.flush()

    def instances(self, symbol: str | None = None) -> dict[str, Callable[[], StrategyBootstrap]]:
        """The strategy's instances by name, each with what a host needs to make it."""
        if self._portfolio and symbol:
            raise UserError("--symbol: a portfolio has one state for all its symbols. Leave --symbol out.")
        if self._portfolio:
            return {PORTFOLIO: self._portfolio.bootstrap}
        return {runner.name: runner.bootstrap for runner in self.runners.select(symbol)}

    def set_limits(self, limits: RiskLimits) -> None:
        self._bot.settings.limits = limits
        for runner in self.runners:
            runner.on_new_limits()
        self._loss_limit.review()

    async def set_leverage(self, symbol: str, leverage: int) -> str | None:
        """Why the leverage is not as asked, if it is not. The earlier one then stays in force."""
        leverages = self._poller.leverage
        before, leverages[symbol] = leverages.get(symbol), leverage
        try:
            fault = await self._poller.prepare(symbol)
        except ReadFailed as failure:
            fault = str(failure)
        if fault:
            del leverages[symbol]
            if before:
                leverages[symbol] = before
            self._poller.symbol_added(symbol)
        return fault

    # Status

    @property
    def torn_down(self) -> bool:
        return self._control.torn_down

    def progress_age(self) -> float:
        """Seconds since the reconciler last finished a round, whether or not the exchange answered."""
        return self._bot.loop.time() - self._reconciler.progress_at

    def summary(self) -> BotStatus:
        """The status without its runners."""
        bot = self._bot
        found = faults(bot, self.runners)
        if obstacle := self._start_obstacle():
            found.append(f"Starting: {obstacle}.")
        equity = bot.balance + bot.exposure.unrealised
        free = sum(map(bot.free_margin, bot.margins))
        return BotStatus(
            bot.port.now(),
            self.ready.is_set(),
            bot.balance,
            equity,
            bot.day_result,
            found,
            runners=[],
            free_margin=free,
            margin_used_pct=max(1 - free / equity, 0.0) * 100 if equity > 0 else None,
            balance_read=bool(bot.balances),
            outage=None if self._reconciler.failing_since is None else self._reconciler.last_failure or "no answer",
            loss_limit_reached=bot.account.day.tripped,
        )

    def runner_statuses(self, symbol: str | None = None, direction: str | None = None) -> Iterator[RunnerStatus]:
        return (runner.view.status() for runner in self.runners.select(symbol, direction))

    def status(self, symbol: str | None = None, direction: str | None = None) -> BotStatus:
        status = self.summary()
        status.runners = list(self.runner_statuses(symbol, direction))
        status.universe = self._symbols.universe
        return status

    def bars(self, symbol: str) -> list[Bar]:
        return self.runners.select(symbol)[0].history.bars()

    def forming_range(self, symbol: str) -> tuple[float, float] | None:
        """The lowest and the highest price that have come since the last bar closed."""
        return self._router.forming_ranges.get(symbol)
