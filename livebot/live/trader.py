"""`Trader`: a whole bot, given its ports. It owns the runners and every task that serves them."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator

from livebot.book.limits import RiskLimits
from livebot.errors import OperationFailed, UserError
from livebot.live.account import Account
from livebot.live.control import Control
from livebot.live.health import faults, start_obstacle
from livebot.live.loss_limit import LossLimit
from livebot.live.membership import Membership
from livebot.live.reconciler import Reconciler
from livebot.live.reporting import runner_status
from livebot.live.roster import Roster
from livebot.live.routing import Router
from livebot.live.runner import LiveStrategyRunner
from livebot.live.saved import SavedBot
from livebot.live.settings import TraderSettings
from livebot.live.status import BotStatus, RunnerStatus
from livebot.live.tasks import wait_briefly
from livebot.live.upkeep import Upkeep
from livebot.live.watchdog import Watchdog
from livebot.strategy.calls import Seat, StrategyHost
from ports.execution import LiveExecutionPort, ReadFailed
from ports.market import Bar, MarketFeed
from ports.records import AlertSink, Recorder

__all__ = ["Trader", "TraderSettings"]

STOP_SECONDS = 15.0
_COVER_FIRST_SECONDS = 1.0
_SLOW_START_SECONDS = 30.0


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
        self._account = account = Account(settings, saved, port, host, journal, alerts)
        self._feed = feed
        self.runners = Roster(account.ids)
        self._reconciler = Reconciler(account, self.runners, self._after_round)
        self._watchdog = Watchdog(account, self.runners)
        self._upkeep = Upkeep(account, self.runners)
        self._loss_limit = LossLimit(account, self.runners, self._reconciler, self._upkeep)
        self._router = Router(account, self.runners, self._reconciler, self._upkeep, self._loss_limit)
        self._control = control = Control(account, self.runners, self._reconciler)
        self._membership = members = Membership(account, self.runners, self._reconciler, self._upkeep, feed)
        self.ready = asyncio.Event()

        self.latencies, self.event_observers = account.latencies, account.event_observers
        self.on_funding = self._upkeep.on_funding  # for a port that knows of a payment before it is read
        self.bar_observers = self._router.bar_observers
        self.add_symbol, self.retire_symbol = members.add_symbol, members.retire_symbol
        self.pause, self.resume, self.flatten = control.pause, control.resume, control.flatten
        self.teardown, self.adopt, self.send = control.teardown, control.adopt, control.send

        members.restore(saved)
        for symbol in settings.symbols:
            self.add_symbol(symbol)
        self._loss_limit.review()

    # Life cycle

    async def run(self) -> None:
        """Trade until cancelled, which is as abrupt as a crash: call `stop` first."""
        account = self._account
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(account.saver.run(), name="saver")
                tasks.create_task(self._reconciler.run(), name="reconciler")
                tasks.create_task(account.port.run(self._router), name="port")
                tasks.create_task(self._upkeep.run(), name="upkeep")
                tasks.create_task(self._feed.run(self._router), name="feed")
                tasks.create_task(self._loss_limit.run(), name="loss limit")
                tasks.create_task(self._report_slow_start(), name="start")
                await self._start()
        except ExceptionGroup as group:
            raise next((error for error in group.exceptions if isinstance(error, UserError)), group) from None
        finally:
            account.write_log()
            for runner in self.runners:
                runner.close()

    async def _start(self) -> None:
        await self._reconciler.next_round()
        if any(runner.ledger.busy for runner in self.runners):  # stops go ahead of any history
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_COVER_FIRST_SECONDS):
                    await self._until(lambda runner: runner.core.reconciled)
        await self._membership.start_feeding()
        await self._upkeep.settings_read.wait()
        await self._upkeep.balance_read.wait()
        await self._until(lambda _: self._reconciler.stream_since is not None)
        await self._reconciler.next_round()
        await self._until(lambda runner: runner.core.reconciled and runner.conversation.started)
        await self._until(lambda runner: runner.conversation.has_history)
        await self._account.saver.flush()
        self._loss_limit.review()
        self.ready.set()
        if self._account.state.tearing_down:
            with contextlib.suppress(OperationFailed, UserError):  # a full disk has its own alert; or it was resumed
                await self.teardown()

    async def _report_slow_start(self) -> None:
        """Loading many symbols takes minutes, so only an obstacle that stays the same is alerted."""
        account, before = self._account, None
        while not self.ready.is_set():
            await wait_briefly(self.ready, _SLOW_START_SECONDS / 2)
            obstacle = None if self.ready.is_set() else start_obstacle(account, self.runners, self._reconciler)
            told = any(kind in ("outage", "key_refused") for kind, _ in account.alarms.standing)
            if obstacle and obstacle == before and not told:
                account.alarms.begin(account.alert("start_delayed", f"The bot cannot start trading: {obstacle}."))
            before = obstacle
        account.alarms.end("start_delayed")

    async def stop(self) -> bool:
        """Leave only exits on the exchange, as nothing would protect a later fill. False if that is not confirmed."""
        account = self._account
        account.stopping = True
        for runner in self.runners:
            runner.sync()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(STOP_SECONDS):
                if any(runner.ledger.busy for runner in self.runners):
                    await self._reconciler.next_round()  # a stop may have gone without a word
                await self._until(_may_stop)
                await self.settled()
                account.state.stopped_cleanly = True
        unclean = [runner for runner in self.runners if not _may_stop(runner)]
        for runner in unclean:
            message = "The bot stopped before the exchange confirmed that its entries are gone and its stops rest."
            account.alarms.once(runner.alert("unclean_stop", message))
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(5):
                await account.saver.finish()
                await self._upkeep.save_bars()
        return not unclean

    def idle(self) -> bool:
        return not any(runner.turn.work for runner in self.runners)

    async def settled(self, symbol: str | None = None) -> None:
        """Wait until no strategy call, request or short back-off is pending."""
        for _ in range(2):  # a fill may trip the limit, whose closes are then waited for
            await self._loss_limit.settled()
            for runner in self.runners if symbol is None else list(self.runners.of(symbol)):
                await runner.settled()

    async def save(self) -> bool:
        return await self._account.saver.flush()

    async def _until(self, holds: Callable[[LiveStrategyRunner], bool]) -> None:
        wait = 0.005
        while not all(holds(runner) for runner in self.runners):
            await asyncio.sleep(wait)
            wait = min(wait * 1.5, 0.5)

    def _after_round(self) -> None:
        self._loss_limit.review()
        self._watchdog.look()
        if self.ready.is_set() and not any(r.conversation.bars or r.plan.unsent for r in self.runners):
            self._account.state.stale = False
        self._membership.release_finished()

    @property
    def symbols(self) -> list[str]:
        return list(self.runners.by_symbol)

    # Reloading

    def seats(self) -> dict[str, Seat]:
        return {runner.name: runner.conversation.seat() for runner in self.runners}

    async def swap_host(self, host: StrategyHost, *, reset_state: bool = False, symbol: str | None = None) -> None:
        """Go on with another strategy. Positions and stops are untouched. `symbol` limits the reset."""
        self._account.host = host
        for runner in self.runners:
            with runner.turn:
                if reset_state and symbol in (None, runner.ledger.symbol):
                    runner.ledger.strategy_state = None
                runner.take_settings()
                runner.conversation.on_new_host()
        self._membership.fetch_missing_history()
        await self._account.saver.flush()

    def set_limits(self, limits: RiskLimits) -> None:
        self._account.settings.limits = limits
        for runner in self.runners:
            with runner.turn:
                runner.take_settings()
        self._loss_limit.review()

    async def set_leverage(self, symbol: str, leverage: int) -> str | None:
        """Why the leverage is not as asked, if it is not. The earlier one then stays in force."""
        leverages = self._upkeep.leverage
        before, leverages[symbol] = leverages.get(symbol), leverage
        try:
            fault = await self._upkeep.prepare(symbol)
        except ReadFailed as failure:
            fault = str(failure)
        if fault:
            del leverages[symbol]
            if before:
                leverages[symbol] = before
            self._upkeep.symbol_added(symbol)
        return fault

    # Status

    @property
    def torn_down(self) -> bool:
        return self._control.torn_down

    def progress_age(self) -> float:
        """Seconds since the reconciler last finished a round, whether or not the exchange answered."""
        return self._account.loop.time() - self._reconciler.progress_at

    def summary(self) -> BotStatus:
        """The status without its runners."""
        account = self._account
        found = faults(account, self.runners)
        if not self.ready.is_set() and (obstacle := start_obstacle(account, self.runners, self._reconciler)):
            found.append(f"Starting: {obstacle}.")
        equity = account.balance + account.totals.unrealised
        return BotStatus(
            account.port.now(), self.ready.is_set(), account.balance, equity, account.day_result, found, []
        )

    def runner_statuses(self, symbol: str | None = None) -> Iterator[RunnerStatus]:
        return (runner_status(runner, self._account.port.now()) for runner in self.runners.select(symbol))

    def status(self, symbol: str | None = None) -> BotStatus:
        status = self.summary()
        status.runners = list(self.runner_statuses(symbol))
        return status

    def bars(self, symbol: str) -> list[Bar]:
        talk = self.runners.select(symbol)[0].conversation
        held = talk.market.export().bars
        return held + [closed.bar for closed in talk.bars if not held or closed.bar.time > held[-1].time]


def _may_stop(runner: LiveStrategyRunner) -> bool:
    ledger = runner.ledger
    entries = any(order.role == "entry" and order.outstanding for order in ledger.orders.values())
    unsure = ledger.busy and not runner.core.reconciled
    unsure |= any(order.role == "stop" and order.suspect and not order.withdrawn for order in ledger.orders.values())
    return not (entries or unsure or runner.plan.wants_cover or any(lot.closing for lot in ledger.lots.values()))
