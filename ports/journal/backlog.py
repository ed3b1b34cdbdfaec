"""The records that wait in memory for the journal's tables, and how each is packed for SQLite."""

import hashlib
from collections import deque
from collections.abc import Callable
from typing import Any

import msgspec
import structlog

from ports.market import ClosedBar

log = structlog.get_logger()

_BARS_TO_A_ROW = 10

_encode = msgspec.json.Encoder(enc_hook=repr).encode

Mask = Callable[[str], str]
Row = tuple[Any, ...]  # a table's columns in order, with the record last and not yet encoded


def _masked(value: Any, mask: Mask) -> Any:
    """Only text is masked, so a secret that looks like a number cannot spoil the record."""
    if isinstance(value, dict):
        return {mask(key): _masked(each, mask) for key, each in value.items()}
    if isinstance(value, list):
        return [_masked(each, mask) for each in value]
    return mask(value) if isinstance(value, str) else value


class Table:
    """The rows that wait for one table. Past `room`, the oldest are lost."""

    def __init__(self, name: str, columns: int, room: int, mask: Mask = str, on_repeat: str = "IGNORE") -> None:
        self.name = name
        self._mask = mask
        self.rows: deque[Row] = deque(maxlen=room)
        self.lost = 0
        self._room = room
        values = ", ".join(f"json_extract(value, '$[{column}]')" for column in range(columns))
        self.insert = f"INSERT OR {on_repeat} INTO {name} SELECT {values} FROM json_each(?)"

    def add(self, row: Row) -> None:
        if len(self.rows) == self._room:
            self.lost += self.records_in(self.rows[0])
        self.rows.append(row)

    def take(self, most: int) -> list[Row]:
        return [self.rows.popleft() for _ in range(min(most, len(self.rows)))]

    def put_back(self, rows: list[Row]) -> None:
        too_many = max(len(self.rows) + len(rows) - self._room, 0)
        self.lost += sum(map(self.records_in, rows[:too_many]))
        self.rows.extendleft(reversed(rows[too_many:]))

    def records_in(self, row: Row) -> int:
        return 1

    def columns(self, row: Row) -> Row:
        return (*row[:-1], self.encode(row[-1]))

    def encode(self, record: object) -> str:
        text = _encode(record).decode()
        if self._mask(text) == text:
            return text
        return _encode(_masked(msgspec.json.decode(text), self._mask)).decode()

    def pack(self, rows: list[Row]) -> str:
        packed = []
        for row in rows:
            try:
                packed.append(_encode(self.columns(row)))
            except (TypeError, ValueError, RecursionError) as error:
                log.warning("journal_record_unwritable", table=self.name, error=str(error))
        return (b"[%s]" % b",".join(packed)).decode()


class EventTable(Table):
    def columns(self, row: Row) -> Row:
        """An event has no id, so its content tells it from others of the same moment."""
        record = self.encode(row[-1])
        return (*row[:-1], hashlib.blake2b(record.encode(), digest_size=8).hexdigest(), record)


class BarTable(Table):
    """A symbol's consecutive bars share a row until SQLite unpacks it, so the history of a large bot has room."""

    def __init__(self, room: int) -> None:
        super().__init__("bars", 5, room)
        # The LIMIT keeps SQLite from merging the queries, after which it would parse a row again for each bar.
        self.insert = """
            INSERT OR IGNORE INTO bars
            SELECT json_extract(bar.value, '$[0][0]'), symbol, timeframe, warmup, bar.value
            FROM (
                SELECT json_extract(value, '$[0]') AS symbol, json_extract(value, '$[1]') AS timeframe,
                       json_extract(value, '$[2]') AS warmup, json_extract(value, '$[3]') AS bars
                FROM json_each(?) LIMIT -1
            ), json_each(bars) AS bar
        """

    def add_bar(self, series: Row, closed: ClosedBar) -> None:
        if self.rows and (last := self.rows[-1])[0] == series and len(last[1]) < _BARS_TO_A_ROW:
            last[1].append(closed)
        else:
            self.add((series, [closed]))

    def records_in(self, row: Row) -> int:
        return len(row[1])

    def columns(self, row: Row) -> Row:
        return (*row[0], row[1])
