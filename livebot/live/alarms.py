"""Everything that needs a person, and the rule that each condition raises one alert."""

import asyncio

import structlog

from ports.records import Alert, AlertSink

log = structlog.get_logger()

# Each kind of alert, with the subcommand that helps.
KINDS: dict[str, str | None] = {
    "outage": "status",
    "start_delayed": "status",
    "stream_dead": "status",
    "balance_unread": "check",
    "key_refused": "check",
    "feed_stale": "status",
    "bars_missing": None,
    "symbol_missing": "status",
    "universe_failed": "status",
    "universe_incomplete": "status",
    "venue_notice": "status",
    "settings_mismatch": "check",
    "symbol_closed": "flatten",
    "entry_refused": "status",
    "cancel_refused": "status",
    "group_unwound": "status",
    "over_limit": "status",
    "order_unsettled": "status",
    "stop_refused": "status",
    "take_profit_refused": "status",
    "exit_order_refused": "status",
    "stop_not_moved": "status",
    "levels_watched": "status",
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
    "loss_limit_unjudged": "status",
    "stale_state": "status",
    "disk_failed": "status",
    "snapshot_damaged": "status",
    "unclean_stop": "flatten",
}

_QUIET_SECONDS = 3600.0
# A condition that comes and goes alerts no more often than this.
_FLAPPING_SECONDS = 300.0

_Condition = tuple[str, str | None]  # its kind and its runner


class Alarms:
    def __init__(self, sink: AlertSink) -> None:
        self._sink = sink
        self._loop = asyncio.get_running_loop()
        self.standing: dict[_Condition, Alert] = {}
        self._sent: dict[tuple[str, str | None, str], float] = {}  # oldest first

    def once(self, alert: Alert, subject: str = "") -> None:
        """For something that happened and is over: once an hour for each subject."""
        if not self._wait_for(alert, subject, _QUIET_SECONDS):
            self._send(alert, subject)

    def begin(self, alert: Alert) -> None:
        """For a condition: once, until it has ended."""
        if (alert.kind, alert.runner) not in self.standing:
            self.standing[alert.kind, alert.runner] = alert
            # A strategy without stops would otherwise alert at every trade.
            wait = self._wait_for(alert, "", _QUIET_SECONDS if alert.kind == "no_stop" else _FLAPPING_SECONDS)
            if wait:
                self._loop.call_later(wait, self._send_if_standing, alert)
            else:
                self._send(alert, "")

    def end(self, kind: str, runner: str | None = None) -> None:
        if self.standing.pop((kind, runner), None):
            log.info("alert_over", kind=kind, runner=runner)

    def rearm(self, kind: str, runner: str | None = None) -> None:
        """End a condition that the operator has answered, so that its return is told at once."""
        self.end(kind, runner)
        self._sent.pop((kind, runner, ""), None)

    def _wait_for(self, alert: Alert, subject: str, quiet: float) -> float:
        last = self._sent.get((alert.kind, alert.runner, subject))
        return 0.0 if last is None else max(last + quiet - self._loop.time(), 0.0)

    def _send_if_standing(self, alert: Alert) -> None:
        if self.standing.get((alert.kind, alert.runner)) is alert:
            self._send(alert, "")

    def _send(self, alert: Alert, subject: str) -> None:
        now, key = self._loop.time(), (alert.kind, alert.runner, subject)
        self._sent.pop(key, None)
        while self._sent and self._sent[oldest := next(iter(self._sent))] <= now - _QUIET_SECONDS:
            del self._sent[oldest]
        self._sent[key] = now
        self._sink.send(alert)
