"""The one judgement of a bot's health, behind /healthz, `livebot health`, the heartbeat and the watchdog."""

from livebot.live.trader import Trader
from ports.journal import Journal

STALLED_SECONDS = 180.0


class Health:
    def __init__(self, trader: Trader, journal: Journal) -> None:
        self._trader = trader
        self._journal = journal

    def progressing(self) -> bool:
        """False when only a restart can help. An exchange that is down is a fault, but no stall."""
        return self._trader.progress_age() < STALLED_SECONDS

    def faults(self) -> list[str]:
        summary = self._trader.summary()
        faults = list(summary.faults)
        if not summary.ready:
            faults.append("The bot is still starting.")
        if not self.progressing():
            faults.append(f"No check against the exchange has finished for {self._trader.progress_age():.0f} s.")
        if self._journal.fault:
            faults.append(self._journal.fault)
        return faults
