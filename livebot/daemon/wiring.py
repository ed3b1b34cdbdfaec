"""Starts the services that a config may turn on: heartbeat, Telegram, dashboard, LLM. Each is imported only then."""

from collections.abc import Callable, Mapping
from functools import partial

from livebot.config import Config
from livebot.daemon.alerting import build_heartbeat
from livebot.daemon.control.operator import remote_action
from livebot.daemon.health import Health
from livebot.daemon.host.output import dropped_lines
from livebot.daemon.locks import BotLocks
from livebot.daemon.supervisor import Supervisor
from livebot.live.trader import Trader
from livebot.web.dashboard import read_token
from livebot.web.dashboard.backend import Backend
from livebot.web.status_cache import StatusCache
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
        if config.strategy.llm:
            from livebot.llm.settings import chat_key

            chat_key(config.strategy.llm)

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
        if self._token:
            from livebot.web.dashboard.server import WebServer

            backend = dashboard_backend(trader, journal, alerts, health, exchange.budget_usage)
            services.start("dashboard", WebServer(config, self._token, backend).run)
        if config.strategy.llm:
            from livebot.llm.coordinator import Coordinator

            coordinator = Coordinator(config, trader, exchange, journal, alerts, claim=lambda s: locks.take([s]))
            health.include(coordinator.faults)
            services.start("decision cycle", coordinator.run)


def dashboard_backend(
    trader: Trader, journal: Journal, alerts: Alerts, health: Health, budget: Callable[[], Mapping[str, float]]
) -> Backend:
    statuses = StatusCache(trader)
    act = partial(remote_action, trader, statuses)
    return Backend(trader, statuses, journal, alerts, health.faults, budget, dropped_lines, act)
