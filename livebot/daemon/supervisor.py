"""Runs background services and restarts those that fail, so that none of them can end trading."""

import asyncio
import time
from collections.abc import Awaitable, Callable

import structlog

from livebot.daemon.notify import notify
from ports.records import AlertSink
from ports.retry import retry

log = structlog.get_logger()

_FIRST_PAUSE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 60.0
_PROBATION_SECONDS = 10.0  # a service that has run this long again counts as mended


class Supervisor:
    def __init__(self, alerts: AlertSink) -> None:
        self._alerts = alerts
        self._tasks: list[asyncio.Task[None]] = []
        self._failures: dict[str, tuple[str, float]] = {}  # by name: the fault, and until when it counts

    def start(self, name: str, run: Callable[[], Awaitable[None]]) -> None:
        """Run until it returns or `aclose` is called. A failure is alerted once, and it starts again."""
        self._tasks.append(asyncio.create_task(self._supervise(name, run), name=name))

    def faults(self) -> list[str]:
        return [fault for fault, until in self._failures.values() if time.monotonic() < until]

    async def aclose(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _supervise(self, name: str, run: Callable[[], Awaitable[None]]) -> None:
        def report(error: Exception, pause: float) -> None:
            log.error("service_failed", service=name, retry_in=pause, exc_info=error)
            self._failures[name] = f"The {name} has failed: {error!r}", time.monotonic() + pause + _PROBATION_SECONDS
            if pause == _FIRST_PAUSE_SECONDS:
                message = f"The {name} failed and is being restarted. Trading goes on. {error!r}"
                notify(self._alerts, "service_failed", message)

        await retry(run, on=Exception, first=_FIRST_PAUSE_SECONDS, longest=_LONGEST_PAUSE_SECONDS, on_failure=report)
