"""Tells an outside monitor that the bot is well. The monitor raises the alarm when the calls stop."""

import asyncio
from collections.abc import Callable

import structlog

from ports.alerts.http import DeliveryFailed, call, new_session

log = structlog.get_logger()

_RETRY_SECONDS = 5.0


class Heartbeat:
    def __init__(self, url: str, seconds: float) -> None:
        self._url = url
        self._seconds = seconds

    async def beat(self) -> DeliveryFailed | None:
        try:
            async with new_session() as session:
                await call(session, self._url)
        except DeliveryFailed as failure:
            return failure
        return None

    async def run(self, healthy: Callable[[], bool]) -> None:
        """Beat until cancelled, but only while `healthy`."""
        while True:
            pause = min(self._seconds, _RETRY_SECONDS)
            if healthy():
                if failure := await self.beat():
                    log.warning("heartbeat_not_delivered", reason=str(failure))
                pause = self._seconds if failure is None or failure.final else max(pause, failure.retry_after)
            await asyncio.sleep(pause)
