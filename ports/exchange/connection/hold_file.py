"""Keeps a wait that the venue has ordered across a restart, since one request inside it can earn a ban."""

from concurrent.futures import Executor
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec


class _Hold(msgspec.Struct):
    version: Literal[1, 2]  # version 1 also saved waits that only a proxy had asked for
    since: float  # by the host's clock
    seconds: float


class HoldFile:
    """With a `writer`, saving never makes the event loop wait for the disk."""

    def __init__(self, path: Path, writer: Executor | None) -> None:
        self._path = path
        self._writer = writer

    def save(self, seconds: float, now: float) -> None:
        if self._writer:
            self._writer.submit(self._write, _Hold(2, now, seconds))
        else:
            self._write(_Hold(2, now, seconds))

    def remaining(self, now: float, bans: tuple[float, float]) -> float:
        """A wait that the venue cannot be shown to have ordered is dropped. If it did, its next reply says so again."""
        try:
            hold = msgspec.json.decode(self._path.read_bytes(), type=_Hold)
        except (OSError, msgspec.DecodeError):
            return 0.0
        shortest, longest = bans
        if hold.seconds > (shortest if hold.version == 1 else longest):
            return 0.0
        return max(hold.seconds - max(now - hold.since, 0.0), 0.0)

    def _write(self, hold: _Hold) -> None:
        with suppress(OSError):  # a full disk must not stop the wait from being honoured now
            self._path.write_bytes(msgspec.json.encode(hold))
