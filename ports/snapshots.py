"""The files from which a bot recovers: a snapshot, its backup, the changes since, and each runner's bars.

The snapshot is replaced atomically, which takes several trips to the disk. An order waits for one trip only: what
has changed since the snapshot is written over the older of two small files, with a checksum.
"""

import asyncio
import contextlib
import errno
import os
import time
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from io import FileIO
from pathlib import Path
from typing import Generic, Protocol, TypeVar
from urllib.parse import quote

import msgspec
from msgspec import Raw, Struct

from ports.locks import is_at

FORMAT = 1

State = TypeVar("State")

_encode_lines = msgspec.json.Encoder().encode_lines


class Binding(Struct, frozen=True):
    """Whose state it is. It names no host or path, so a state folder can move between servers."""

    bot: str
    mode: str
    venue: str


class SnapshotError(Exception):
    """The saved state cannot be used. The message says what to do."""


class Recovered(Struct, Generic[State]):
    state: State | None  # None for a folder that never had a snapshot
    changes: State | None = None  # the parts of it that were saved later
    damage: str | None = None  # set when the state comes from the backup


class Snapshots(Protocol):
    """Writes raise `OSError`, and leave the earlier file whole."""

    def read(self, decode: Callable[[Raw], State]) -> Recovered[State]: ...

    async def write(self, state: bytes) -> None:
        """Replace the snapshot and its backup. Returns once they would survive a power cut."""

    async def write_changes(self, changes: bytes) -> None:
        """The same for all that has changed since the last `write` that returned. One at a time."""

    def read_bars(self, runner: str) -> bytes | None: ...

    async def write_bars(self, runner: str, bars: bytes) -> None: ...


class _Version(Struct):
    format: int


class _File(_Version):
    binding: Binding
    sequence: int  # rises with every write of either kind
    state: Raw


class _Changes(_Version):
    sequence: int
    checksum: int
    state: Raw


def write_atomically(path: Path, data: bytes, *, durable: bool = True) -> None:
    """Replace a file, readable by its owner alone, so that a crash leaves the old or the new one."""
    draft = path.with_name(f"{path.name}.new")
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(data)
        if durable:
            file.flush()
            os.fsync(file.fileno())
    draft.replace(path)
    if durable:
        _sync_folder(path.parent)


def _sync_folder(path: Path) -> None:
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


