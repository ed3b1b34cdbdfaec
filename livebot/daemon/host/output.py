"""Standard output and error that never make the bot wait. A thread writes them, and what finds no room is dropped."""

import atexit
import io
import os
import select
import sys
import threading
from queue import SimpleQueue
from typing import Any

_BACKLOG_BYTES = 4_000_000
_LAST_LINES_SECONDS = 2.0


class BackgroundWriter(io.RawIOBase):
    """Each write is kept or dropped whole, so a reader that comes back finds whole lines."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._queue: SimpleQueue[bytes | threading.Event] = SimpleQueue()
        # Callers own the first of each pair and the thread the second, so neither waits for a lock.
        self._bytes_queued = self._bytes_done = 0
        self._lines_without_room = self._lines_refused = 0
        threading.Thread(target=self._serve, name="output", daemon=True).start()

    @property
    def dropped_lines(self) -> int:
        return self._lines_without_room + self._lines_refused

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._descriptor

    def isatty(self) -> bool:
        return os.isatty(self._descriptor)

    def write(self, data: Any) -> int:
        chunk = bytes(data)
        if self._bytes_queued - self._bytes_done > _BACKLOG_BYTES:
            self._lines_without_room += chunk.count(b"\n")
        else:
            self._bytes_queued += len(chunk)
            self._queue.put(chunk)
        return len(chunk)

    def drain(self, seconds: float) -> None:
        written = threading.Event()
        self._queue.put(written)
        written.wait(seconds)

    def _serve(self) -> None:
        while True:
            item = self._queue.get()
            if isinstance(item, threading.Event):
                item.set()
            else:
                self._write_whole(item)
                self._bytes_done += len(item)

    def _write_whole(self, chunk: bytes) -> None:
        while chunk:
            try:
                chunk = chunk[os.write(self._descriptor, chunk) :]
            except BlockingIOError:  # whoever shares the pipe has made it non-blocking
                select.select([], [self._descriptor], [])
            except OSError:  # a closed pipe or terminal, or a full disk
                self._lines_refused += chunk.count(b"\n")
                return


_writers: list[BackgroundWriter] = []


def write_in_background() -> None:
    """Replace both streams, which catches the log, libraries' prints and the last error message alike."""
    if _writers:
        return
    for name in ("stdout", "stderr"):
        writer = BackgroundWriter(getattr(sys, name).fileno())
        setattr(sys, name, io.TextIOWrapper(writer, "utf-8", "backslashreplace", write_through=True))
        atexit.register(writer.drain, _LAST_LINES_SECONDS)
        _writers.append(writer)


def dropped_lines() -> int:
    return sum(writer.dropped_lines for writer in _writers)
