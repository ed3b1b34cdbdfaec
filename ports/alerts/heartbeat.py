"""Tells an outside monitor that the bot is well. The monitor raises the alarm when the calls stop."""

import asyncio
import time
from collections.abc import Callable

import structlog

from ports.alerts.http import DeliveryFailed, call, new_session
from ports.records import Alert, AlertSink

log = structlog.get_logger()

_RETRY_SECONDS = 5.0
_FAILURES_TO_A_FAULT = 3  # in a row


class Heartbeat:
    def __init__(self, url: str, seconds: float) -> None:
        self.fault: str | None = None
        self._failures_in_a_row = 0
        self._url = url
        self._seconds = seconds

    async def beat(self) -> DeliveryFailed | None:
        try:
            async with new_session() as session:
                await call(session, self._url)
        except DeliveryFailed as failure:
            return failure
        return None

    async def run(self, healthy: Callable[[], bool], alerts: AlertSink) -> None:
        """Beat until cancelled, but only while `healthy`."""
        while True:
            pause = min(self._seconds, _RETRY_SECONDS)
            if healthy():
                if failure := await self.beat():
                    self._count(failure, alerts)
                else:
                    self.fault, self._failures_in_a_row = None, 0
                pause = self._seconds if failure is None or failure.final else max(pause, failure.retry_after)
            await asyncio.sleep(pause)

    def _count(self, failure: DeliveryFailed, alerts: AlertSink) -> None:
        log.warning("heartbeat_not_delivered", reason=str(failure))
        self._failures_in_a_row += 1
        if not self.fault and (failure.final or self._failures_in_a_row >= _FAILURES_TO_A_FAULT):
            self.fault = f"The heartbeat does not reach its monitor: {failure}."
            alerts.send(Alert("channel_failed", self.fault, int(time.time() * 1000), command="check --test-alert"))
