"""One chat channel's waiting reports. They have a queue of their own, and go only while no alert waits."""

import asyncio
from collections import deque

import aiohttp
import structlog

from ports.alerts.channels import Chat
from ports.alerts.http import DeliveryFailed
from ports.alerts.message import Report, Sender, clip
from ports.alerts.outbox import Outbox

log = structlog.get_logger()

PAUSE_SECONDS = 15.0  # four messages a minute leave most of any service's limit to the alerts
_MOST_LINES = 12
_LONGEST_LINE = 150  # so that a full report fits the smallest limit, which is Discord's


class ReportQueue:
    def __init__(self, channel: Chat, alerts: Outbox, sender: Sender) -> None:
        self._channel, self._alerts, self._sender = channel, alerts, sender
        self._lines: deque[str] = deque()
        self._left_out = 0
        self._due = asyncio.Event()

    def add(self, line: str, *, first: bool = False) -> None:
        """What does not fit one message is only counted. A line that goes `first` always fits."""
        (self._lines.appendleft if first else self._lines.append)(clip(line, _LONGEST_LINE))
        if len(self._lines) > _MOST_LINES:
            self._lines.pop()
            self._left_out += 1
        self._due.set()

    async def run(self, session: aiohttp.ClientSession) -> None:
        while True:
            await self._due.wait()
            await self._alerts.empty.wait()
            await asyncio.sleep(max(await self._deliver(session), PAUSE_SECONDS))

    async def _deliver(self, session: aiohttp.ClientSession) -> float:
        report = Report(self._sender, [*self._lines], self._left_out)
        self._lines, self._left_out = deque(), 0
        self._due.clear()
        try:
            return await self._channel.deliver(session, report)
        except DeliveryFailed as failure:
            log.warning("report_not_delivered", channel=self._channel.name, reason=str(failure))
            if not failure.final:
                self._left_out += report.left_out
                for line in reversed(report.lines):
                    self.add(line, first=True)
            return failure.retry_after
