"""The daemon, from taking its locks to its clean stop."""

import asyncio
import gc
import os
from contextlib import AsyncExitStack, aclosing, closing, suppress
from pathlib import Path

import msgspec
import structlog
import uvloop

from livebot.config import Config, load_config
from livebot.config.needs import needs_of
from livebot.daemon.alerting import alert_failed_start, build_alerts
from livebot.daemon.assembly import TraderParts, load_saved, open_journal
from livebot.daemon.connection import connect, read_credentials, until_answered
from livebot.daemon.control.address import spare_address
from livebot.daemon.control.operator import carry_out, chosen_symbol
from livebot.daemon.control.requests import CheckHealth, Reload, Request, Send, Status
from livebot.daemon.control.server import serve_spare
from livebot.daemon.health import Health
from livebot.daemon.host.signals import limit_time_to_exit, take_signals
from livebot.daemon.host.watch import watch_for_freezes, watch_the_log
from livebot.daemon.locks import BotLocks, hold_locks
from livebot.daemon.notify import notify
from livebot.daemon.pools import follow_pools
from livebot.daemon.reload import Reloader
from livebot.daemon.state_folder import StateFolder
from livebot.daemon.strategy_loader import StrategyLoader
from livebot.daemon.supervisor import Supervisor
from livebot.daemon.trader_task import TraderTask
from livebot.daemon.universe import UniverseRefresher, resumable
from livebot.daemon.wiring import OptionalServices
from livebot.errors import OperationFailed, UserError
from livebot.live.snapshot.schema import SavedBot
from livebot.live.status import BotStatus
from livebot.live.trader import Trader
from livebot.universe.ranking import allowed
from ports.systemd import Systemd
from ports.waiting import poll_until

log = structlog.get_logger()

_FAILURES_BEFORE_ALERT = 4
_SLOW_START_SECONDS = 30.0
_START_TO_STOP_SECONDS = 10.0
_TEARDOWN_POLL_SECONDS = 0.5
_UNCLEAN = "The exchange has not confirmed that its entries are gone and that its stops rest."


def run_daemon(path: Path) -> None:
    try:
        daemon = Daemon(load_config(path))
    except UserError as error:
        uvloop.run(alert_failed_start(path.absolute(), error))
        raise
    uvloop.run(daemon.run())


