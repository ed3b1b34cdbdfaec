"""The daemon, from taking its locks to its clean stop."""

import asyncio
import gc
import os
import signal
from contextlib import AsyncExitStack, aclosing, closing
from dataclasses import dataclass

import msgspec
import structlog

from livebot.config import Config
from livebot.config.needs import needs_of
from livebot.daemon.alerting import build_alerts
from livebot.daemon.assembly import Parts, connect, load_saved, open_journal, read_credentials
from livebot.daemon.claims import Claims, hold_state
from livebot.daemon.control.requests import CheckHealth, Reload, Request, Send, Status
from livebot.daemon.control.server import serve_control
from livebot.daemon.extras import Extras
from livebot.daemon.health import Health
from livebot.daemon.hosting import Hosting
from livebot.daemon.notify import notify
from livebot.daemon.operator import carry_out, chosen_symbol
from livebot.daemon.reload import Reloader
from livebot.daemon.running import trading, unless_failed
from livebot.daemon.services import Services
from livebot.errors import OperationFailed, UserError
from livebot.live.saved import SavedBot
from livebot.live.status import BotStatus
from livebot.live.trader import Trader
from ports.systemd import Systemd

log = structlog.get_logger()

_FAILURES_BEFORE_ALERT = 4
_TEARDOWN_POLL_SECONDS = 0.5


@dataclass(frozen=True)
class _Running:
    trader: Trader
    health: Health
    reloader: Reloader


