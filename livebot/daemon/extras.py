"""The features that a config may turn on. Each is imported only if it does."""

from livebot.config import Config
from livebot.daemon.alerting import build_heartbeat
from livebot.daemon.assembly import Parts
from livebot.daemon.claims import Claims
from livebot.daemon.health import Health
from livebot.daemon.services import Services
from livebot.daemon.web import read_token
from livebot.live.trader import Trader
from ports.alerts.dispatch import Alerts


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

    def start(self, services: Services, parts: Parts, trader: Trader, health: Health, claims: Claims) -> None:
        config, alerts, journal, exchange = self._config, self._alerts, parts.journal, parts.exchange
        if heartbeat := self._heartbeat:
            services.start("heartbeat", lambda: heartbeat.run(lambda: not health.faults()))
        if config.alerts.telegram and config.alerts.telegram.commands:
            from livebot.daemon.telegram import TelegramCommands

            services.start("Telegram commands", TelegramCommands(config, trader, journal, alerts).run)
        if self._token:
            from livebot.daemon.web.server import WebServer

            server = WebServer(config, self._token, trader, journal, alerts, budget=exchange.budget_usage)
            services.start("dashboard", server.run)
        if config.strategy.llm:
            from livebot.llm.coordinator import Coordinator

            coordinator = Coordinator(config, trader, exchange, journal, alerts, claim=lambda s: claims.take([s]))
            services.start("decision cycle", coordinator.run)
