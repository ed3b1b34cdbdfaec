"""Writes the journal without getting in the way of orders.

Recording is an append. Later, when trading is idle, the event loop turns a slice of the backlog into one JSON text
per table, and a thread has SQLite unpack it. SQLite does that without the GIL, so the thread never competes with the
loop, as it would if it bound rows one by one.
"""

import asyncio
import contextlib
import os
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import structlog

from ports.decisions import CycleRecord
from ports.execution import Fill, FundingPayment
from ports.journal.backlog import BarTable, EventTable, Mask, Row, Table
from ports.journal.pruning import prune_some
from ports.journal.reader import JournalReader
from ports.journal.schema import JournalError, upgrade
from ports.market import TIMEFRAME_MS, ClosedBar
from ports.records import Alert, AlertSink, Event, Trade
from ports.waiting import move_on_after

log = structlog.get_logger()

T = TypeVar("T")

_GATHER_SECONDS = 0.25
_MOST_GATHERS = 8  # a bot that is never idle is still recorded
_RETRY_SECONDS = 5.0
_OVERDUE_SECONDS = 30.0
_CLOSE_SECONDS = 10.0
_ALERT_EVERY_SECONDS = 300.0  # a disk that is nearly full fails and recovers over and over
_PRUNE_EVERY_BARS = 60
_SLICE_ROWS = 250  # about half a millisecond of the loop
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Journal:
    """A `Recorder` and decision log on an SQLite file. Writing never raises: a failure is `fault`, and one alert.

    `mask` takes secrets out of the text in records. With `keep_bars`, `run` prunes what is older than that many bars.
    """

    def __init__(
        self, path: Path, timeframe: str, alerts: AlertSink, *, mask: Mask = str, keep_bars: int | None = None
    ) -> None:
        self.path = path
        self.fault: str | None = None
        self._timeframe = timeframe
        self._alerts = alerts
        self._fault_told = False
        self._quiet_until = 0.0
        self._keep_bars = keep_bars
        self._newest_bar = self._prune_at = 0
        self._fills = Table("fills", 5, room=100_000)
        self._trades = Table("trades", 4, room=100_000, mask=mask)
        self._funding = Table("funding", 4, room=100_000)
        self._late_funding = Table("late_funding", 4, room=100_000)  # written after the trades that share it
        self._events = EventTable("events", 4, room=20_000, mask=mask)
        self._raised = Table("alerts", 2, room=20_000, mask=mask)
        self._equity = Table("equity", 2, room=20_000)
        self._cycles = Table("cycles", 2, room=200, mask=mask, on_repeat="REPLACE")
        self._prompts = Table("prompts", 2, room=200, mask=mask, on_repeat="REPLACE")
        self._bars = BarTable(room=200_000)
        self._tables = [table for table in vars(self).values() if isinstance(table, Table)]
        self._db: sqlite3.Connection | None = None
        self._thread = ThreadPoolExecutor(1, "journal")
        self._writing = asyncio.Lock()

    def fill(self, runner: str, fill: Fill, role: str) -> None:
        self._fills.add((fill.time, runner, fill.trade_id, role, fill))

    def trade(self, runner: str, key: str, trade: Trade) -> None:
        self._trades.add((trade.exit_time, runner, key, trade))

    def event(self, runner: str, event: Event) -> None:
        self._events.add((event.time, runner, event))

    def funding(self, payment: FundingPayment) -> None:
        self._funding.add((payment.time, payment.symbol, payment.id, payment))

    def late_funding(self, payment: FundingPayment) -> None:
        self._late_funding.add((payment.time, payment.symbol, payment.id, payment))

    def bar(self, symbol: str, closed: ClosedBar, *, warmup: bool) -> None:
        self._bars.add_bar((symbol, self._timeframe, warmup), closed)
        self._newest_bar = max(self._newest_bar, closed.bar.time)

    def equity(self, time: int, balance: float, equity: float) -> None:
        self._equity.add((time, (balance, equity)))

    def alert(self, alert: Alert) -> None:
        self._raised.add((alert.time, alert))

    def cycle(self, record: CycleRecord) -> None:
        as_it_is_now = msgspec.to_builtins(msgspec.structs.replace(record, system_prompt="", user_prompt=""))
        self._cycles.add((record.number, as_it_is_now))
        self._prompts.add((record.number, (record.system_prompt, record.user_prompt)))

    async def last_cycles(self, limit: int) -> list[CycleRecord]:
        await self.commit()
        return await self.read(lambda reader: reader.cycles(limit))

    async def last_trades(self, limit: int) -> list[Trade]:
        await self.commit()
        return await self.read(lambda reader: [entry.trade for entry in reader.trades(last=limit)])

    async def read(self, query: Callable[[JournalReader], T]) -> T:
        """Answer a query on what has been written, off the event loop. Raises `JournalError`."""

        def answer() -> T:
            with JournalReader(self.path) as reader:
                return query(reader)

        return await asyncio.to_thread(answer)

    @property
    def backlog(self) -> int:
        return sum(len(table.rows) for table in self._tables)

    async def run(self, idle: Callable[[], bool] = lambda: True) -> None:
        """Write what is recorded until cancelled, preferring moments at which `idle` is true."""
        while True:
            committed = await self.commit()
            await self._prune()
            if not committed:
                await asyncio.sleep(_RETRY_SECONDS)
            while not self.backlog:  # noqa: ASYNC110 (polling spares the recording side a wake-up)
                await asyncio.sleep(_GATHER_SECONDS)
            for _ in range(_MOST_GATHERS):
                await asyncio.sleep(_GATHER_SECONDS)
                if idle():
                    break

    async def commit(self) -> bool:
        async with self._writing:
            due = {table: len(table.rows) for table in self._tables if table.rows}
            overdue = asyncio.get_running_loop().call_later(_OVERDUE_SECONDS, self._on_overdue)
            try:
                if self._db is None:
                    await self._in_thread(self._write, [])
                while due:
                    await self._write_some(due)
            except (sqlite3.Error, OSError, JournalError) as error:
                await self._failed(error)
                return False
            finally:
                overdue.cancel()
            self._recovered()
            return True

    async def close(self) -> None:
        async with move_on_after(_CLOSE_SECONDS):
            await self.commit()
            await self._in_thread(self._disconnect)
        self._thread.shutdown(wait=False)

    async def _write_some(self, due: dict[Table, int]) -> None:
        """Write one transaction of a bounded size, and take it off what is due."""
        taken: dict[Table, list[Row]] = {}
        statements = []
        try:
            for table in list(due):
                taken[table] = rows = table.take(min(due[table], 20 * _SLICE_ROWS))
                due[table] -= len(rows)
                if not due[table]:
                    del due[table]
                for start in range(0, len(rows), _SLICE_ROWS):
                    statements.append((table.insert, table.pack(rows[start : start + _SLICE_ROWS])))
                    await asyncio.sleep(0)
            await self._in_thread(self._write, statements)
        except BaseException:  # cancellation too: writing a row twice is harmless
            for table, rows in taken.items():
                table.put_back(rows)
            raise

    async def _prune(self) -> None:
        if self._keep_bars is None or self._newest_bar <= self._prune_at:
            return
        step = TIMEFRAME_MS[self._timeframe]
        self._prune_at = self._newest_bar + _PRUNE_EVERY_BARS * step
        before = self._newest_bar - (self._keep_bars - 1) * step
        try:
            more = True
            while more:  # commits take their turn in the thread between the shares
                more = await self._in_thread(self._prune_some, before)
        except sqlite3.Error as error:
            log.warning("journal_not_pruned", error=str(error))

    async def _failed(self, error: Exception) -> None:
        fault = f"The journal {self.path} cannot be written: {error}."
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE:
            with contextlib.suppress(OSError):
                aside = await self._in_thread(self._set_aside)
                fault = f"The journal was damaged ({error}). It is kept as {aside}, and a new one begins."
                self._fault_told, self._quiet_until = False, 0.0
        self._set_fault(fault)

    def _on_overdue(self) -> None:
        self._set_fault(f"The journal {self.path} cannot be written: the disk does not answer.")

    def _set_fault(self, fault: str) -> None:
        if not self._fault_told and time.monotonic() >= self._quiet_until:
            self._fault_told, self._quiet_until = True, time.monotonic() + _ALERT_EVERY_SECONDS
            self._alert(f"{fault} Trading goes on.")
        self.fault = fault

    def _recovered(self) -> None:
        self.fault, self._fault_told = None, False
        if lost := ", ".join(f"{table.lost} {table.name}" for table in self._tables if table.lost):
            self._alert(f"The journal is being written again, but lacks records that could not wait: {lost}.")
            for table in self._tables:
                table.lost = 0

    def _alert(self, message: str) -> None:
        self._alerts.send(Alert("journal_failed", message, int(time.time() * 1000)))

    async def _in_thread(self, work: Callable[..., Any], *arguments: object) -> Any:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)

    # The methods below run in the thread.

    def _write(self, statements: list[tuple[str, str]]) -> None:
        try:
            if self._db and not os.path.samestat(self._opened, self.path.stat()):  # SQLite would write on into the void
                raise OSError("the file was replaced")
            db = self._db or self._connect()
            with db:
                for insert, rows in statements:
                    db.execute(insert, (rows,))
        except Exception:
            self._disconnect()
            raise

    def _prune_some(self, before: int) -> bool:
        return self._db is not None and prune_some(self._db, before)

    def _connect(self) -> sqlite3.Connection:
        # SQLite gives its side files the mode of the main one. An existing file is not opened here, since closing
        # any descriptor would drop the locks of this process's readers.
        with contextlib.suppress(FileExistsError):
            os.close(os.open(self.path, os.O_CREAT | os.O_EXCL, 0o600))
        self._db = db = sqlite3.connect(self.path)
        self._opened = self.path.stat()
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = FULL")
        db.execute("PRAGMA journal_size_limit = 16000000")
        upgrade(db)
        return db

    def _disconnect(self) -> None:
        if self._db:
            self._db.close()
        self._db = None

    def _set_aside(self) -> Path:
        aside = self.path.with_name(f"{self.path.name}.damaged-{time.time_ns()}")
        for suffix in ("-wal", "-shm", ""):
            with contextlib.suppress(FileNotFoundError):
                Path(f"{self.path}{suffix}").rename(f"{aside}{suffix}")
        return aside
