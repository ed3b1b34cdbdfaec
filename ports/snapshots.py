"""The files from which a bot recovers: one snapshot, its backup, and each runner's bars."""

import asyncio
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Generic, Protocol, TypeVar
from urllib.parse import quote

import msgspec
from msgspec import Raw, Struct

FORMAT = 1

State = TypeVar("State")


class Binding(Struct, frozen=True):
    """Whose state it is. It names no host or path, so a state folder can move between servers."""

    bot: str
    mode: str
    venue: str


class SnapshotError(Exception):
    """The saved state cannot be used. The message says what to do."""


class Recovered(Struct, Generic[State]):
    state: State | None  # None for a folder that never had a snapshot
    damage: str | None = None  # set when the state comes from the backup


class Snapshots(Protocol):
    """Writes raise `OSError`, and leave the earlier file whole."""

    def read(self, decode: Callable[[Raw], State]) -> Recovered[State]: ...

    async def write(self, state: bytes, *, backup: bool) -> None:
        """Return once the state would survive a power cut."""

    def read_bars(self, runner: str) -> bytes | None: ...

    async def write_bars(self, runner: str, bars: bytes) -> None: ...


class _Version(Struct):
    format: int


class _File(_Version):
    binding: Binding
    state: Raw


def write_atomically(path: Path, data: bytes, *, durable: bool = True) -> None:
    """Replace a file, readable by its owner alone, so that a crash leaves the old or the new one."""
    draft = f"{path}.new"
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(data)
        if durable:
            file.flush()
            os.fsync(file.fileno())
    os.replace(draft, path)  # noqa: PTH105 - this is on the order path
    if durable:
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


class SnapshotStore:
    def __init__(self, folder: Path, binding: Binding) -> None:
        self._binding = binding
        self._snapshot = folder / "snapshot.json"
        self._backup = folder / "snapshot.backup.json"
        self._bars = folder / "bars"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def read(self, decode: Callable[[Raw], State]) -> Recovered[State]:
        if not self._snapshot.exists() and not self._backup.exists():
            return Recovered(None)
        faults: list[str] = []
        for path in (self._snapshot, self._backup):
            try:
                state = decode(self._open(path))
            except (FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError) as error:
                faults.append(f"{path.name} is {f'damaged ({error})' if path.exists() else 'missing'}")
                continue
            except OSError as error:
                raise SnapshotError(f"{path} cannot be read: {error.strerror}.") from None
            return Recovered(state, self._set_aside(faults[0]) if faults else None)
        raise SnapshotError(
            f"{self._snapshot.parent}: {' and '.join(faults)}. Restore one of them, or move the folder away to start "
            "afresh; the bot will then leave open positions and their stops alone until you adopt them."
        )

    async def write(self, state: bytes, *, backup: bool) -> None:
        data = msgspec.json.encode(_File(FORMAT, self._binding, Raw(state)))
        await asyncio.get_running_loop().run_in_executor(
            None, write_atomically, self._backup if backup else self._snapshot, data
        )

    def read_bars(self, runner: str) -> bytes | None:
        try:
            return self._bars_file(runner).read_bytes()
        except OSError:
            return None  # the venue has them too

    async def write_bars(self, runner: str, bars: bytes) -> None:
        self._bars.mkdir(mode=0o700, exist_ok=True)
        await asyncio.to_thread(write_atomically, self._bars_file(runner), bars, durable=False)

    def _bars_file(self, runner: str) -> Path:
        return self._bars / f"{quote(runner, safe='')}.json"

    def _open(self, path: Path) -> Raw:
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
        return file.state

    def _set_aside(self, fault: str) -> str:
        if not self._snapshot.exists():
            return fault
        kept = self._snapshot.rename(self._snapshot.with_name(f"snapshot.damaged-{time.time_ns()}.json"))
        return f"{fault}, and was kept as {kept.name}"
