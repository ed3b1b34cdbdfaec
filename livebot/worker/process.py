"""Starts and ends one worker process, and moves bytes to and from it without ever blocking."""

import os
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from livebot.worker.confine import raise_memory_limit
from livebot.worker.output import OutputRelay
from livebot.worker.sandbox import Sandbox, import_path
from livebot.worker.source import Source
from livebot.worker.wire import Frames, Request, Setup, framed

LOAD_SECONDS = 30.0  # importing pandas on a small, busy server takes a third of it

# The folder that holds livebot is on the path only until its two packages are found, as it may be a checkout.
_BOOT = """
import gc, sys
gc.disable()  # imports make no garbage worth looking for
root, replies, requests, *sys.path = sys.argv[1:]
sys.path.insert(0, root)
import livebot, ports
del sys.path[0]
from livebot.worker.main import main
main(int(requests), int(replies))
"""
_ENVIRONMENT = {
    # The worker can start no thread. Unless they are told, numpy exits over that and pyarrow complains.
    "OPENBLAS_NUM_THREADS": "1",
    "JE_ARROW_MALLOC_CONF": "background_thread:false",
    "PYDANTIC_DISABLE_PLUGINS": "1",  # or it reads every installed package's metadata
}
_CHUNK = 1 << 16


class WorkerGone(Exception):
    """The worker has ended, or has sent something that ends it."""


class WorkerProcess:
    """It is killed when the thread that made it ends, however that ends."""

    def __init__(
        self,
        source: Source,
        sandbox: Sandbox,
        output: OutputRelay,
        *,
        memory_bytes: int,
        max_reply: int,
        may_grow: bool = False,
    ) -> None:
        readable = sandbox.readable()
        python = [*sandbox.launcher(readable), sys.executable, "-I", "-S", "-X", "utf8", "-c", _BOOT]
        their_requests, self.requests = os.pipe()
        self.replies, their_replies = os.pipe()
        self.printed, their_output = os.pipe()
        try:
            self._process = subprocess.Popen(
                [*python, str(Path(__file__).parents[2]), str(their_replies), str(their_requests), *import_path()],
                stdin=subprocess.DEVNULL,
                stdout=their_output,
                stderr=their_output,
                pass_fds=[their_requests, their_replies],
                env=_ENVIRONMENT,
                cwd="/",
                start_new_session=True,  # Ctrl-C is for the command, which needs its worker to stop cleanly
            )
        except OSError:
            self._close_pipes()
            raise
        finally:
            for end in (their_requests, their_replies, their_output):
                os.close(end)
        for end in (self.requests, self.replies, self.printed):
            os.set_blocking(end, False)
        self._output = output
        self._frames = Frames(max_reply)
        self._unsent: deque[memoryview] = deque()
        self.queue(Setup(source, readable, memory_bytes, sandbox.trusted, may_grow))

    @property
    def pid(self) -> int:
        return self._process.pid

    def grow(self, *, memory_bytes: int, max_reply: int) -> None:
        """Raise the bounds of a worker that `may_grow` and has answered. It can be done once."""
        raise_memory_limit(self.pid, memory_bytes)
        self._frames.limit = max_reply

    def queue(self, message: Setup | Request) -> None:
        self.queue_bytes(framed(msgspec.msgpack.encode(message)))

    def queue_bytes(self, data: bytes | memoryview) -> None:
        self._unsent.append(memoryview(data))

    def send(self) -> bool:
        """Write what the pipe will take. True once nothing is left."""
        unsent = self._unsent
        try:
            while unsent:
                sent = os.write(self.requests, unsent[0])
                if sent == len(unsent[0]):
                    unsent.popleft()
                else:
                    unsent[0] = unsent[0][sent:]
        except BlockingIOError:
            return False
        except OSError:  # it has ended, which `receive` reports after its last words
            unsent.clear()
        return True

    def receive(self) -> Iterator[bytearray]:
        """The frames that one read completes."""
        try:
            data = os.read(self.replies, _CHUNK)
        except BlockingIOError:
            return
        if not data:
            raise WorkerGone(self._epitaph())
        try:
            yield from self._frames.feed(data)
        except ValueError as error:
            raise WorkerGone(str(error)) from None

    def relay_output(self) -> bool:
        """Log what it has printed. False once it can print no more."""
        try:
            data = os.read(self.printed, _CHUNK)
        except BlockingIOError:
            return True
        self._output.feed(data)
        return bool(data)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        if self.relay_output():
            self._output.feed(b"")
        self._close_pipes()

    def _close_pipes(self) -> None:
        for end in (self.requests, self.replies, self.printed):
            os.close(end)

    def _epitaph(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(0.05)
        self.relay_output()
        status = self._process.returncode
        if status is not None and status < 0:
            return f"the strategy's process was killed ({signal.strsignal(-status)})"
        said = f" Its last output: {self._output.last_line}" if self._output.last_line else ""
        return f"the strategy's process ended with status {status}.{said}".removesuffix(".")
