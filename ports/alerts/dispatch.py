"""The `AlertSink` that hands each alert to every channel, none of which waits for another."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence

import structlog
from msgspec import structs

from ports.alerts.channels import Channel, Chat
from ports.alerts.http import DeliveryFailed, new_session
from ports.alerts.message import Message, Sender, clip
from ports.alerts.outbox import Outbox, Timing
from ports.alerts.reports import ReportQueue
from ports.records import Alert
from ports.waiting import move_on_after

log = structlog.get_logger()

_LONGEST_MESSAGE = 4000


class Alerts:
    def __init__(
        self, sender: Sender, channels: Sequence[Channel], redact: Callable[[str], str], timing: Timing | None = None
    ) -> None:
        self.sender = sender
        self.recent: deque[Alert] = deque(maxlen=50)
        self.outboxes = [Outbox(channel, sender, timing or Timing(), self._on_fault) for channel in channels]
        self.reports = [ReportQueue(box.channel, box, sender) for box in self.outboxes if isinstance(box.channel, Chat)]
        self._redact = redact
        self._record: Callable[[Alert], None] | None = None

    def record_with(self, record: Callable[[Alert], None]) -> None:
        """Have each alert recorded too, beginning with those that came before there was a journal."""
        self._record = record
        for alert in self.recent:
            record(alert)

    def send(self, alert: Alert) -> None:
        self._send(alert, self.outboxes)

    def report(self, line: str, *, first: bool = False) -> None:
        """Tell the chat channels something that needs nobody."""
        for queue in self.reports:
            queue.add(self._redact(line), first=first)

    def faults(self) -> list[str]:
        return [self._redact(outbox.fault) for outbox in self.outboxes if outbox.fault]

    def _on_fault(self, failed: Outbox) -> None:
        alert = Alert("channel_failed", str(failed.fault), int(time.time() * 1000), command="check --test-alert")
        self._send(alert, [outbox for outbox in self.outboxes if outbox is not failed])

    def _send(self, alert: Alert, outboxes: Sequence[Outbox]) -> None:
        alert = structs.replace(alert, message=clip(self._redact(alert.message), _LONGEST_MESSAGE))
        log.warning("alert", kind=alert.kind, message=alert.message, runner=alert.runner)
        self.recent.append(alert)
        if self._record:
            self._record(alert)
        for outbox in outboxes:
            outbox.add(alert)

    async def run(self) -> None:
        """Deliver until cancelled."""
        async with new_session() as session, asyncio.TaskGroup() as tasks:
            for outbox in self.outboxes:
                tasks.create_task(outbox.run(session))
            for queue in self.reports:
                tasks.create_task(queue.run(session))
            await asyncio.Future()

    async def drain(self, timeout: float = 5.0) -> None:
        """Give waiting alerts a last chance. Call it before `run` is cancelled."""
        for outbox in self.outboxes:
            outbox.hurry()
        async with move_on_after(timeout):
            while busy := [outbox for outbox in self.outboxes if not outbox.empty.is_set()]:
                await busy[0].empty.wait()  # its failure may give the others more to send

    async def try_channels(self) -> dict[str, str | None]:
        """Send a test alert once. Gives each channel's failure, or None."""
        alert = Alert("test", "This is a test. Alerts from this bot reach you here.", int(time.time() * 1000))

        async def attempt(channel: Channel) -> tuple[str, str | None]:
            try:
                await channel.deliver(session, Message(self.sender, [alert], 1))
            except DeliveryFailed as failure:
                return channel.name, self._redact(str(failure))
            return channel.name, None

        async with new_session() as session:
            return dict(await asyncio.gather(*(attempt(outbox.channel) for outbox in self.outboxes)))
