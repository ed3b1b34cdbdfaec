"""The event loop's end of a worker's pipes."""

import asyncio
from collections.abc import Callable, Iterable
from typing import Protocol

from livebot.worker.process import WorkerProcess


class Link(Protocol):
    """All that the scheduler knows of a worker."""

    pid: int

    def attach(self, on_readable: Callable[[], None]) -> None: ...

    def send(self, data: bytes) -> None: ...

    def receive(self) -> Iterable[bytearray]:
        """The frames that have arrived. Raises `WorkerGone`."""

    def close(self) -> None: ...


class PipeLink:
    """It can send before there is an event loop. What the pipe does not take then follows after `attach`."""

    def __init__(self, process: WorkerProcess) -> None:
        self.pid = process.pid
        self._process = process
        self._loop: asyncio.AbstractEventLoop | None = None

    def attach(self, on_readable: Callable[[], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._process.replies, on_readable)
        self._loop.add_reader(self._process.printed, self._relay_output)
        self._flush()

    def send(self, data: bytes) -> None:
        self._process.queue_bytes(data)
        self._flush()

    def receive(self) -> Iterable[bytearray]:
        return self._process.receive()

    def close(self) -> None:
        if self._loop and not self._loop.is_closed():
            self._loop.remove_reader(self._process.replies)
            self._loop.remove_writer(self._process.requests)
            self._loop.remove_reader(self._process.printed)
        self._process.close()

    def _flush(self) -> None:
        if not self._process.send() and self._loop:
            self._loop.add_writer(self._process.requests, self._send_more)

    def _send_more(self) -> None:
        if self._process.send() and self._loop:
            self._loop.remove_writer(self._process.requests)

    def _relay_output(self) -> None:
        if not self._process.relay_output() and self._loop:
            self._loop.remove_reader(self._process.printed)
