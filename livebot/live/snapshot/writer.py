"""Writes the snapshot: one flush for all runners that changed together."""

import asyncio
from collections.abc import Awaitable, Callable

import msgspec

from livebot.live.core.ledger import JournalEntry, Ledger
from livebot.live.snapshot.schema import SavedBot
from ports.records import Recorder

_UNHURRIED_SECONDS = 0.2
_RETRY_SECONDS = 2.0
_OVERDUE_SECONDS = 10.0
_FOLLOW_UP_SECONDS = 0.5

_JournalEntries = dict[str, tuple[Ledger, list[JournalEntry]]]  # by runner

_encode = msgspec.json.Encoder().encode


class SnapshotWriter:
    def __init__(
        self,
        saved: SavedBot,
        journal: Recorder,
        on_fault: Callable[[str | None], None],
        before_write: Callable[[], Awaitable[None]],
    ) -> None:
        self._store, self._account = saved.store, saved.state.account
        self._journal = journal
        self._loop = asyncio.get_running_loop()
        self._on_fault, self._before_write = on_fault, before_write
        self.fault: str | None = None
        self._encoded: dict[str, bytes] = {}
        self._recent: dict[str, bytes] = {}  # those that the whole snapshot on disk lacks
        self._has_base = False
        self._changed: dict[str, Ledger] = {}
        self._waiters: list[asyncio.Future[bool]] = []
        self._due = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._written = asyncio.Event()
        self._saved_entries: _JournalEntries = {}
        self._writing_whole = asyncio.Lock()

    def touch(self, ledger: Ledger | None = None, delay: float = _UNHURRIED_SECONDS) -> None:
        """Have a ledger, or the account's own state, written soon."""
        if ledger:
            self._changed[ledger.name] = ledger
        if self._timer is None and not self._waiters:
            self._timer = self._loop.call_later(delay, self._due.set)

    def remove(self, runner: str) -> None:
        for ledgers in (self._changed, self._encoded, self._recent):
            ledgers.pop(runner, None)
        self.touch()

    def flush(self, ledger: Ledger | None = None) -> asyncio.Future[bool]:
        """Resolves once every change so far, and this ledger, is on disk, or to False if the disk refused."""
        if ledger:
            self._changed[ledger.name] = ledger
        waiter: asyncio.Future[bool] = self._loop.create_future()
        self._waiters.append(waiter)
        self._due.set()
        return waiter

    async def finish(self) -> None:
        """Bring the snapshot, its backup and the journal level with each other."""
        for _ in range(2):  # the second pass saves that the journal has its records
            await self._follow_up()

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._keep_writing())
                tasks.create_task(self._keep_following_up())
        finally:
            if self._timer:
                self._timer.cancel()

    async def _keep_writing(self) -> None:
        while True:
            await self._due.wait()
            await self._before_write()
            self._due.clear()
            if self._timer:
                self._timer.cancel()
                self._timer = None
            waiters, self._waiters = self._waiters, []
            written = await self._write()
            if written:
                self._written.set()
            for waiter in waiters:
                if not waiter.done():
                    waiter.set_result(written)

    async def _write(self) -> bool:
        if not self._has_base:
            return await self._write_whole()
        entries = self._encode_changed()
        return await self._attempt(self._store.write_changes(self._state_of(self._recent)), entries)

    async def _write_whole(self) -> bool:
        async with self._writing_whole:
            entries = self._encode_changed()
            included = dict(self._recent)
            written = await self._attempt(self._store.write(self._state_of(self._encoded)), entries)
            self._has_base = written  # after a failure, the next flush has to show that the disk works again
            if written:
                self._recent = {name: data for name, data in self._recent.items() if data is not included.get(name)}
            return written

    def _encode_changed(self) -> _JournalEntries:
        changed, self._changed = self._changed, {}
        for name, ledger in changed.items():
            self._encoded[name] = self._recent[name] = _encode(ledger)
        return {name: (ledger, list(ledger.unjournaled)) for name, ledger in changed.items() if ledger.unjournaled}

    def _state_of(self, ledgers: dict[str, bytes]) -> bytes:
        return b'{"account":%b,"runners":[%b]}' % (_encode(self._account), b",".join(ledgers.values()))

    async def _attempt(self, write: Awaitable[None], entries: _JournalEntries) -> bool:
        overdue = self._loop.call_later(_OVERDUE_SECONDS, self._set_fault, "the disk does not answer")
        try:
            await write
        except OSError as error:
            self._changed = {name: ledger for name, (ledger, _) in entries.items()} | self._changed
            self._has_base = False
            self._set_fault(f"the snapshot cannot be written: {error.strerror}")
            self.touch(delay=_RETRY_SECONDS)
            return False
        finally:
            overdue.cancel()
        self._set_fault(None)
        self._saved_entries |= entries
        return True

    def _set_fault(self, fault: str | None) -> None:
        if fault != self.fault:
            self.fault = fault
            self._on_fault(fault)

    async def _keep_following_up(self) -> None:
        while True:
            await self._written.wait()
            await asyncio.sleep(_FOLLOW_UP_SECONDS)
            self._written.clear()
            await self._follow_up()

    async def _follow_up(self) -> None:
        await self._write_whole()
        await self._journal_saved_fills()

    async def _journal_saved_fills(self) -> None:
        """A fill reaches the journal only from a saved snapshot, and leaves the snapshot only once it is there.

        So a crash at any point neither loses a trade nor records it in two versions.
        """
        saved, self._saved_entries = self._saved_entries, {}
        for name, (_, entries) in saved.items():
            for entry in entries:
                if entry.fill.quantity:  # a netting has trades alone
                    self._journal.fill(name, entry.fill, entry.role)
                for number, trade in enumerate(entry.trades):
                    self._journal.trade(name, f"{entry.fill.trade_id}/{number}", trade)
        if not saved:
            return
        committed = await self._journal.commit()
        for ledger, entries in saved.values():
            if committed:
                done = {entry.fill.trade_id for entry in entries}
                ledger.unjournaled = [left for left in ledger.unjournaled if left.fill.trade_id not in done]
            self.touch(ledger, _UNHURRIED_SECONDS if committed else _RETRY_SECONDS)
