"""What the web server reads from a bot, and may do to it. The daemon fills it in."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from livebot.live.status import BotStatus
from livebot.live.trader import Trader
from livebot.web.commands import Controls
from livebot.web.status_cache import RunnerSummary
from ports.alerts.dispatch import Alerts
from ports.journal import Journal


@dataclass(frozen=True)
class Trading:
    """What a bot has only once it has reached the exchange."""

    trader: Trader
    controls: Controls
    budget: Callable[[], Mapping[str, float]]  # the share of each rate limit that is used


@dataclass
class Backend:
    journal: Journal
    alerts: Alerts
    faults: Callable[[], list[str]]
    dropped_log_lines: Callable[[], int]
    trading: Trading | None = None
    latency_observers: list[Callable[[str, float], None]] = field(default_factory=list)

    def follow(self, trading: Trading) -> None:
        self.trading = trading
        trading.trader.latency_observers += self.latency_observers

    def summary(self) -> BotStatus:
        return self.trading.trader.summary() if self.trading else BotStatus.before_start()

    async def runners(self) -> list[RunnerSummary]:
        return await self.trading.controls.statuses.runners() if self.trading else []

    def budget(self) -> Mapping[str, float]:
        return self.trading.budget() if self.trading else {}
