"""Ranks a data folder's markets at each refresh of a backtest, from what had closed by then."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from typing import Protocol

import numpy as np

from livebot.config.universe import UniverseConfig
from livebot.data.dataset import Candles, TimeSeries
from livebot.data.notes import named
from livebot.data.timerange import TimeRange, show_time
from livebot.errors import UserError
from livebot.universe.ranking import Measures, daily_funding, listed_before, measure, rank, shortlist, spans_of
from ports.durations import DAY_MS, HOUR_MS
from ports.market import TIMEFRAME_MS, bar_open, next_bar_open

OPEN_INTEREST_TIMEFRAME = "1h"


class MarketFiles(Protocol):
    """Each raises `UserError` for a file that is wrong, and `MissingFile` for one that is not there."""

    def candles(self, symbol: str, timeframe: str) -> Candles: ...

    def open_interest(self, symbol: str, timeframe: str) -> TimeSeries: ...

    def funding(self, symbol: str) -> TimeSeries: ...


class MissingFile(UserError):
    pass


class _Unknown(Exception):
    """The files have a hole where a measure is wanted."""


class FolderRanker:
    """A market is listed from its first bar until its last."""

    def __init__(
        self, config: UniverseConfig, timeframe: str, markets: Sequence[str], files: MarketFiles, asked: TimeRange
    ) -> None:
        self.notes: list[str] = []
        self._config, self._files = config, files
        self._step = TIMEFRAME_MS[measured_on := config.measured_on(timeframe)]
        self._bars: dict[str, Candles] = {}
        lacking = []
        for symbol in markets:
            try:
                self._bars[symbol] = files.candles(symbol, measured_on)
            except MissingFile:
                lacking.append(symbol)
        if lacking:
            self.notes.append(f"universe: without bars of {measured_on} or less, {named(lacking)} cannot be chosen.")
        if not self._bars:
            raise UserError(
                f"universe: --data has no {measured_on} candles of a market that it allows. "
                f"Run `livebot download`, or add files named like BTCUSDT-{measured_on}.csv."
            )
        self._times = self._refresh_times(asked, TIMEFRAME_MS[timeframe], TIMEFRAME_MS[config.refresh_for(timeframe)])
        self._turnover = np.array([self._turnover_of(bars) for bars in self._bars.values()]).T
        self._listed: dict[str, int] = {}
        self._series: dict[tuple[str, str], TimeSeries] = {}
        self._missing: dict[str, MissingFile] = {}  # by kind of series

    def candidates(self) -> list[str]:
        """Every market that some refresh would measure."""
        return sorted({symbol for index in range(len(self._times)) for symbol in self._shortlist(index, ())})

    def spans(self) -> dict[str, tuple[TimeRange, ...]]:
        """When each symbol was on the list. A span holds the opens of the bars that it could enter on."""
        spans = spans_of(self._lists())
        spans = {symbol: each for symbol, each in spans.items() if self._bars[symbol].time[-1] >= each[0][0]}
        if not spans:
            raise next(iter(self._missing.values()), UserError(self._why_none_is_chosen()))
        self.notes += [f"universe: {missing}" for missing in self._missing.values()]
        return {symbol: tuple(TimeRange(*span) for span in each) for symbol, each in spans.items()}

    def _lists(self) -> Iterator[tuple[int, list[str]]]:
        """As in a bot, a member that cannot be measured keeps its place, and so does a list if most cannot."""
        members: list[str] = []
        holes, empty = [], []
        for index, time in enumerate(self._times):
            members = [symbol for symbol in members if self._bars[symbol].time[-1] >= time - self._step]
            found, unknown = {}, set()
            for symbol in (candidates := self._shortlist(index, members)):
                try:
                    if measures := self._measure(symbol, time):
                        found[symbol] = measures
                except _Unknown:
                    unknown.add(symbol)
            if len(unknown) * 2 <= len(candidates):
                members = [*(each for each in members if each in unknown), *rank(self._config, found)]
                members = members[: self._config.top]
            holes += [time] if unknown else []
            empty += [] if members else [time]
            yield time, members
        for times, what in ((holes, "some candidates lacked the data to be ranked"), (empty, "no symbol was chosen")):
            if times:
                count = f"{len(times):,} of {len(self._times):,} refreshes"
                self.notes.append(f"universe: {what} at {count}, the first on {show_time(times[0])}.")

    def _refresh_times(self, asked: TimeRange, bar_ms: int, period: int) -> list[int]:
        """A run starts with a choice, as a bot does, once the files hold a whole lookback."""
        start = min(int(bars.time[0]) for bars in self._bars.values()) + self._config.lookback_ms
        end = min(asked.end, max(int(bars.time[-1]) for bars in self._bars.values()) + self._step)
        first = next_bar_open(max(asked.start, start), max(bar_ms, self._step))
        if first >= end:
            raise UserError(
                f"universe: the first ranking takes the bars until {show_time(first)}, and none follow them in --data "
                "and the --timerange. Download more, or lower universe.lookback_days."
            )
        return [first, *range(bar_open(first, period) + period, end, period)]

    def _turnover_of(self, bars: Candles) -> np.ndarray:
        """What the venue's ticker would have shown at each refresh."""
        times = np.array(self._times)
        totals = np.concatenate(([0.0], np.cumsum(bars.volume * bars.close)))
        day = totals[np.searchsorted(bars.time, times)] - totals[np.searchsorted(bars.time, times - DAY_MS)]
        return np.where(times - self._step <= bars.time[-1], day, 0.0)

    def _shortlist(self, index: int, members: Collection[str]) -> list[str]:
        return shortlist(self._config, dict(zip(self._bars, self._turnover[index].tolist(), strict=True)), members)

    def _measure(self, symbol: str, time: int) -> Measures | None:
        """None for a market that is too new."""
        config, start = self._config, time - self._config.lookback_ms
        if config.min_age_days and self._first_bar(symbol) >= listed_before(config, time):
            return None
        bars = self._bars[symbol].between(start, time)
        if not len(bars) or bars.time[-1] != time - self._step:
            raise _Unknown
        high, low, close, volume = (column.tolist() for column in (bars.high, bars.low, bars.close, bars.volume))
        measures = measure(high, low, close, volume, config.lookback_days)
        if config.needs_open_interest:
            series = self._read(symbol, "oi", lambda: self._files.open_interest(symbol, OPEN_INTEREST_TIMEFRAME))
            # A reading is dated by the open of the bar at whose close it was taken.
            if not (readings := _between(series, time - DAY_MS, time - HOUR_MS + 1)):
                raise _Unknown
            measures.open_interest = readings[-1] * measures.price
        if config.rank_by == "funding":
            rates = _between(self._read(symbol, "funding", lambda: self._files.funding(symbol)), start, time)
            if not rates and bars.time[0] == start:
                raise _Unknown
            measures.funding = daily_funding(rates, config.lookback_days)
        return measures

    def _first_bar(self, symbol: str) -> int:
        """A file of daily bars may reach further back."""
        if symbol not in self._listed:
            self._listed[symbol] = int(self._bars[symbol].time[0])
            with suppress(UserError):  # less than a day of bars
                self._listed[symbol] = min(self._listed[symbol], int(self._files.candles(symbol, "1d").time[0]))
        return self._listed[symbol]

    def _read(self, symbol: str, kind: str, read: Callable[[], TimeSeries]) -> TimeSeries:
        if (symbol, kind) not in self._series:
            try:
                self._series[symbol, kind] = read()
            except MissingFile as missing:
                self._series[symbol, kind] = TimeSeries()
                self._missing.setdefault(kind, missing)
        return self._series[symbol, kind]

    def _why_none_is_chosen(self) -> str:
        if not self._turnover.any():
            return "universe: the candles in --data have no volume, by which candidates are found."
        age = " Age counts from a symbol's first bar in --data." if self._config.min_age_days else ""
        holes = "".join(f" {note.removeprefix('universe: ').capitalize()}" for note in self.notes if "lacked" in note)
        return (
            f"universe: none of the {len(self._bars)} markets in --data passes the filters at any refresh.{age}{holes}"
        )


def _between(series: TimeSeries, start: int, end: int) -> list[float]:
    first, last = np.searchsorted(series.time, (start, end))
    values: list[float] = series.value[first:last].tolist()
    return values
