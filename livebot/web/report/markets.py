"""Each symbol's candles and indicators, as the report draws them."""

import re
from collections.abc import Collection, Iterator, Mapping

import numpy as np
from msgspec import Struct

from livebot.data.dataset import Candles, SymbolData, TimeSeries
from livebot.web.report.packing import Column, decimals_of, pack_column
from ports.market import TIMEFRAME_MS, AuxKind, bar_open

MOST_BARS = 3_000_000  # over all symbols; this keeps the file at a few tens of megabytes

DEFAULT_AVERAGES = ("sma_25", "sma_50", "sma_100", "sma_200")
_AUX: dict[AuxKind, tuple[str, str]] = {
    "oi": ("cg_oi", "Open interest"),
    "liq_long": ("cg_liq", "Long liquidations"),
    "liq_short": ("cg_liq", "Short liquidations"),
    "lsr": ("cg_ls_ratio", "Long/short ratio"),
}


class Indicator(Struct):
    key: str  # as a strategy declares it; those that share one share a pane
    label: str
    style: str  # "overlay" lies on the candles
    values: Column
    time: Column | None = None  # None for the candles' own times, from the end back


class ChartMarket(Struct):
    symbol: str
    step: int
    candles: dict[str, Column]
    indicators: list[Indicator]


def drawn_timeframe(data: Mapping[str, SymbolData], timeframe: str) -> str:
    """The run's own, unless that makes too many bars."""
    size = TIMEFRAME_MS[timeframe]
    span = sum(len(each.bars) - each.warmup for each in data.values()) * size
    return next((name for name, step in TIMEFRAME_MS.items() if step % size == 0 and span <= MOST_BARS * step), "1d")


def market_of(symbol: str, data: SymbolData, timeframe: str, drawn: str, declared: Collection[str]) -> ChartMarket:
    bars = data.bars[data.warmup :]
    if drawn != timeframe:
        bars = bars.merged(TIMEFRAME_MS[drawn])
    places = max(decimals_of(bars.close), decimals_of(bars.open), decimals_of(bars.high), decimals_of(bars.low))
    candles = {name: pack_column(getattr(bars, name), places) for name in ("open", "high", "low", "close")}
    candles["time"] = pack_column(bars.time, 0)

    # Each drawn bar shows an average as it stood at that bar's close.
    counts = np.searchsorted(data.bars.time, bars.time + TIMEFRAME_MS[drawn])
    totals = np.concatenate(([0.0], np.cumsum(data.bars.close)))
    indicators = []
    for period in _periods(declared):
        ends = counts[counts >= period]
        means = (totals[ends] - totals[ends - period]) / period
        indicators.append(Indicator(f"sma_{period}", f"SMA {period}", "overlay", pack_column(means, places + 1)))
    indicators.append(Indicator("volume", "Volume", "bars", pack_column(bars.volume)))
    for key, label, style, series in _series(data, timeframe, declared):
        rows = _rows_drawn(series, bars, TIMEFRAME_MS[drawn], adds_up=style == "bars")
        if len(rows):
            indicators.append(
                Indicator(key, label, style, pack_column(series.value[rows]), pack_column(series.time[rows], 0))
            )
    return ChartMarket(symbol, TIMEFRAME_MS[drawn], candles, indicators)


def _periods(declared: Collection[str]) -> list[int]:
    named = (re.fullmatch(r"sma_([1-9]\d{0,5})", key) for key in (*DEFAULT_AVERAGES, *declared))
    return sorted({int(match[1]) for match in named if match})


def _series(data: SymbolData, timeframe: str, declared: Collection[str]) -> Iterator[tuple[str, str, str, TimeSeries]]:
    yield "funding", "Funding %", "bars", TimeSeries(data.funding.time, (data.funding.value * 100).round(8))
    if len(data.volume_24h) or "volume_24h" in declared:
        turnover = data.volume_24h if len(data.volume_24h) else data.bars.volume_24h(TIMEFRAME_MS[timeframe])
        yield "volume_24h", "24h volume", "line", TimeSeries(turnover.time, turnover.value.round())
    for name, kinds in data.aux.items():
        for kind, series in kinds.items():
            key, label = _AUX[kind]
            yield key, label if name == timeframe else f"{label} ({name})", "line", series


def _rows_drawn(series: TimeSeries, bars: Candles, step: int, *, adds_up: bool) -> np.ndarray:
    """The last in each bar, or all of a series that the chart adds up."""
    opens = bar_open(series.time, step)
    wanted = adds_up | (opens != np.append(opens[1:], -1))
    return np.flatnonzero((opens >= bars.time[0]) & (opens <= bars.time[-1]) & wanted)
