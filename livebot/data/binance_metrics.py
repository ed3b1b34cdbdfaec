"""Binance's `metrics` dumps: a file a day, with open interest and long/short ratios every five minutes.

They label a reading in one of two ways, and do not say which (binance/binance-public-data, issue 491):

    a day's labels        the reading labelled 10:00 was taken at
    00:05 to 00:00        10:00
    00:00 to 23:55        10:05
"""

import polars as pl

from livebot.data.rows import refuse_mixed_symbols
from livebot.data.table import FileTable
from ports.durations import DAY_MS, MINUTE_MS
from ports.market import AuxKind

# The ratio is that of all accounts, which is the one that a bot reads live.
COLUMNS: dict[AuxKind, str] = {"oi": "sumopeninterest", "lsr": "countlongshortratio"}

_PERIOD = 5 * MINUTE_MS
_RELABELLED = 1_782_345_600_000  # 2026-06-25, from when USD-M files label a period by its start


def is_metrics_dump(table: FileTable, kind: AuxKind) -> bool:
    return kind in COLUMNS and None not in (table.find("createtime"), table.find(COLUMNS[kind]))


def metrics_rows(table: FileTable, kind: AuxKind) -> pl.DataFrame:
    """Each reading, at the open of the five-minute bar that closed as it was taken."""
    refuse_mixed_symbols(table)
    label = (pl.col("time") + MINUTE_MS // 2) // MINUTE_MS * MINUTE_MS  # some are stamped seconds late
    rows = table.read({"value": table.require(COLUMNS[kind])}, optional=True).with_columns(label)
    by_start = _labelled_by_start(table.read({}).select(label).to_series())
    taken = pl.col("time") + pl.when(by_start).then(_PERIOD).otherwise(0)
    # Binance writes 0 where it has no reading.
    return rows.with_columns(time=(taken - 1) // _PERIOD * _PERIOD).filter(pl.col("value") > 0)


def _labelled_by_start(labels: pl.Series) -> pl.Expr:
    """By the file's first and last labels. Where they do not tell, as in a day cut at both ends, by the date."""
    first, last = map(int, labels.sort().gather([0, -1]))
    if first % DAY_MS == 0:
        return pl.lit(True)
    if last % DAY_MS == 0 and last - first < DAY_MS:
        return pl.lit(False)
    # Days that were joined into one file have the midnight of the change twice, once in each labelling.
    time = pl.col("time")
    return (time > _RELABELLED) | ((time == _RELABELLED) & time.is_last_distinct() & (last > _RELABELLED))