class Daemon:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._credentials = read_credentials(config)
        self._alerts = build_alerts(config)
        self._optional = OptionalServices(config, self._alerts)
        self._loader = StrategyLoader(config, self._alerts)
        self._background = Supervisor(self._alerts)
        self._systemd = Systemd()
        self._health = Health()
        self._health.include(lambda: [self._loader.fault, *self._alerts.faults(), *self._background.faults()])
        self._running: TraderTask | None = None
        self._started = asyncio.Event()
        self._safe_to_stop = False  # the saved state shows no entry resting and no fill without its stop
        self._failed_connects = 0
        self._stopping = False
        self._stop_asked = asyncio.Event()

    async def run(self) -> None:
        """Returns after a clean stop: on a signal, or at the end of a teardown. Any other end is alerted."""
        take_signals(self._stop, lambda: self._background.start("reload", self._reload_on_signal))
        async with aclosing(self._background) as background:
            background.start("alert delivery", self._alerts.run)
            background.start("watchdog", lambda: self._systemd.run(self._health.progressing))
            background.start("start-up watch", self._alert_slow_start)
            background.start("freeze watch", lambda: watch_for_freezes(self._alerts))
            background.start("log watch", lambda: watch_the_log(self._alerts))
            try:
                await self._live_until_stopped()
            except Exception as error:
                what = "has stopped" if self._running else "cannot start"
                notify(self._alerts, "bot_failed", f"The bot {what}; stops on the exchange stay. {_in_words(error)}")
                raise
            else:
                self._refuse_unclean_stop()
            finally:
                await self._alerts.drain()
        log.info("stopped")

    async def _live_until_stopped(self) -> None:
        """What joins the stack last ends first: the services, the trader, the worker, the journal, control, locks."""
        async with AsyncExitStack() as stack:
            living = asyncio.create_task(self._live(stack), name="daemon")
            living.add_done_callback(lambda _: self._stop_asked.set())
            await self._stop_asked.wait()
            self._stopping = True
            self._systemd.stopping()
            limit_time_to_exit()
            # Only a trader can cancel what a crash has left resting, so start-up gets the time to make one.
            await poll_until(
                lambda: living.done() or self._running or self._safe_to_stop, _START_TO_STOP_SECONDS, every=0.01
            )
            living.cancel()
            with suppress(asyncio.CancelledError):
                await living

    def _refuse_unclean_stop(self) -> None:
        if self._running is None and not self._safe_to_stop:
            message = f"The bot was stopped before it could start. {_UNCLEAN} {self._health.waiting_for}"
        elif self._running and not self._running.stopped_cleanly:
            message = f"The bot did not stop cleanly. {_UNCLEAN}"
        else:
            return
        if not any(alert.kind == "unclean_stop" for alert in self._alerts.recent):
            notify(self._alerts, "unclean_stop", message, "flatten")
        raise OperationFailed(f"{message} Start it again, or run `livebot flatten`.")

    async def _live(self, stack: AsyncExitStack) -> None:
        config = self._config
        locks = stack.enter_context(hold_locks(config, self._credentials, "run"))
        folder = StateFolder(config.state_dir, locks.folder_lock, self._answer, self._alerts)
        await (await stack.enter_async_context(aclosing(folder))).listen()
        if spare := spare_address(config.state_dir, config.name):
            with suppress(OSError):  # taken by a bot that has lost this folder, which the account locks will name
                await stack.enter_async_context(serve_spare(spare, self._answer))
        self._health.include(lambda: [folder.fault])
        saved = await asyncio.to_thread(load_saved, config)
        self._safe_to_stop = not saved.busy or saved.state.account.stopped_cleanly
        await locks.take_at_start(saved)
        log.info("starting", bot=config.name, mode=config.mode, venue=config.exchange.venue, pid=os.getpid())
        log.debug("config", **config.model_dump(mode="json", exclude_none=True))
        await self._trade(stack, saved, locks, folder)

    async def _trade(self, stack: AsyncExitStack, saved: SavedBot, locks: BotLocks, folder: StateFolder) -> None:
        config = self._config
        journal = open_journal(config, self._alerts)
        stack.push_async_callback(journal.close)
        self._alerts.record_with(journal.alert)
        loader = stack.enter_context(closing(self._loader))
        loading = asyncio.create_task(loader.start(busy=saved.busy), name="strategy")
        stack.callback(loading.cancel)
        await loader.spawned.wait()  # the worker then loads while this process imports ccxt
        early = await stack.enter_async_context(aclosing(Supervisor(self._alerts)))
        self._health.include(early.faults)
        early.start("journal", lambda: journal.run(lambda: self._running is None or self._running.trader.idle()))
        self._optional.start_early(early, journal, self._health)

        async def on_failure(reason: str) -> None:
            self._on_unreachable(reason)
            await asyncio.shield(loading)  # a broken strategy is reported without waiting for the exchange

        self._health.waiting_for = f"The bot is waiting for {config.exchange.venue} to answer."
        exchange = await connect(stack, config, self._credentials, on_failure)
        await until_answered(config, lambda: locks.take_positions(exchange, saved), on_failure)
        self._health.waiting_for = "The strategy is still loading."
        host = await loading
        needs = needs_of(config, host.info)
        pools = await follow_pools(
            stack, host.info.required_pools, config.timeframe, exchange.now, self._alerts, self._health, busy=saved.busy
        )
        parts = TraderParts(config, self._credentials, saved, exchange, journal, self._alerts)
        chosen = None
        if config.universe:
            markets = allowed(config.universe, exchange.symbols(), config.symbols)
            chosen = await resumable(saved.state.account.universe, markets, locks.take)
        else:
            saved.state.account.universe = None
        trader = parts.build(host, exchange.feed(config.timeframe, needs), chosen, pools)
        self._reloader = Reloader(config, trader, exchange, loader, locks, host.info)
        self._health.follow(trader, journal)
        self._running = running = TraderTask(trader)
        self._started.set()  # commands that were waiting, such as a pause, go before the trader's first step
        await stack.enter_async_context(running)
        if self._stopping:
            return

        async def save_again() -> None:
            loader.on_folder_replaced()
            await trader.save()

        services = await stack.enter_async_context(aclosing(Supervisor(self._alerts)))
        self._health.include(services.faults)
        services.start("lock keeper", self._reloader.housekeep)
        services.start("version log", self._reloader.versions.run)
        services.start("state folder watch", lambda: folder.watch(save_again))
        if universe := config.universe:
            changing = self._reloader.changing
            refresher = UniverseRefresher(universe, config.timeframe, trader, exchange, locks.take, changing)
            services.start("universe", refresher.run)
        self._optional.start(services, exchange, journal, trader, self._health, locks)
        services.start("start-up", lambda: self._announce_ready(trader))
        await running.unless_failed(_until_torn_down(trader))

    async def _announce_ready(self, trader: Trader) -> None:
        if self._loader.fault:  # it cannot get ready, but a restart would only interrupt its care of the stops
            self._systemd.ready(self._loader.fault)
        await trader.ready.wait()
        gc.collect()
        gc.freeze()  # modules, markets and history stay for good, so later collections need not visit them
        log.info("ready", symbols=len(trader.symbols), directions=self._config.directions)
        self._systemd.ready("Trading")

    async def _alert_slow_start(self) -> None:
        """Alert a delay that comes before the trader exists. The trader alerts its own delays."""
        await asyncio.sleep(_SLOW_START_SECONDS)
        if self._running is None and self._failed_connects < _FAILURES_BEFORE_ALERT:
            message = f"The bot is not ready after {_SLOW_START_SECONDS:g} s. {' '.join(self._health.faults())}"
            self._systemd.status(message)
            notify(self._alerts, "start_delayed", message, "status")

    def _on_unreachable(self, reason: str) -> None:
        self._health.waiting_for = reason
        self._systemd.status(reason)
        self._failed_connects += 1
        if self._failed_connects == _FAILURES_BEFORE_ALERT:
            notify(self._alerts, "exchange_unreachable", f"The bot cannot start yet, and keeps trying. {reason}")

    # Signals

    def _stop(self, cause: str) -> None:
        if not self._stop_asked.is_set():
            log.info("stopping", signal=cause)
            self._stop_asked.set()

    async def _reload_on_signal(self) -> None:
        try:
            await self._answer(Reload())
        except Exception as error:  # or the supervisor would retry it later, on files that may have changed again
            notify(self._alerts, "reload_failed", f"The bot goes on as it was. {error}", "reload")

    # Control

    async def _answer(self, request: Request) -> object:
        if isinstance(request, Status):
            return self._status(chosen_symbol(request.symbol), request.direction)
        if isinstance(request, CheckHealth):
            return {"progressing": self._health.progressing(), "faults": self._health.faults()}
        log.info("command", command=type(request).__name__.lower(), symbol=request.symbol)
        await self._started.wait()
        if self._stopping or self._running is None:
            raise OperationFailed("The bot is stopping. Give the command again once it has.")
        if isinstance(request, Send) and self._config.strategy.llm:
            raise UserError("A bot that a language model steers takes no `send`. Use `pause` or `flatten`.")
        if isinstance(request, Reload):
            return await self._reloader.reload(chosen_symbol(request.symbol), reset_state=request.reset_state)
        return await carry_out(self._running.trader, request)

    def _status(self, symbol: str | None, direction: str | None) -> dict[str, object]:
        config = self._config
        status = self._running.trader.status(symbol, direction) if self._running else BotStatus.before_start()
        status.faults = self._health.faults()
        identity = {"name": config.name, "mode": config.mode, "venue": config.exchange.venue, "pid": os.getpid()}
        reconciled = (
            self._running is not None and self._health.progressing() and _has_read_account(self._running.trader)
        )
        return identity | msgspec.structs.asdict(status) | {"reconciled": reconciled}


def _has_read_account(trader: Trader) -> bool:
    return trader.ready.is_set() or all(runner.view.reconciled for runner in trader.runners)


def _in_words(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return " ".join(map(_in_words, error.exceptions))
    return str(error) if isinstance(error, UserError | OperationFailed) else f"{type(error).__name__}: {error}"


async def _until_torn_down(trader: Trader) -> None:
    await poll_until(lambda: trader.torn_down, every=_TEARDOWN_POLL_SECONDS)  # it may have begun before this start
    log.info("torn_down")
