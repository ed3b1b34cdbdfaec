"""A WebSocket that is kept open: it reconnects, with back-off, whatever ends it."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import orjson
import structlog

from ports.exchange.connection.messages import MALFORMED, Json
from ports.exchange.connection.rest_client import READ_TIMEOUT, RestClient
from ports.exchange.connection.transport import Socket
from ports.execution import ReadFailed
from ports.market_guard import report_own_fault
from ports.retry import retry

Event = TypeVar("Event")

LONGEST_PAUSE = 5.0
_FIRST_PAUSE = 0.1

log = structlog.get_logger()


class _Down(Exception):
    """A connection could not be opened, or has ended."""


class ReconnectingSocket(ABC):
    def __init__(self, client: RestClient, name: str) -> None:
        self.client = client
        self.socket: Socket | None = None  # while it is open and logged in
        self._name = name
        self._cancel_scope: asyncio.Timeout | None = None

    @abstractmethod
    async def address(self) -> str: ...

    async def log_in(self, socket: Socket) -> None:
        """Called on each new connection, before its frames are read."""
        return

    async def maintain(self, socket: Socket) -> None:
        """Runs beside the reader for the life of a connection. Raising ends that."""
        return

    @abstractmethod
    def receive(self, frame: Json) -> None: ...

    def emit(self, handle: Callable[[Event], None], event: Event) -> None:
        """The frame has been read, so whatever this raises is livebot's fault and not the venue's."""
        try:
            handle(event)
        except Exception as error:
            report_own_fault(self._notify, f"handling an event of the {self._name} stream", error)
            self.on_bad_frame()

    def _notify(self, kind: str, message: str) -> None:
        self.client.notify(kind, self.client.redact(message))

    def on_bad_frame(self) -> None:
        """A frame could not be read, or its event not handled."""
        return

    def on_disconnect(self) -> None:
        return

    def drop(self) -> None:
        """Replace the connection."""
        self.socket = None
        if self._cancel_scope and not self._cancel_scope.expired():
            self._cancel_scope.reschedule(0)

    async def run(self) -> None:
        while True:
            await retry(self._connect, on=_Down, first=_FIRST_PAUSE, longest=LONGEST_PAUSE, on_failure=self._log_down)

    async def _connect(self) -> None:
        """Serve one connection. If it lasted, this returns, and the next is opened at once."""
        now = asyncio.get_running_loop().time
        began = now()
        try:
            await self._serve()
        except* (OSError, ReadFailed, *MALFORMED) as errors:
            down = _Down(self.client.redact(str(errors.exceptions[0])) or "It stopped answering or missed events.")
        if now() - began <= 3 * READ_TIMEOUT:
            raise down
        self._log_down(down, 0)

    def _log_down(self, down: _Down, pause: float) -> None:
        """Warn as an outage begins, and not at each attempt."""
        (log.debug if pause > _FIRST_PAUSE else log.warning)("link_down", link=self._name, reason=str(down))

    async def _serve(self) -> None:
        url = await self.address()
        async with asyncio.timeout(READ_TIMEOUT):
            socket = await self.client.transport.connect(url)
        try:
            async with asyncio.timeout(READ_TIMEOUT):
                await self.log_in(socket)
            async with asyncio.timeout(None) as self._cancel_scope, asyncio.TaskGroup() as tasks:
                self.socket = socket
                tasks.create_task(self.maintain(socket))
                await socket.listen(self._read)
        finally:
            self.socket = self._cancel_scope = None
            self.on_disconnect()
            with suppress(OSError):
                await socket.close()

    def _read(self, text: str | bytes) -> None:
        try:
            self.receive(self.client.venue.read_frame(text))
        except MALFORMED as error:
            log.warning("frame_unreadable", link=self._name, error=self.client.redact(repr(error)))
            self.on_bad_frame()


async def send_json(socket: Socket, frame: Json) -> None:
    await socket.send(orjson.dumps(frame).decode())