class Daemon:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._credentials = read_credentials(config)
        self._alerts = build_alerts(config)
        self._extras = Extras(config, self._alerts)
        self._hosting = Hosting(config, self._alerts)
        self._background = Services(self._alerts)
        self._systemd = Systemd()
        self._running: _Running | None = None
        self._started = asyncio.Event()
        self._waiting_for = "The bot is still starting."
        self._failed_connects = 0
        self._stopping = False

    async def run(self) -> None:
        """Returns after a clean stop: on SIGTERM, SIGINT or the end of a teardown."""
        self._take_signals()
        try:
            async with AsyncExitStack() as stack:
                try:
                    await self._live(stack)
                finally:
                    self._stopping = True
                    self._systemd.stopping()
        except asyncio.CancelledError:
            pass  # how a signal ends it
        log.info("stopped")

    async def _live(self, stack: AsyncExitStack) -> None:
        """What joins the stack last ends first: the extras, the trader, the worker, the journal, alerts, locks."""
        config = self._config
        claims = stack.enter_context(hold_state(config, self._credentials, "run"))
        try:
            await stack.enter_async_context(serve_control(config.state_dir, self._answer))
        except OSError as error:  # some shared file systems take no sockets
            message = f"Control commands will not work, as {config.state_dir} takes no socket: {error}"
            notify(self._alerts, "service_failed", message)
        await stack.enter_async_context(aclosing(self._background))
        self._background.start("alert delivery", self._alerts.run)
        self._background.start("watchdog", lambda: self._systemd.run(self._progressing))
        stack.push_async_callback(self._alerts.drain)
        try:
            saved = load_saved(config)
        except UserError as error:  # no service manager restarts after this, and positions may be open
            notify(self._alerts, "bot_failed", f"The bot cannot start; stops on the exchange stay. {error}")
            raise
        await claims.take_at_start(saved)
        log.info("starting", bot=config.name, mode=config.mode, venue=config.exchange.venue, pid=os.getpid())
        log.debug("config", **config.model_dump(mode="json", exclude_none=True))
        try:
            await self._trade(stack, saved, claims)
        except Exception as error:
            if saved.busy or self._running:
                notify(self._alerts, "bot_failed", f"The bot has stopped; stops on the exchange stay. {error}")
            raise

    async def _trade(self, stack: AsyncExitStack, saved: SavedBot, claims: Claims) -> None:
        config = self._config
        journal = open_journal(config, self._alerts)
        stack.push_async_callback(journal.close)
        hosting = stack.enter_context(closing(self._hosting))
        loading = asyncio.create_task(hosting.start(busy=saved.busy), name="strategy")
        stack.callback(loading.cancel)
        await asyncio.sleep(0)  # spawns the worker, which then loads while this process imports ccxt

        async def on_failure(reason: str) -> None:
            self._on_unreachable(reason)
            await loading  # a broken strategy is reported without waiting for the exchange

        exchange = await connect(stack, config, self._credentials, on_failure)
        host = await loading
        needs = needs_of(config, host.info)
        parts = Parts(config, self._credentials, saved, exchange, journal, self._alerts)
        trader = parts.build(host, exchange.feed(config.timeframe, needs))
        health, reloader = Health(trader, journal), Reloader(config, trader, exchange, hosting, claims, needs)
        self._running = _Running(trader, health, reloader)
        self._started.set()  # commands that were waiting, such as a pause, go before the trader's first step
        task = await stack.enter_async_context(trading(trader))
        services = await stack.enter_async_context(aclosing(Services(self._alerts)))
        services.start("journal", lambda: journal.run(trader.idle))
        services.start("lock keeper", reloader.release_departed)
        self._extras.start(services, parts, trader, health, claims)
        services.start("start-up", lambda: self._announce_ready(trader))
        await unless_failed(task, _until_torn_down(trader))

    async def _announce_ready(self, trader: Trader) -> None:
        if self._hosting.fault:  # it cannot get ready, but a restart would only interrupt its care of the stops
            self._systemd.ready(self._hosting.fault)
        await trader.ready.wait()
        gc.collect()
        gc.freeze()  # modules, markets and history stay for good, so later collections need not visit them
        log.info("ready", symbols=len(trader.symbols), directions=self._config.directions)
        self._systemd.ready("Trading")

    def _on_unreachable(self, reason: str) -> None:
        self._waiting_for = reason
        self._systemd.status(reason)
        self._failed_connects += 1
        if self._failed_connects == _FAILURES_BEFORE_ALERT:
            notify(self._alerts, "exchange_unreachable", f"The bot cannot start yet, and keeps trying. {reason}")

    # Signals

    def _take_signals(self) -> None:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task is not None
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, self._stop, task, number.name)
        loop.add_signal_handler(signal.SIGHUP, self._background.start, "reload", self._reload_on_signal)

    def _stop(self, task: asyncio.Task[None], cause: str) -> None:
        if not self._stopping:  # a second signal must not cut the cancels short
            self._stopping = True
            log.info("stopping", signal=cause)
            task.cancel()

    async def _reload_on_signal(self) -> None:
        try:
            await self._answer(Reload())
        except Exception as error:  # or it would be tried again later, on files that nobody asked to load
            notify(self._alerts, "reload_failed", f"The bot goes on as it was. {error}", "reload")

    # Control

    async def _answer(self, request: Request) -> object:
        if isinstance(request, Status):
            return self._status(chosen_symbol(request.symbol))
        if isinstance(request, CheckHealth):
            return {"progressing": self._progressing(), "faults": self._faults()}
        log.info("command", command=type(request).__name__.lower(), symbol=request.symbol)
        await self._started.wait()
        if self._stopping or self._running is None:
            raise OperationFailed("The bot is stopping. Give the command again once it has.")
        if isinstance(request, Send) and self._config.strategy.llm:
            raise UserError("A bot that a language model steers takes no `send`. Use `pause` or `flatten`.")
        if isinstance(request, Reload):
            return await self._running.reloader.reload(chosen_symbol(request.symbol), reset_state=request.reset_state)
        return await carry_out(self._running.trader, request)

    def _status(self, symbol: str | None) -> dict[str, object]:
        config = self._config
        status = self._running.trader.status(symbol) if self._running else BotStatus(0, False, 0, 0, 0, [], [])
        status.faults = self._faults()
        identity = {"name": config.name, "mode": config.mode, "venue": config.exchange.venue, "pid": os.getpid()}
        return identity | msgspec.structs.asdict(status)

    def _faults(self) -> list[str]:
        faults = self._running.health.faults() if self._running else [self._waiting_for]
        return [self._hosting.fault, *faults] if self._hosting.fault else faults

    def _progressing(self) -> bool:
        return self._running is None or self._running.health.progressing()


async def _until_torn_down(trader: Trader) -> None:
    while not trader.torn_down:  # noqa: ASYNC110 (a teardown may have begun before this process did)
        await asyncio.sleep(_TEARDOWN_POLL_SECONDS)
    log.info("torn_down")
