"""The journal's money as CSV, streamed, in which no cell can act as a spreadsheet formula."""

import csv
import functools
import os
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TextIO

from ports.durations import DAY_MS, MINUTE_MS
from ports.journal.reader import JournalReader

Rows = Iterator[tuple[object, ...]]

# Where the list separator is a semicolon, a spreadsheet starts a new cell in the middle of ours.
_FORMULA_START = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")
# Formatting the parts of each time anew would take a fifth of an export.
_MINUTES = [f"{hour:02}:{minute:02}" for hour in range(24) for minute in range(60)]
_SECONDS = [f"{second:02}" for second in range(60)]
_MILLISECONDS = [f"{ms:03}" for ms in range(1000)]


@functools.lru_cache(maxsize=4096)
def _text(text: str | None) -> str:
    if not text or text.isalnum():
        return text or ""
    return _FORMULA_START.sub(r"\1'", text)


@functools.lru_cache(maxsize=16)
def _date(day: int) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(day * DAY_MS // 1000))


def _utc(moment: int) -> str:
    day, ms = divmod(moment, DAY_MS)
    return f"{_date(day)} {_MINUTES[ms // MINUTE_MS]}:{_SECONDS[ms // 1000 % 60]}.{_MILLISECONDS[ms % 1000]}"


@functools.cache
def _currency(symbol: str) -> str:
    return _text(symbol.partition(":")[2])


def _fills(journal: JournalReader, since: int, until: int) -> Rows:
    yield (
        *("time_utc", "runner", "symbol", "role", "side", "quantity", "price", "fee", "currency"),
        *("trade_id", "order_id", "client_id", "forced"),
    )
    for entry in journal.fills(since, until):
        fill = entry.fill
        yield (
            *(_utc(fill.time), _text(entry.runner), _text(fill.symbol), _text(entry.role), fill.side),
            *(f"{fill.quantity:f}", f"{fill.price:f}", f"{fill.fee:f}", _currency(fill.symbol)),
            *(_text(fill.trade_id), _text(fill.order_id), _text(fill.client_id), fill.forced),
        )


def _trades(journal: JournalReader, since: int, until: int) -> Rows:
    yield (
        *("exit_time_utc", "entry_time_utc", "runner", "symbol", "position_id", "side"),
        *("entry_price", "exit_price", "size_usd", "stop_loss", "take_profit"),
        *("pnl", "pnl_percent", "commission", "funding", "net_pnl", "exit_reason", "tag"),
    )
    for entry in journal.trades(since, until):
        trade = entry.trade
        symbol = trade.symbol or entry.runner.rpartition("/")[0]
        yield (
            *(_utc(trade.exit_time), _utc(trade.entry_time), _text(entry.runner), _text(symbol)),
            *(_text(trade.position_id), trade.side, trade.entry_price, trade.exit_price, trade.size_usd),
            *(trade.stop_loss, trade.take_profit, trade.pnl, trade.pnl_percent, trade.commission, trade.funding),
            *(trade.net_pnl, _text(trade.exit_reason), _text(trade.tag)),
        )


def _fees(journal: JournalReader, since: int, until: int) -> Rows:
    yield "time_utc", "symbol", "fee", "currency", "trade_id"
    for entry in journal.fills(since, until):
        if (fill := entry.fill).fee:
            yield _utc(fill.time), _text(fill.symbol), f"{fill.fee:f}", _currency(fill.symbol), _text(fill.trade_id)


def _funding(journal: JournalReader, since: int, until: int) -> Rows:
    yield "time_utc", "symbol", "amount", "currency", "id"
    for paid in journal.funding(since, until):
        yield _utc(paid.time), _text(paid.symbol), f"{paid.amount:f}", _currency(paid.symbol), _text(paid.id)


_TABLES: dict[str, Callable[[JournalReader, int, int], Rows]] = {
    "fills": _fills,
    "trades": _trades,
    "fees": _fees,
    "funding": _funding,
}


def write_table(journal: JournalReader, table: str, since: int, until: int, file: TextIO) -> int:
    """Gives the number of rows below the header."""
    write = csv.writer(file).writerow
    return sum(1 for _ in map(write, _TABLES[table](journal, since, until))) - 1


def write_folder(journal: JournalReader, since: int, until: int, folder: Path) -> dict[Path, int]:
    """Write every table, for its owner only. An earlier export is replaced only once the new one is whole."""
    folder.mkdir(parents=True, exist_ok=True)
    drafts = {table: folder / f".{table}.{os.getpid()}.tmp" for table in _TABLES}
    try:
        counts = {}
        for table, draft in drafts.items():
            draft.touch(0o600)
            with draft.open("w", encoding="utf-8", newline="") as file:
                file.write("\ufeff")  # without the mark, Excel guesses wrong
                counts[table] = write_table(journal, table, since, until, file)
        return {draft.replace(folder / f"{table}.csv"): counts[table] for table, draft in drafts.items()}
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
