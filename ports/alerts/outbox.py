"""One channel's waiting alerts: bounded, merged by kind when they come in bursts, and retried until they arrive."""

import asyncio
import time
from collections import deque
from collections.abc import Callable

import aiohttp
import structlog
from msgspec import Struct, field

from ports.alerts.channels import Channel
from ports.alerts.http import DeliveryFailed
from ports.alerts.message import Message, Sender
from ports.records import Alert
from ports.retry import retry

log = structlog.get_logger()

_MOST_WAITING = 100  # of one kind; the rest are only counted
_FAILURES_TO_A_FAULT = 3  # in a row
_LONG_WAIT_SECONDS = 60.0  # a channel that asks for more is as good as down
_SINGLES = 3  # messages of one kind within `Timing.window`


class Timing(Struct, frozen=True):
    gather: float = 0.1  # lets a burst arrive, and the orders that go with it leave
    window: float = 15.0
    first_retry: float = 1.0
    longest_retry: float = 60.0


class _Kind(Struct):
    waiting: list[Alert] = field(default_factory=list)
    dropped: int = 0
    sent_at: deque[float] = field(default_factory=lambda: deque(maxlen=_SINGLES))

    def add(self, alert: Alert) -> None:
        self.waiting.append(alert)
        if len(self.waiting) > _MOST_WAITING:
            # The oldest goes, but a position without a stop goes last.
            self.waiting.remove(min(self.waiting, key=lambda waiting: waiting.covered is False))
            self.dropped += 1

    def put_back(self, message: Message) -> None:
        later, self.waiting = self.waiting, []
        self.dropped += message.count - len(message.alerts)
        for alert in message.alerts + later:
            self.add(alert)

    def turns_left(self, since: float) -> int:
        return _SINGLES - sum(moment > since for moment in self.sent_at)


class Outbox:
    def __init__(self, channel: Channel, sender: Sender, timing: Timing, on_fault: Callable[["Outbox"], None]) -> None:
        self.channel = channel
        self.fault: str | None = None  # from when it stops taking messages until it takes one
        self.failures = 0
        self.empty = asyncio.Event()
        self.empty.set()
        self._sender = sender
        self._timing = timing
        self._kinds: dict[str, _Kind] = {}  # in the order in which they are served
        self._changed = asyncio.Event()
        self._hurried = False
        self._on_fault = on_fault
        self._failures_in_a_row = 0

    def add(self, alert: Alert) -> None:
        kind = self._kinds.setdefault(alert.kind, _Kind())
        if not kind.waiting:
            self._to_the_back(alert.kind)
        kind.add(alert)
        self.empty.clear()
        self._changed.set()

    def hurry(self) -> None:
        """The process is ending: hold nothing back, and merge all that can be merged."""
        self._hurried = True
        self._changed.set()

    async def run(self, session: aiohttp.ClientSession) -> None:
        while True:
            pause = await retry(
                lambda: self._deliver_next(session),
                on=DeliveryFailed,
                first=self._timing.first_retry,
                longest=self._timing.longest_retry,
                pause=lambda failure, backoff: 0.0 if failure.final else max(failure.retry_after, backoff),
            )
            self.fault, self._failures_in_a_row = None, 0
            await asyncio.sleep(pause)

    async def _deliver_next(self, session: aiohttp.ClientSession) -> float:
        name = await self._next_kind()
        try:
            return await self._deliver(session, self._kinds[name])
        except DeliveryFailed as failure:
            self._count(failure)
            log.warning("alert_not_delivered", channel=self.channel.name, kind=name, reason=str(failure))
            self._to_the_back(name)  # a message that a receiver chokes on must not block others
            raise
        finally:
            if not any(kind.waiting for kind in self._kinds.values()):
                self.empty.set()

    def _count(self, failure: DeliveryFailed) -> None:
        self.failures += 1
        self._failures_in_a_row += 1
        if failure.final or failure.retry_after > _LONG_WAIT_SECONDS or self._failures_in_a_row >= _FAILURES_TO_A_FAULT:
            known, self.fault = self.fault, f"Alerts do not reach {self.channel.name}: {failure}."
            if not known:
                self._on_fault(self)

    def _probe(self) -> None:
        """Only a delivery shows that a channel works again, and no other alert may come for days."""
        message = f"This channel works again, but has missed alerts. The log has them. The fault was: {self.fault}"
        self.add(Alert("channel_restored", message, int(time.time() * 1000), command="status"))

    def _to_the_back(self, name: str) -> None:
        self._kinds[name] = self._kinds.pop(name)

    async def _next_kind(self) -> str:
        while True:
            await asyncio.sleep(self._timing.gather)
            self._changed.clear()
            since = time.monotonic() - self._timing.window
            waiting = {name: kind for name, kind in self._kinds.items() if kind.waiting}
            for name, kind in waiting.items():
                if self._hurried or kind.turns_left(since):
                    return name
            soonest = min((kind.sent_at[0] - since for kind in waiting.values()), default=None)
            idle_and_failed = self.fault and not waiting
            try:
                await asyncio.wait_for(self._changed.wait(), self._timing.longest_retry if idle_and_failed else soonest)
            except TimeoutError:
                if idle_and_failed:
                    self._probe()

    async def _deliver(self, session: aiohttp.ClientSession, kind: _Kind) -> float:
        singly = not self._hurried and len(kind.waiting) <= kind.turns_left(time.monotonic() - self._timing.window)
        taken = 1 if singly else len(kind.waiting)
        message = Message(self._sender, kind.waiting[:taken], taken + kind.dropped)
        kind.waiting, kind.dropped = kind.waiting[taken:], 0
        try:
            pause = await self.channel.deliver(session, message)
        except DeliveryFailed as failure:
            if not failure.final:
                kind.put_back(message)
            raise
        kind.sent_at.append(time.monotonic())
        return pause