class _InPlaceFile:
    """Overwritten in place, which takes one synchronous write. Only its first line counts: the rest is stale."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._opened: FileIO | None = None

    def read(self) -> bytes:
        return self.path.read_bytes().partition(b"\n")[0]

    def overwrite(self, line: bytes) -> None:
        if self._opened and not is_at(self._opened.fileno(), self.path):  # a restart would not find what is written
            self._opened.close()
            self._opened = None
            raise FileNotFoundError(errno.ENOENT, f"{self.path.name} was deleted or moved")
        if self._opened is None:
            file = FileIO(os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_DSYNC, 0o600), "w")
            _sync_folder(self.path.parent)
            self._opened = file
        written = 0
        while written < len(line):
            written += os.pwrite(self._opened.fileno(), line[written:], written)


class SnapshotStore:
    def __init__(self, folder: Path, binding: Binding) -> None:
        self._binding = binding
        self._snapshot = folder / "snapshot.json"
        self._backup = folder / "snapshot.backup.json"
        self._changes = [_InPlaceFile(folder / f"changes-{name}.json") for name in "ab"]  # the older first
        self._bars = folder / "bars"
        self._sequence = 0
        self._writer = ThreadPoolExecutor(1, "writer")  # of its own, so that an order queues behind nothing
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def read(self, decode: Callable[[Raw], State]) -> Recovered[State]:
        if not any(path.exists() for path in (self._snapshot, self._backup, *(file.path for file in self._changes))):
            return Recovered(None)
        faults: list[str] = []
        for path in (self._snapshot, self._backup):
            try:
                file = self._open(path)
                state = decode(file.state)
            except (FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError) as error:
                faults.append(f"{path.name} is {f'damaged ({error})' if path.exists() else 'missing'}")
                continue
            except OSError as error:
                raise SnapshotError(f"{path} cannot be read: {error.strerror}.") from None
            self._sequence = file.sequence
            changes = self._read_changes()
            return Recovered(
                state, None if changes is None else decode(changes), self._set_aside(faults[0]) if faults else None
            )
        raise SnapshotError(
            f"{self._snapshot.parent}: {' and '.join(faults)}. Restore one of them, or move the folder away to start "
            "afresh; the bot will then leave open positions and their stops alone until you adopt them."
        )

    async def write(self, state: bytes) -> None:
        self._sequence += 1
        data = msgspec.json.encode(_File(FORMAT, self._binding, self._sequence, Raw(state)))
        for path in (self._snapshot, self._backup):
            await asyncio.to_thread(write_atomically, path, data)

    async def write_changes(self, changes: bytes) -> None:
        self._sequence += 1
        line = _encode_lines([_Changes(FORMAT, self._sequence, zlib.crc32(changes), Raw(changes))])
        await asyncio.get_running_loop().run_in_executor(self._writer, self._overwrite_older, line)

    def read_bars(self, runner: str) -> bytes | None:
        try:
            return self._bars_file(runner).read_bytes()
        except OSError:
            return None  # the venue has them too

    async def write_bars(self, runner: str, bars: bytes) -> None:
        await asyncio.to_thread(self._bars.mkdir, mode=0o700, exist_ok=True)
        await asyncio.to_thread(write_atomically, self._bars_file(runner), bars, durable=False)

    def _bars_file(self, runner: str) -> Path:
        return self._bars / f"{quote(runner, safe='')}.json"

    def _overwrite_older(self, line: bytes) -> None:
        self._changes[0].overwrite(line)
        self._changes.reverse()  # not after a failure, which may have spoilt that file

    def _read_changes(self) -> Raw | None:
        """The newest that are whole and newer than the snapshot. Nothing was sent on the strength of torn ones."""
        newest = None
        for file in list(self._changes):
            try:
                changes = msgspec.json.decode(file.read(), type=_Changes)
            except (FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
                continue
            if changes.sequence > self._sequence and changes.checksum == zlib.crc32(changes.state):
                self._sequence, newest = changes.sequence, changes.state
                self._changes = [other for other in self._changes if other is not file] + [file]
        return newest

    def _open(self, path: Path) -> _File:
        data = path.read_bytes()
        if (found := msgspec.json.decode(data, type=_Version).format) != FORMAT:
            raise SnapshotError(f"{path} has format {found}, and this livebot reads {FORMAT}. Upgrade livebot.")
        file = msgspec.json.decode(data, type=_File)
        for name in Binding.__struct_fields__:
            saved, wanted = getattr(file.binding, name), getattr(self._binding, name)
            if saved != wanted:
                raise SnapshotError(
                    f"{path} belongs to {name} {saved!r}, but the config's {name} is {wanted!r}. "
                    "Give this config a state_dir of its own."
                )
        return file

    def _set_aside(self, fault: str) -> str:
        if not self._snapshot.exists():
            return fault
        try:
            kept = self._snapshot.rename(self._snapshot.with_name(f"snapshot.damaged-{time.time_ns()}.json"))
        except OSError:  # a read-only folder must not keep the bot from its backup
            return fault
        return f"{fault}, and was kept as {kept.name}"


class SnapshotViewer(SnapshotStore):
    """Reads whichever bot's snapshot a folder holds, and changes nothing there. Raises `SnapshotError` if none is."""

    def __init__(self, folder: Path) -> None:
        for name in ("snapshot.json", "snapshot.backup.json"):
            with contextlib.suppress(OSError, ValueError):
                self.binding = msgspec.json.decode((folder / name).read_bytes(), type=_File).binding
                self.saved_at = max(path.stat().st_mtime for path in (folder / name, *folder.glob("changes-?.json")))
                return super().__init__(folder, self.binding)
        raise SnapshotError(f"{folder} holds no saved state that can be read.")

    def _set_aside(self, fault: str) -> str:
        return fault
