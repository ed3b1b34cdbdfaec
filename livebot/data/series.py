"""Reads funding rates and auxiliary series."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from livebot.data.binance_metrics import is_metrics_dump, metrics_rows
from livebot.data.dataset import TimeSeries
from livebot.data.rows import ZONE_ADVICE, in_order, refuse_mixed_symbols, show_spacing, spacing
from livebot.data.table import FileTable
from livebot.data.timerange import ALL_TIME, TimeRange, show_time
from livebot.errors import UserError
from ports.durations import DAY_MS, HOUR_MS, MINUTE_MS
from ports.market import TIMEFRAME_MS, AuxKind, bar_open

LONGEST_FUNDING_INTERVAL = 8 * HOUR_MS

_BASELINE_IN_PERCENT = 0.01  # venues charge 0.01% whenever the premium is small
_AUX_NAMES: dict[AuxKind, tuple[str, ...]] = {
    "oi": ("oi", "openinterest", "sumopeninterest", "openinterestamount", "value", "close"),
    "lsr": ("lsr", "longshortratio", "countlongshortratio", "ratio", "value"),
    "liq_long": ("liqlong", "liqlongusd", "longliquidationusd", "value"),
    "liq_short": ("liqshort", "liqshortusd", "shortliquidationusd", "value"),
}


def read_funding(paths: Sequence[Path], within: TimeRange = ALL_TIME) -> TimeSeries:
    return _series(in_order([(table, _funding_rows(table)) for table in map(FileTable, paths)], within))


def _funding_rows(table: FileTable) -> pl.DataFrame:
    refuse_mixed_symbols(table)
    heading = table.find("rate", "fundingrate", "lastfundingrate", "funding", "value")
    if heading is None and (heading := table.find("open")) is not None:
        # Freqtrade saves funding as candles that have only an open.
        rows = table.read({"value": heading, "close": table.require("close")})
        table.refuse(rows, rows["close"].to_numpy() != 0, heading, "is a candle's price, not a funding rate")
        rows = rows.drop("close")
    else:
        heading = table.require("rate") if heading is None else heading
        rows = table.read({"value": heading})
    if "%" in heading and not table.distinct(heading)[-1].endswith("%"):
        rows = rows.with_columns((pl.col("value") / 100).round(12))
    rate, advice = rows["value"].to_numpy(), "Write 0.01% as 0.0001, or put (%) in the heading"
    table.refuse(rows, abs(rate) > 0.1, heading, f"is too large for a funding rate. {advice}")
    if rows["value"].mode().to_list() == [_BASELINE_IN_PERCENT]:
        table.refuse(rows, rate == _BASELINE_IN_PERCENT, heading, f"looks like a rate in percent. {advice}")

    # Venues stamp some settlements a few milliseconds late, which would move them to the next bar.
    rows = rows.with_columns((pl.col("time") + MINUTE_MS // 2) // MINUTE_MS * MINUTE_MS)
    times = rows["time"].unique().sort().to_numpy()
    step = spacing(times)
    if not table.zoned and step and DAY_MS % step == 0 and len(strays := times[times % step != 0]):
        raise UserError(
            f"{table.path}: its times state no time zone, and {show_time(strays[0])} cannot be UTC, where funding "
            f"every {show_spacing(step)} starts at 00:00. {ZONE_ADVICE}."
        )
    return rows


def read_aux(paths: Sequence[Path], kind: AuxKind, timeframe: str, within: TimeRange = ALL_TIME) -> TimeSeries:
    """Of finer points, a bar takes the sum of liquidations, and otherwise the last."""
    parts = [(table, _aux_rows(table, kind)) for table in map(FileTable, paths)]
    points = _series(in_order(parts, within))
    size = TIMEFRAME_MS[timeframe]
    summed = kind.startswith("liq")
    step = spacing(points.time)
    # Liquidations are sparse, so their spacing says nothing. Coarser points would show a bar its future.
    if step and not summed and size % step:
        raise UserError(
            f"{paths[0]} has {kind} every {show_spacing(step)}, but the strategy needs it every {timeframe}."
        )
    if not len(points):
        raise UserError(f"{paths[0]} has no values for {kind}.")
    opens, starts = np.unique(bar_open(points.time, size), return_index=True)
    lasts = np.append(starts[1:], len(points)) - 1
    return TimeSeries(opens, np.add.reduceat(points.value, starts) if summed else points.value[lasts])


def _aux_rows(table: FileTable, kind: AuxKind) -> pl.DataFrame:
    if is_metrics_dump(table, kind):
        return metrics_rows(table, kind)
    return table.read({"value": table.require(*_AUX_NAMES[kind])}, optional=True)


def _series(rows: pl.DataFrame) -> TimeSeries:
    return TimeSeries(rows["time"].to_numpy(), rows["value"].to_numpy())
