"""What keeps the model's strategy from trading as configured. Each fault raises one alert when it begins."""

from collections.abc import Callable, Mapping

from msgspec import Struct

from livebot.redaction import printable, redact
from ports.records import Alert, AlertSink

CYCLES_BEFORE_FAULT = 3


class _Streak(Struct):
    cycles: int = 0
    fault: str | None = None


class CycleFaults:
    """A trouble becomes a fault once it has lasted a few cycles, or at once if waiting will not mend it."""

    def __init__(self, alerts: AlertSink, now: Callable[[], int]) -> None:
        self._alerts = alerts
        self._now = now
        self._streaks: dict[str, dict[str, _Streak]] = {}  # by kind of alert, then by what is in trouble

    def current(self) -> list[str]:
        return [each.fault for streaks in self._streaks.values() for each in streaks.values() if each.fault]

    def report(self, kind: str, trouble: str | None, *, at_once: bool = False) -> None:
        """None ends the trouble."""
        self.report_each(kind, {kind: trouble} if trouble else {}, at_once=at_once)

    def report_each(self, kind: str, troubles: Mapping[str, str], *, at_once: bool = False) -> None:
        """All of a cycle's troubles of one kind, by subject. Those that are left out have ended."""
        earlier = self._streaks.get(kind, {})
        streaks = self._streaks[kind] = {subject: earlier.get(subject, _Streak()) for subject in troubles}
        begun = []
        for subject, streak in streaks.items():
            streak.cycles += 1
            if at_once or streak.fault or streak.cycles >= CYCLES_BEFORE_FAULT:
                fault = printable(" ".join(redact(troubles[subject]).split()))
                begun += [] if streak.fault else [fault]
                streak.fault = fault
        if begun:
            self._alerts.send(Alert(kind, f"{' '.join(begun)} Stops stay in place.", self._now(), command="decisions"))
