"""Reads candles, checks that they make sense, and resamples them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from livebot.data.dataset import Candles
from livebot.data.layout import plain_name
from livebot.data.rows import (
    ZONE_ADVICE,
    describe_gaps,
    even_spacing,
    in_order,
    refuse_mixed_symbols,
    show_spacing,
    spacing,
)
from livebot.data.table import FileTable
from livebot.data.timerange import ALL_TIME, TimeRange, show_time
from livebot.errors import UserError
from ports.market import TIMEFRAME_MS, bar_open, next_bar_open

_PRICES = ("open", "high", "low", "close")
_NOT_BASE_VOLUME = ("usd", "usdt", "usdc", "busd", "eur", "quote", "to", "ma")


@dataclass(frozen=True)
class CandleSource:
    """Candles as their files have them."""

    name: str
    bars: Candles
    step: int | None  # None for a single bar
    has_volume: bool
    is_even: bool  # each bar is one step after the last, as in most files

    def makes(self, timeframe: str) -> bool:
        return self.step is None or TIMEFRAME_MS[timeframe] % self.step == 0

    def resampled(self, timeframe: str) -> Candles:
        """A first or last bar that the source covers only in part is left out."""
        size, bars = TIMEFRAME_MS[timeframe], self.bars
        step = self.step or size
        if size % step:
            raise UserError(
                f"{self.name} has {show_spacing(step)} bars, which cannot make {timeframe} bars. "
                "Use finer data, or another timeframe."
            )
        times = bars.time[:1] if self.is_even else bars.time
        if len(strays := times[times != bar_open(times, step)]):
            raise UserError(
                f"{self.name}: {show_time(strays[0])} is not the start of a {show_spacing(step)} bar in UTC. "
                f"Times must be the bars' opens. {ZONE_ADVICE}."
            )
        if step == size:
            return bars
        first, end = int(bars.time[0]), int(bars.time[-1]) + step
        bars = bars[bars.index_at(next_bar_open(first, size)) : bars.index_at(bar_open(end, size))]
        if not len(bars):
            raise UserError(
                f"{self.name} has {len(self.bars)} {show_spacing(step)} bars: not one whole {timeframe} bar."
            )
        return bars.merged(size)

    def notes(self, within: TimeRange) -> list[str]:
        notes = [] if self.has_volume else [f"{self.name} has no volume column, so every bar's volume is 0"]
        if self.step and not self.is_even:
            times = self.bars.time[max(self.bars.index_at(within.start) - 1, 0) : self.bars.index_at(within.end) + 1]
            inside = times.clip(within.start - self.step, within.end)
            notes += describe_gaps(inside, self.step, f"{show_spacing(self.step)} bars of {self.name}")
        return notes


def read_candles(path: Path, timeframe: str | None = None) -> Candles:
    """One file's candles, resampled if a timeframe is given."""
    source = read_source([path])
    return source.resampled(timeframe) if timeframe else source.bars


def read_source(paths: Sequence[Path], within: TimeRange = ALL_TIME) -> CandleSource:
    """Join files that continue each other, such as a venue's monthly dumps."""
    tables = [FileTable(path) for path in paths]
    parts = [(table, _rows(table)) for table in tables]
    rows = in_order(parts, within)
    bars = Candles(*(rows[name].to_numpy() for name in ("time", *_PRICES, "volume")))
    name = str(paths[0]) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
    step = (even := even_spacing(bars.time)) or spacing(bars.time)
    for table, part in parts if len(parts) > 1 else ():
        if (own := spacing(part["time"].unique().sort().to_numpy())) and step and own != step:
            raise UserError(
                f"{table.path} has {show_spacing(own)} bars, unlike the {show_spacing(step)} files beside it. "
                f"Put each file's timeframe in its name, as in BTCUSDT-{show_spacing(own)}.csv."
            )
    return CandleSource(name, bars, step, all(_volume_heading(table) for table in tables), even is not None)


def _rows(table: FileTable) -> pl.DataFrame:
    headings = {name: table.require(name, f"{name}price", f"price{name}", name[0]) for name in _PRICES}
    if volume := _volume_heading(table):
        headings["volume"] = volume
    refuse_mixed_symbols(table)
    rows = table.read(headings)
    if volume:
        table.refuse(rows, rows["volume"].to_numpy() < 0, volume, "is a negative volume")
    else:
        rows = rows.with_columns(volume=pl.lit(0.0))
    prices = {name: rows[name].to_numpy() for name in _PRICES}
    if not prices["close"].any():
        raise UserError(f"{table.path} has no prices. If it holds funding rates, give it as --funding.")
    for name, price in prices.items():
        table.refuse(rows, price <= 0, headings[name], "is not a price above zero")
    order = "Check the row, and that the columns are open, high, low, close"
    first, high, low, close = prices.values()
    above, below = (first > high) | (low > high) | (close > high), (first < low) | (close < low)
    table.refuse(rows, above, headings["high"], f"is not the highest. {order}")
    table.refuse(rows, below, headings["low"], f"is not the lowest. {order}")
    return rows


def _volume_heading(table: FileTable) -> str | None:
    """Volume in the base coin. Of `Volume BTC` and `Volume USDT`, that is the first."""
    by_coin = (
        heading
        for heading in table.headings
        if (name := plain_name(heading)).startswith("volume") and name.removeprefix("volume") not in _NOT_BASE_VOLUME
    )
    return table.find("volume", "basevolume", "vol", "v") or next(by_coin, None)
