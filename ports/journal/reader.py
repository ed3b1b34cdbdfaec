"""Reads a journal, beside a running bot or without one. Every query follows an index."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, Self

import msgspec
from msgspec import Struct

from ports.decisions import CycleRecord
from ports.durations import END_OF_TIME
from ports.execution import Fill, FundingPayment
from ports.journal.schema import JournalError, version_of
from ports.market import Bar, ClosedBar
from ports.records import Alert, Event, Trade


class FillEntry(Struct, frozen=True, gc=False):
    runner: str
    role: str
    fill: Fill


class TradeEntry(Struct, frozen=True, gc=False):
    runner: str
    trade: Trade


class EventEntry(Struct, frozen=True):
    runner: str
    event: Event


class RecordedBar(Struct, frozen=True):
    closed: ClosedBar
    warmup: bool


class Profit(Struct, frozen=True):
    """Totals over closed trades. `net_pnl` includes the commission and the funding."""

    trades: int
    wins: int
    net_pnl: float
    commission: float
    funding: float


Log = Literal["trades", "events", "alerts", "cycles"]
Place = tuple[int, int]  # of a record in its log: its time, and its row

# The type of each log's records, and the SQL for their time and their runner.
_LOGS: dict[Log, tuple[type, str, str]] = {
    "trades": (Trade, "time", "runner"),
    "events": (Event, "time", "runner"),
    "alerts": (Alert, "time", "json_extract(record, '$.runner')"),
    "cycles": (CycleRecord, "json_extract(record, '$.time')", "NULL"),
}


class LogEntry(Struct, frozen=True):
    place: Place
    runner: str | None
    record: Any


class JournalReader:
    """Use it in a `with` block, in which all queries see one moment, and which turns failures into `JournalError`.

    Records come oldest first, from `since` up to but not including `until`. With `last`, that many come, newest first.
    """

    def __init__(self, path: Path) -> None:
        self._path = path

    def __enter__(self) -> Self:
        try:
            self._path.stat()
            self._db = sqlite3.connect(f"{self._path.absolute().as_uri()}?mode=ro", uri=True)
        except FileNotFoundError:
            raise JournalError(f"There is no journal at {self._path}. A bot writes one when it first runs.") from None
        except (sqlite3.Error, OSError) as error:
            raise self._unreadable(error) from None
        try:
            self._db.execute("BEGIN")
            version_of(self._db)
        except (sqlite3.Error, JournalError) as error:
            self._db.close()
            raise self._unreadable(error) from None
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._db.close()
        if isinstance(error, sqlite3.Error | msgspec.DecodeError):
            raise self._unreadable(error) from None

    def fills(self, since: int | None = None, until: int | None = None) -> Iterator[FillEntry]:
        decode = msgspec.json.Decoder(Fill).decode
        for runner, role, record in self._select("runner, role, record FROM fills", since, until):
            yield FillEntry(runner, role, decode(record))

    def trades(
        self, since: int | None = None, until: int | None = None, *, runner: str | None = None, last: int | None = None
    ) -> Iterator[TradeEntry]:
        """Trades go by their exit time."""
        decode = msgspec.json.Decoder(Trade).decode
        for name, record in self._select("runner, record FROM trades", since, until, last, runner=runner):
            yield TradeEntry(name, decode(record))

    def events(
        self, since: int | None = None, until: int | None = None, *, runner: str | None = None, last: int | None = None
    ) -> Iterator[EventEntry]:
        decode = msgspec.json.Decoder(Event).decode
        for name, record in self._select("runner, record FROM events", since, until, last, runner=runner):
            yield EventEntry(name, decode(record))

    def funding(self, since: int | None = None, until: int | None = None) -> Iterator[FundingPayment]:
        decode = msgspec.json.Decoder(FundingPayment).decode
        for (record,) in self._select("record FROM funding", since, until):
            yield decode(record)

    def bars(
        self, symbol: str, timeframe: str, since: int | None = None, until: int | None = None
    ) -> Iterator[RecordedBar]:
        """A bar is as it was first seen: history that is loaded again after a restart does not replace it."""
        decode = msgspec.json.Decoder(ClosedBar).decode
        rows = self._select("record, warmup FROM bars", since, until, tie="time", symbol=symbol, timeframe=timeframe)
        for record, warmup in rows:
            yield RecordedBar(decode(record), bool(warmup))

    def last_bars(self, symbol: str, timeframe: str, last: int, until: int | None = None) -> list[Bar]:
        """Oldest first."""
        rows = self._select("record FROM bars", None, until, last, tie="time", symbol=symbol, timeframe=timeframe)
        return [msgspec.json.decode(record, type=ClosedBar).bar for (record,) in rows][::-1]

    def page(self, log: Log, rows: int, since: int = 0, before: Place = (END_OF_TIME, 0)) -> list[LogEntry]:
        """Newest first. The last one's place asks for the next page, whatever is written meanwhile."""
        kind, time, runner = _LOGS[log]
        found = self._db.execute(
            f"SELECT {time}, rowid, {runner}, record FROM {log} WHERE {time} BETWEEN ? AND ? "
            f"AND ({time}, rowid) < (?, ?) ORDER BY {time} DESC, rowid DESC LIMIT ?",
            (since, before[0], *before, rows),
        )
        return [LogEntry((at, row), name, msgspec.json.decode(record, type=kind)) for at, row, name, record in found]

    def last_rows(self) -> tuple[int, int]:
        """How far the fills and the trades go, for `written_after`."""
        query = "SELECT (SELECT coalesce(max(rowid), 0) FROM fills), (SELECT coalesce(max(rowid), 0) FROM trades)"
        fills, trades = self._db.execute(query).fetchone()
        return fills, trades

    def written_after(self, rows: tuple[int, int]) -> tuple[list[FillEntry], list[TradeEntry]]:
        fills = self._db.execute("SELECT runner, role, record FROM fills WHERE rowid > ?", rows[:1]).fetchall()
        trades = self._db.execute("SELECT runner, record FROM trades WHERE rowid > ?", rows[1:]).fetchall()
        return (
            [FillEntry(runner, role, msgspec.json.decode(record, type=Fill)) for runner, role, record in fills],
            [TradeEntry(runner, msgspec.json.decode(record, type=Trade)) for runner, record in trades],
        )

    def kept_from(self) -> int | None:
        """The time before which bars have been dropped, if any have."""
        time: int | None = self._db.execute("SELECT max(kept_from) FROM pruned").fetchone()[0]
        return time

    def equity(self, points: int, since: int | None = None) -> list[tuple[int, float, float]]:
        """Time, balance and equity at up to `points` evenly spaced moments, the first and the last among them."""
        rows = self._db.execute(
            """
            WITH RECURSIVE
                span AS (SELECT (SELECT min(time) FROM equity WHERE time >= :since) AS first,
                                (SELECT max(time) FROM equity) AS final),
                step(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM step WHERE n < :steps)
            SELECT time, record FROM equity WHERE time IN (
                SELECT (SELECT min(time) FROM equity WHERE time >= first + (final - first) * n / :steps) FROM span, step
            ) ORDER BY time
            """,
            {"since": since or 0, "steps": max(points - 1, 1)},
        )
        return [(time, *msgspec.json.decode(record)) for time, record in rows]

    def profit(self, since: int = 0, until: int = END_OF_TIME) -> Profit:
        """Over the UTC days that begin from `since`, and before `until`."""
        sums = "total(trades), total(wins), total(net_pnl), total(commission), total(funding)"
        query = f"SELECT {sums} FROM days WHERE time >= ? AND time < ?"
        trades, wins, *money = self._db.execute(query, (since, until)).fetchone()
        return Profit(int(trades), int(wins), *money)

    def cycles(self, last: int) -> list[CycleRecord]:
        """The newest decision cycles, without their prompts."""
        rows = self._db.execute("SELECT record FROM cycles ORDER BY number DESC LIMIT ?", (last,))
        return [msgspec.json.decode(record, type=CycleRecord) for (record,) in rows]

    def cycle(self, number: int) -> CycleRecord | None:
        """One decision cycle, with its prompts if they are still kept."""
        query = "SELECT cycles.record, prompts.record FROM cycles LEFT JOIN prompts USING (number) WHERE number = ?"
        if (row := self._db.execute(query, (number,)).fetchone()) is None:
            return None
        cycle = msgspec.json.decode(row[0], type=CycleRecord)
        if row[1]:
            cycle.system_prompt, cycle.user_prompt = msgspec.json.decode(row[1])
        return cycle

    def _select(
        self,
        source: str,
        since: int | None,
        until: int | None,
        last: int | None = None,
        tie: str = "rowid",
        **equal: str | None,
    ) -> Iterator[Any]:
        given = {column: value for column, value in equal.items() if value is not None}
        where = "".join(f" AND {column} = ?" for column in given)
        order = f"time, {tie}" if last is None else f"time DESC, {tie} DESC LIMIT {last:d}"
        bounds = (since or 0, END_OF_TIME if until is None else until)
        query = f"SELECT {source} WHERE time >= ? AND time < ?{where} ORDER BY {order}"
        return self._db.execute(query, (*bounds, *given.values()))

    def _unreadable(self, error: BaseException) -> JournalError:
        return JournalError(f"The journal {self._path} cannot be read: {error}.")
