"""Puts the rows of one or more files in time order, and works out how far apart they are meant to be."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from livebot.data.dataset import Times
from livebot.data.formats import PLACE
from livebot.data.layout import SYMBOL_NAMES
from livebot.data.table import FileTable
from livebot.data.timerange import TimeRange, show_time
from livebot.errors import UserError
from ports.durations import DAY_MS, HOUR_MS, MINUTE_MS

ZONE_ADVICE = "If its times are not UTC, name their zone in the column's heading, as in 'date (UTC+3)'"

_FILE = "@file"
_ROWS_AT_ONCE = 1 << 15  # stays in the processor's cache


def in_order(parts: Sequence[tuple[FileTable, pl.DataFrame]], within: TimeRange) -> pl.DataFrame:
    """Rows that repeat count once. Rows that disagree about one time are refused, unless it is outside `within`."""
    rows = pl.concat(part for _, part in parts)
    if not (rows["time"][1:] > rows["time"][:-1]).all():
        files = np.repeat(np.arange(len(parts)), [len(part) for _, part in parts])
        rows = rows.with_columns(pl.Series(_FILE, files))
        # Two formats of one download may differ in a float's last digits.
        content = pl.struct("time", pl.col(pl.Float64).round_sig_figs(12))
        rows = rows.filter(content.is_first_distinct()).sort("time", maintain_order=True)
        time = pl.col("time")
        clashes = rows.filter(time.is_duplicated(), time.is_between(within.start, within.end, "left"))
        if not clashes.is_empty():
            raise _clash([(parts[file][0], place) for file, place in clashes[:2, [_FILE, PLACE]].rows()], clashes)
        rows = rows.unique("time", keep="first", maintain_order=True)
    return rows


def _clash(places: Sequence[tuple[FileTable, int]], clashes: pl.DataFrame) -> UserError:
    where = " and ".join(table.place(place) for table, place in places)
    return UserError(
        f"{show_time(clashes['time'][0])} appears twice with different values: {where}. "
        "Delete the duplicate that is wrong."
    )


def refuse_mixed_symbols(table: FileTable) -> None:
    heading = table.find(*SYMBOL_NAMES)
    if heading is not None and len(symbols := table.distinct(heading)) > 1:
        raise UserError(f"{table.path} mixes symbols ({', '.join(symbols[:5])}). Save one file for each.")


def even_spacing(times: Times) -> int | None:
    """The distance between rows, if it is always the same."""
    if len(times) < 2:
        return None
    step = int(times[1] - times[0])
    pieces = (times[start : start + _ROWS_AT_ONCE + 1] for start in range(0, len(times), _ROWS_AT_ONCE))
    return step if all((np.diff(piece) == step).all() for piece in pieces) else None


def spacing(times: Times) -> int | None:
    """The least distance between rows that is common. Gaps are longer, and strays are rare."""
    distances, counts = np.unique(np.diff(times), return_counts=True)
    return int(distances[counts * 20 >= counts.max()][0]) if len(distances) else None


def show_spacing(step: int) -> str:
    units = (("d", DAY_MS), ("h", HOUR_MS), ("m", MINUTE_MS), ("s", 1000), ("ms", 1))
    return next(f"{step // size}{unit}" for unit, size in units if step % size == 0)


def describe_gaps(times: Times, step: int, what: str) -> list[str]:
    """One sentence on the rows that are missing between the first and the last, if any are."""
    before = np.flatnonzero(np.diff(times) > step)
    if not len(before):
        return []
    missing = (times[before + 1] - times[before]) // step - 1
    longest = sorted(before[np.argsort(-missing, kind="stable")[:3]])
    spans = ", ".join(f"{show_time(times[i] + step)} until {show_time(times[i + 1])}" for i in longest)
    gaps = "a gap" if len(before) == 1 else f"{len(before):,} gaps"
    return [f"{gaps} in the {what}, {missing.sum():,} missing{'; the longest' if len(before) > 3 else ''}: {spans}"]
