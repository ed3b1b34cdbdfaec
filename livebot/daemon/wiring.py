"""Starts the services that a config may turn on: dashboard, reports, heartbeat, Telegram, LLM."""

from livebot.config import Config
from livebot.daemon.alerting import build_heartbeat
from livebot.daemon.control.remote import RemoteControl
from livebot.daemon.health import Health
from livebot.daemon.host.output import dropped_lines
from livebot.daemon.locks import BotLocks
from livebot.daemon.reporting import Reporter
from livebot.daemon.supervisor import Supervisor
from livebot.live.trader import Trader
from livebot.web.dashboard import read_token
from livebot.web.dashboard.backend import Backend, Trading
from ports.alerts.dispatch import Alerts
from ports.exchange import Exchange
from ports.journal import Journal


class OptionalServices:
    def __init__(self, config: Config, alerts: Alerts) -> None:
        """Reads their secrets, so that a missing one shows before anything is sent."""
        self._config = config
        self._alerts = alerts
        self._heartbeat = build_heartbeat(config)
        self._token = read_token() if config.dashboard else None
        self._backend: Backend | None = None
        self._trader: Trader | None = None
        if config.strategy.llm:
            from livebot.llm.settings import chat_key

            chat_key(config.strategy.llm)

    def start_early(self, services: Supervisor, journal: Journal, health: Health) -> None:
        """Those that must not wait for the exchange, which may be down."""
        if self._token:
            from livebot.web.dashboard.server import WebServer

            self._backend = Backend(journal, self._alerts, health.faults, dropped_lines)
            services.start("dashboard", WebServer(self._config, self._token, self._backend).run)
        if wanted := self._config.alerts.reports:
            reporter = Reporter(wanted, journal, self._alerts, lambda: self._trader.summary() if self._trader else None)
            services.start("reports", reporter.run)

    def start(
        self,
        services: Supervisor,
        exchange: Exchange,
        journal: Journal,
        trader: Trader,
        health: Health,
        locks: BotLocks,
    ) -> None:
        config, alerts = self._config, self._alerts
        if heartbeat := self._heartbeat:
            health.include(lambda: [heartbeat.fault])
            # It beats despite its own fault, since only a beat that gets through clears that fault.
            services.start(
                "heartbeat", lambda: heartbeat.run(lambda: set(health.faults()) <= {heartbeat.fault}, alerts)
            )
        if config.alerts.telegram and config.alerts.telegram.commands:
            from livebot.daemon.telegram.commands import TelegramCommands

            services.start("Telegram commands", TelegramCommands(config, trader, journal, alerts, health).run)
        self._trader = trader
        if self._backend:
            self._backend.follow(Trading(trader, RemoteControl(trader), exchange.budget_usage))
        if config.strategy.llm:
            from livebot.llm.coordinator import Coordinator

            coordinator = Coordinator(config, trader, exchange, journal, alerts, claim=lambda s: locks.take([s]))
            health.include(coordinator.faults)
            services.start("decision cycle", coordinator.run)
