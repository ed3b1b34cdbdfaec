"""Runs what works beside the trader, so that none of it can end trading."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog

from livebot.daemon.notify import notify
from ports.records import AlertSink

log = structlog.get_logger()

_FIRST_PAUSE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 60.0


class Services:
    def __init__(self, alerts: AlertSink) -> None:
        self._alerts = alerts
        self._tasks: list[asyncio.Task[None]] = []

    def start(self, name: str, run: Callable[[], Awaitable[None]]) -> None:
        """Run until it returns or `aclose` is called. A failure is alerted once, and it starts again."""
        self._tasks.append(asyncio.create_task(self._supervise(name, run), name=name))

    async def aclose(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _supervise(self, name: str, run: Callable[[], Awaitable[None]]) -> None:
        pause = _FIRST_PAUSE_SECONDS
        while True:
            try:
                return await run()
            except Exception as error:
                log.exception("service_failed", service=name, retry_in=pause)
                if pause == _FIRST_PAUSE_SECONDS:
                    message = f"The {name} failed and is being restarted. Trading goes on. {error!r}"
                    notify(self._alerts, "service_failed", message)
            await asyncio.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)
