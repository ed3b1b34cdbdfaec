"""What the web server reads from a running bot, and may do to it. The daemon fills it in."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

from livebot.live.trader import Trader
from livebot.web.status_cache import StatusCache
from ports.alerts.dispatch import Alerts
from ports.journal import Journal


@dataclass(frozen=True)
class Backend:
    trader: Trader
    statuses: StatusCache
    journal: Journal
    alerts: Alerts
    faults: Callable[[], list[str]]
    budget: Callable[[], Mapping[str, float]]  # the share of each rate limit that is used
    dropped_log_lines: Callable[[], int]
    act: Callable[[str, str | None], Awaitable[tuple[bool, str]]]  # (action, symbol) to (done, message)
