"""Drops what would otherwise fill the disk. Fills, trades, funding, equity and alerts are never touched."""

import sqlite3
from collections.abc import Iterator

_ROWS_AT_ONCE = 5_000

_NEXT_SYMBOL = "SELECT min(symbol) FROM bars WHERE timeframe = ? AND symbol > ?"
_NEXT_TIMEFRAME = "SELECT min(timeframe) FROM bars WHERE timeframe > ?"
_BARS = """
    DELETE FROM bars WHERE timeframe = :timeframe AND symbol = :symbol AND time IN (
        SELECT time FROM bars WHERE timeframe = :timeframe AND symbol = :symbol AND time < :before LIMIT :rows
    )
"""
_EVENTS = "DELETE FROM events WHERE rowid IN (SELECT rowid FROM events WHERE time < :before LIMIT :rows)"
# The newest cycle always stays, since the next takes its number from it.
_IDLE_CYCLES = """
    DELETE FROM cycles WHERE number IN (
        SELECT number FROM cycles
        WHERE number < coalesce(
            (SELECT number FROM cycles WHERE json_extract(record, '$.time') >= :before ORDER BY number LIMIT 1),
            (SELECT max(number) FROM cycles)
        ) AND NOT EXISTS (
            SELECT 1 FROM json_each(record, '$.decisions')
            WHERE json_extract(value, '$.result') NOT IN ('noted', 'rejected')
        ) LIMIT :rows
    )
"""
_NOTE = "INSERT INTO pruned VALUES (0, :before) ON CONFLICT (id) DO UPDATE SET kept_from = max(kept_from, :before)"


def prune_some(db: sqlite3.Connection, before: int) -> bool:
    """Drop a bounded share of the older bars, events and cycles that sent nothing. Gives whether more may be left."""
    left = _ROWS_AT_ONCE
    with db:
        for timeframe, symbol in _series(db):
            left -= db.execute(
                _BARS, {"timeframe": timeframe, "symbol": symbol, "before": before, "rows": left}
            ).rowcount
            if not left:
                break
        if left < _ROWS_AT_ONCE:
            db.execute(_NOTE, {"before": before})
        for statement in (_EVENTS, _IDLE_CYCLES):
            if left:
                left -= db.execute(statement, {"before": before, "rows": left}).rowcount
    return not left


def _series(db: sqlite3.Connection) -> Iterator[tuple[str, str]]:
    """By steps along the key, where DISTINCT would read every bar."""
    timeframe = ""
    while timeframe := db.execute(_NEXT_TIMEFRAME, (timeframe,)).fetchone()[0]:
        symbol = ""
        while symbol := db.execute(_NEXT_SYMBOL, (timeframe, symbol)).fetchone()[0]:
            yield timeframe, symbol
