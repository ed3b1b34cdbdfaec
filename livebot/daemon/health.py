"""The one judgement of a bot's health, behind status, /healthz, the metrics, the heartbeat and the watchdog."""

from collections.abc import Callable, Iterable

from livebot.live.trader import Trader
from ports.journal import Journal

STALLED_SECONDS = 180.0

FaultSource = Callable[[], Iterable[str | None]]


class Health:
    """Gathers the faults of every part. A bot is healthy while it can trade, protect and alert as configured."""

    def __init__(self) -> None:
        self.waiting_for = "The bot is still starting."  # until there is a trader to ask
        self._trader: Trader | None = None
        self._sources: list[FaultSource] = []

    def include(self, source: FaultSource) -> None:
        self._sources.append(source)

    def follow(self, trader: Trader, journal: Journal) -> None:
        self._trader = trader
        self.include(lambda: [journal.fault])

    def progressing(self) -> bool:
        """False when only a restart can help. An exchange that is down is a fault, but no stall."""
        return self._trader is None or self._trader.progress_age() < STALLED_SECONDS

    def faults(self) -> list[str]:
        of_parts = [fault for source in self._sources for fault in source() if fault]
        if self._trader is None:
            return [*of_parts, self.waiting_for]
        summary = self._trader.summary()
        faults = [*of_parts, *summary.faults]
        if not summary.ready:
            faults.append("The bot is still starting.")
        if not self.progressing():
            faults.append(f"No check against the exchange has finished for {self._trader.progress_age():.0f} s.")
        return faults
