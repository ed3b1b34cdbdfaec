"""Keeps two processes off one state folder, and off one side of one symbol on one account.

Every lock is an open descriptor, so the kernel frees it however its holder ends.
"""

import asyncio
import errno
import fcntl
import hashlib
import os
import socket
import sys
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Literal

from ports.execution import Side

# On a one-way account both sides are one position, which is locked as well.
Share = Side | Literal["position"]

_ANSWER_SECONDS = 2.0
_LONGEST_DESCRIPTION = 1024


class LockHeld(Exception):
    def __init__(self, what: str, holder: bytes) -> None:
        named = "".join(filter(str.isprintable, holder.decode(errors="replace")))
        super().__init__(f"{what} is in use by {named or 'another livebot process'}")


def is_at(descriptor: int, path: Path) -> bool:
    """Whether an open file is still the one that this path names."""
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except OSError:
        return False


class FileLock:
    """Holds `path`, or raises `LockHeld` with the description that its holder left in it."""

    def __init__(self, path: Path, what: str, holder: str) -> None:
        self._path, self._what, self._holder = path, what, holder
        self._descriptor = self._take()

    def in_place(self) -> bool:
        return is_at(self._descriptor, self._path)

    def renew(self) -> None:
        """Take the lock again if its file was deleted or replaced."""
        if not self.in_place():
            lost, self._descriptor = self._descriptor, self._take()
            os.close(lost)

    def close(self) -> None:
        os.close(self._descriptor)

    def _take(self) -> int:
        try:
            descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        except OSError:
            if not self._path.exists():
                raise
            descriptor = os.open(self._path, os.O_RDONLY | os.O_NOFOLLOW)  # enough to lock a read-only folder
        with ExitStack() as undo:
            undo.callback(os.close, descriptor)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise LockHeld(self._what, os.read(descriptor, _LONGEST_DESCRIPTION)) from None
            undo.pop_all()
        with suppress(OSError):  # a full disk must not keep a bot from its stops
            os.ftruncate(descriptor, os.write(descriptor, os.fsencode(self._holder)))
        return descriptor


def lock_file(path: Path, what: str, holder: str) -> "closing[FileLock]":
    return closing(FileLock(path, what, holder))


class AccountLocks:
    """The sides of symbols that this process trades on one account.

    On Linux each is a name in the abstract socket namespace. Unlike a file, that is shared by services that run as
    different users with private temporary folders.
    """

    def __init__(self, account: str, holder: str) -> None:
        self._account = account
        self._holder = holder
        self._held: dict[tuple[str, Share], ExitStack] = {}

    async def claim(self, wanted: Iterable[tuple[str, Share]]) -> None:
        """Take all of these that are not yet held, or none of them."""
        taken: dict[tuple[str, Share], ExitStack] = {}
        with ExitStack() as undo:
            for symbol, side in sorted(set(wanted) - self._held.keys()):  # in order, so one of two racers wins
                lock = taken[symbol, side] = undo.enter_context(ExitStack())
                await self._take(lock, symbol, side)
            undo.pop_all()
        self._held |= taken

    def keep_only(self, symbols: Iterable[str]) -> None:
        kept = set(symbols)
        for key in [key for key in self._held if key[0] not in kept]:
            self._held.pop(key).close()

    def close(self) -> None:
        self.keep_only(())

    async def _take(self, lock: ExitStack, symbol: str, side: Share) -> None:
        name = "livebot-" + hashlib.sha256(f"{self._account}|{symbol}|{side}".encode()).hexdigest()[:32]
        what = f"{symbol} on this account" if side == "position" else f"the {side} side of {symbol} on this account"
        if sys.platform != "linux":
            lock.enter_context(lock_file(Path(tempfile.gettempdir(), name), what, self._holder))
            return
        listener = lock.enter_context(socket.socket(socket.AF_UNIX))
        try:
            listener.bind(f"\0{name}")
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            raise LockHeld(what, await _ask_holder(f"\0{name}")) from None
        listener.setblocking(False)
        listener.listen()
        loop = asyncio.get_running_loop()
        loop.add_reader(listener.fileno(), self._introduce, listener)
        lock.callback(loop.remove_reader, listener.fileno())

    def _introduce(self, listener: socket.socket) -> None:
        with suppress(OSError), listener.accept()[0] as rival:
            rival.send(os.fsencode(self._holder), socket.MSG_DONTWAIT)


async def _ask_holder(address: str) -> bytes:
    with suppress(OSError), socket.socket(socket.AF_UNIX) as holder:
        holder.setblocking(False)
        holder.connect(address)
        async with asyncio.timeout(_ANSWER_SECONDS):
            return await asyncio.get_running_loop().sock_recv(holder, _LONGEST_DESCRIPTION)
    return b""
