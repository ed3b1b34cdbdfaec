"""Everything that needs a person, and the rule that each condition raises one alert."""

from collections.abc import Callable

import structlog

from ports.records import Alert, AlertSink

log = structlog.get_logger()

# Each kind of alert, with the subcommand that helps.
KINDS: dict[str, str | None] = {
    "outage": "status",
    "key_refused": "check",
    "feed_stale": "status",
    "bars_missing": None,
    "venue_notice": "status",
    "settings_mismatch": "check",
    "symbol_closed": "flatten",
    "entry_refused": "status",
    "order_unsettled": "status",
    "stop_refused": "status",
    "take_profit_refused": "status",
    "stop_gap": None,
    "stop_removed": "status",
    "close_refused": "flatten",
    "uncovered": "flatten",
    "no_stop": "flatten",
    "closed_unprotected": "status",
    "external_fill": "status",
    "overshoot": "status",
    "foreign_position": "adopt",
    "position_mismatch": "status",
    "position_settled": "status",
    "rival_bot": "status",
    "strategy_failed": "reload",
    "strategy_paused": "resume",
    "state_incompatible": "reload",
    "runner_failed": "status",
    "daily_loss_limit": "resume",
    "disk_failed": "status",
    "snapshot_damaged": "status",
    "unclean_stop": "flatten",
}

QUIET_SECONDS = 3600.0


class Alarms:
    """A condition alerts when it begins, unless it has already alerted within the hour."""

    def __init__(self, sink: AlertSink, clock: Callable[[], float]) -> None:
        self._sink = sink
        self._clock = clock
        self.standing: dict[tuple[str, str | None], str] = {}  # messages, by kind and runner
        self._sent: dict[tuple[str, str | None, str], float] = {}

    def once(self, alert: Alert, subject: str = "") -> None:
        """For something that happened and is over. `subject` tells one such thing from the next."""
        now, key = self._clock(), (alert.kind, alert.runner, subject)
        while self._sent and self._sent[oldest := next(iter(self._sent))] <= now - QUIET_SECONDS:
            del self._sent[oldest]
        if key not in self._sent:
            self._sent[key] = now
            self._sink.send(alert)

    def begin(self, alert: Alert) -> None:
        if (alert.kind, alert.runner) not in self.standing:
            self.standing[alert.kind, alert.runner] = alert.message
            self.once(alert)

    def end(self, kind: str, runner: str | None = None) -> None:
        if self.standing.pop((kind, runner), None) is not None:
            log.info("alert_over", kind=kind, runner=runner)

    def rearm(self, kind: str, runner: str | None = None) -> None:
        """End a condition that the operator has answered, so that its return is told at once."""
        self.end(kind, runner)
        self._sent.pop((kind, runner, ""), None)
