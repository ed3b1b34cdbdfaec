"""The features that a config may turn on. Each is imported only if it does."""

from livebot.config import Config
from livebot.daemon.alerting import build_heartbeat
from livebot.daemon.claims import Claims
from livebot.daemon.health import Health
from livebot.daemon.services import Services
from livebot.daemon.web import read_token
from livebot.live.trader import Trader
from ports.alerts.dispatch import Alerts
from ports.exchange import Exchange
from ports.journal import Journal


class Extras:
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
        self, services: Services, exchange: Exchange, journal: Journal, trader: Trader, health: Health, claims: Claims
    ) -> None:
        config, alerts = self._config, self._alerts
        if heartbeat := self._heartbeat:
            health.include(lambda: [heartbeat.fault])
            # Its own fault must not silence it, or that could never end.
            services.start(
                "heartbeat", lambda: heartbeat.run(lambda: set(health.faults()) <= {heartbeat.fault}, alerts)
            )
        if config.alerts.telegram and config.alerts.telegram.commands:
            from livebot.daemon.telegram import TelegramCommands

            services.start("Telegram commands", TelegramCommands(config, trader, journal, alerts, health).run)
        if self._token:
            from livebot.daemon.web.server import WebServer

            server = WebServer(config, self._token, trader, journal, alerts, health, budget=exchange.budget_usage)
            services.start("dashboard", server.run)
        if config.strategy.llm:
            from livebot.llm.coordinator import Coordinator

            coordinator = Coordinator(config, trader, exchange, journal, alerts, claim=lambda s: claims.take([s]))
            health.include(coordinator.faults)
            services.start("decision cycle", coordinator.run)
