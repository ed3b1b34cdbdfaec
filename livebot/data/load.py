"""Gathers what a backtest needs from `--data`: the candles, and whatever else the strategy declares."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from livebot.config.model import Config
from livebot.config.universe import UniverseConfig
from livebot.data import binance_metrics
from livebot.data.candles import CandleSource, read_source
from livebot.data.dataset import Candles, SymbolData, TimeSeries
from livebot.data.detail import finer_timeframe, matching_detail
from livebot.data.folder import CANDLES, METRICS, Folder, file_name
from livebot.data.identity import refuse_other_symbol
from livebot.data.pools import load_pools
from livebot.data.rows import describe_gaps, spacing
from livebot.data.series import LONGEST_FUNDING_INTERVAL, read_aux, read_funding
from livebot.data.terms import terms_for
from livebot.data.timerange import ALL_TIME, TimeRange, show_time
from livebot.data.universe import FolderRanker, MissingFile
from livebot.errors import UserError
from livebot.strategy.calls import StrategyInfo
from livebot.universe.ranking import allowed
from ports.durations import END_OF_TIME
from ports.market import TIMEFRAME_MS, AuxKind, bar_open, next_bar_open

_Known = dict[tuple[Path, ...], CandleSource]  # so that a universe's files are not read again for those it chose


def load_for(
    config: Config,
    path: Path,
    *,
    funding: Path | None = None,
    timerange: TimeRange = ALL_TIME,
    info: StrategyInfo | None = None,
    detail: str | None = None,
) -> dict[str, SymbolData]:
    """The data of a config's symbols and of all that its universe ever chooses, each with its terms."""
    finer = finer_timeframe(detail, config.timeframe)
    known: _Known = {}
    ranker = ranker_for(config, config.universe, path, timerange, funding, known) if config.universe else None
    spans = {symbol: each for symbol, each in ranker.spans().items() if symbol not in config.symbols} if ranker else {}
    symbols = [*config.symbols, *spans]
    data = load_data(
        path, symbols, config.timeframe, funding=funding, timerange=timerange, info=info, detail=finer, known=known
    )
    for symbol, each in data.items():
        terms, notes = terms_for(config, symbol, path if path.is_dir() else path.parent)
        data[symbol] = replace(each, terms=terms, notes=each.notes + _sentences(symbol, notes))
    for symbol, chosen in spans.items():
        data[symbol] = data[symbol].following(chosen)
    if ranker:
        data[min(data)] = replace(data[min(data)], notes=(*ranker.notes, *data[min(data)].notes))
    return data


def ranker_for(
    config: Config,
    universe: UniverseConfig,
    path: Path,
    timerange: TimeRange,
    funding: Path | None = None,
    known: _Known | None = None,
) -> FolderRanker:
    for option, given in (("--data", path), ("--funding", funding)):
        if given and not given.is_dir():
            raise UserError(
                f"{option}: a universe is chosen from a folder, and {given} is none. Run `livebot download`."
            )
    files = _Loader(path, funding, config.timeframe, timerange, StrategyInfo("", ""), known=known)
    markets = allowed(universe, Folder(path).symbols(), config.symbols)
    return FolderRanker(universe, config.timeframe, markets, files, timerange)


def load_data(
    path: Path,
    symbols: Sequence[str],
    timeframe: str,
    *,
    funding: Path | None = None,
    timerange: TimeRange = ALL_TIME,
    info: StrategyInfo | None = None,
    detail: str | None = None,
    known: _Known | None = None,
) -> dict[str, SymbolData]:
    """`path` and `funding` are each a file, for one symbol, or a folder."""
    for option, given in (("--data", path), ("--funding", funding)):
        if given and not given.exists():
            raise UserError(f"{option}: {given} does not exist. `livebot download` fetches market data.")
        if given and not given.is_dir() and len(symbols) > 1:
            raise UserError(f"{option}: {given} is one file, but the config has {len(symbols)} symbols. Give a folder.")
        if given and not given.is_dir():
            refuse_other_symbol(option, given, symbols[0])
    info = info or StrategyInfo("", "")
    only_read = [symbol for symbol in info.required_symbols if symbol not in symbols]
    if only_read and not path.is_dir():
        raise UserError(f"--data: {path} is one file, but the strategy also reads {only_read[0]}. Give a folder.")
    loader = _Loader(path, funding, timeframe, timerange, info, known=known)
    traded = {symbol: loader.load(symbol, detail) for symbol in sorted(symbols)}
    reader = _Loader(path, funding if funding and funding.is_dir() else None, timeframe, timerange, info, trades=False)
    others = {symbol: traded.get(symbol) or reader.load(symbol, None) for symbol in info.required_symbols}
    notes = [note for symbol in only_read for note in others[symbol].notes]
    first_close = min(int(data.bars.time[data.warmup]) for data in traded.values()) + TIMEFRAME_MS[timeframe]
    last_close = max(int(data.bars.time[-1]) for data in traded.values()) + TIMEFRAME_MS[timeframe]
    pools = load_pools(path, info.required_pools, TimeRange(first_close, last_close), notes)
    return {
        symbol: replace(
            data, others=others, pools=pools, notes=data.notes + (tuple(notes) if symbol == min(symbols) else ())
        )
        for symbol, data in traded.items()
    }


class _Loader:
    def __init__(
        self,
        path: Path,
        funding: Path | None,
        timeframe: str,
        asked: TimeRange,
        info: StrategyInfo,
        *,
        trades: bool = True,
        known: _Known | None = None,
    ) -> None:
        self._trades, self._known = trades, {} if known is None else known
        self._data = Folder(path) if path.is_dir() else path
        self._funding = Folder(funding) if funding and funding.is_dir() else funding
        self._timeframe, self._asked, self._info = timeframe, asked, info
        self._declared = {name for names in info.required_series.values() for name in names}

    def load(self, symbol: str, detail: str | None) -> SymbolData:
        source = self._source(symbol, self._timeframe)
        everything = source.resampled(self._timeframe)
        first, end = everything.index_at(self._asked.start), everything.index_at(self._asked.end)
        if first == end:
            span = f"{show_time(everything.time[0])} to {show_time(everything.time[-1])}"
            raise UserError(f"{source.name} has no bars in the --timerange. It runs from {span}.")
        warmup = min(first, self._info.history_limit - 1)
        bars = everything[first - warmup : end]
        size = TIMEFRAME_MS[self._timeframe]
        traded = TimeRange(int(everything.time[first]), int(bars.time[-1]) + size)
        notes = source.notes(traded) + self._shortfalls(source.name, traded)
        if self._trades and self._asked.start and 0 < (taken := (self._info.warmup_bars or 0) - warmup) < end - first:
            notes.append(f"too few bars precede the --timerange, so the warm-up takes its first {taken:,}")
        needs_funding = self._trades or "funding" in self._declared
        funding = self._read_funding(symbol, traded, notes) if needs_funding else TimeSeries()
        if (wanted := self._info.required_symbols.get(symbol, 0)) > (held := max(warmup, self._info.warmup_bars or 0)):
            notes.append(f"only {held} of the {wanted} bars in required_symbols precede the first bar")
        finer = self._detail(symbol, detail, source, bars[warmup:], notes) if detail else None
        return SymbolData(
            bars,
            warmup,
            funding,
            self._other_timeframes(symbol, source, traded, notes),
            self._aux(symbol, traded, notes),
            everything.volume_24h(size) if "volume_24h" in self._declared else TimeSeries(),
            _sentences(symbol, notes),
            detail=finer,
        )

    def candles(self, symbol: str, timeframe: str) -> Candles:
        source = self._source(symbol, timeframe)
        if not source.makes(timeframe):
            raise self._missing(symbol, CANDLES, timeframe)
        return source.resampled(timeframe)

    def open_interest(self, symbol: str, timeframe: str) -> TimeSeries:
        return self._readings(symbol, "oi", timeframe)

    def funding(self, symbol: str) -> TimeSeries:
        place = self._funding or self._data
        if not (isinstance(place, Folder) and (choices := place.choices(symbol, "funding"))):
            raise self._missing(symbol, "funding", self._timeframe)
        return read_funding(choices[0], self._asked)

    def _detail(self, symbol: str, timeframe: str, main: CandleSource, traded: Candles, notes: list[str]) -> Candles:
        """Finer bars, for those traded bars whose range they bear out. Any others would tell of another market."""
        on_file = isinstance(self._data, Folder) and self._data.choices(symbol, CANDLES, timeframe)
        source = self._source(symbol, timeframe, main) if on_file else main
        if not source.makes(timeframe):
            raise UserError(
                f"--detail {timeframe}: there are no {timeframe} bars of {symbol} beside those of {main.name}. "
                f"Run `livebot download --detail {timeframe}`, and give its folder as --data."
            )
        size = TIMEFRAME_MS[self._timeframe]
        finer = matching_detail(source.resampled(timeframe), traded, size)
        covered = len(np.unique(bar_open(finer.time, size)))
        if not covered:
            raise UserError(f"--detail {timeframe}: {source.name} has no bars that match those of the backtest.")
        if covered < len(traded):
            notes.append(
                f"{len(traded) - covered:,} of {len(traded):,} bars have no {timeframe} bars that match them, "
                "so --detail does not apply to those"
            )
        return finer

    def _shortfalls(self, name: str, traded: TimeRange) -> list[str]:
        asked, size = self._asked, TIMEFRAME_MS[self._timeframe]
        late = asked.start and traded.start - asked.start >= size
        early = asked.end != END_OF_TIME and asked.end - traded.end >= size
        span = f"{show_time(traded.start)} until {show_time(traded.end)}"
        return [f"{name} covers only {span} of the --timerange"] if late or early else []

    def _source(self, symbol: str, timeframe: str, main: CandleSource | None = None) -> CandleSource:
        if isinstance(self._data, Path):
            return main or read_source([self._data], self._asked)
        sources = [self._read(paths, timeframe) for paths in self._data.choices(symbol, CANDLES, timeframe)]
        if not sources:
            raise self._missing(symbol, CANDLES, timeframe)

        def coverage(source: CandleSource) -> int:
            count = source.bars.index_at(self._asked.end) - source.bars.index_at(self._asked.start)
            return count * (source.step or 1) * source.makes(timeframe)

        return max([*sources, main] if main else sources, key=coverage)

    def _read(self, paths: list[Path], timeframe: str) -> CandleSource:
        """Files in the wanted timeframe are remembered, which takes no memory while their bars are in use."""
        source = self._known.get(tuple(paths)) or read_source(paths, self._asked)
        if source.step == TIMEFRAME_MS[timeframe]:
            self._known[tuple(paths)] = source
        return source

    def _other_timeframes(
        self, symbol: str, main: CandleSource, traded: TimeRange, notes: list[str]
    ) -> dict[str, Candles]:
        others = {}
        for timeframe, wanted in self._info.required_timeframes.items():
            if timeframe != self._timeframe:
                source = self._source(symbol, timeframe, main)
                bars = source.resampled(timeframe)
                closed = bars.index_at(traded.start - TIMEFRAME_MS[timeframe] + 1)
                others[timeframe] = bars[max(closed - wanted, 0) : bars.index_at(traded.end)]
                notes += source.notes(traded)
                if closed < wanted:
                    notes.append(f"only {closed} of the strategy's {wanted} {timeframe} bars precede the first bar")
        return others

    def _read_funding(self, symbol: str, traded: TimeRange, notes: list[str]) -> TimeSeries:
        place = self._funding or (self._data if isinstance(self._data, Folder) else None)
        choices = place.choices(symbol, "funding") if isinstance(place, Folder) else [[place]] if place else []
        if not choices:
            if self._funding:
                raise UserError(f"--funding has no funding rates for {symbol}. Put both in the file's name.")
            if "funding" in self._declared:
                raise self._missing(symbol, "funding", self._timeframe)
            notes.append("no funding rates were given, so none is paid or received")
            return TimeSeries()
        rates = read_funding(choices[0], self._asked)
        # A venue may shorten a symbol's interval for a while, so only a wait past the longest is a gap.
        notes += _holes(rates, max(spacing(rates.time) or 0, LONGEST_FUNDING_INTERVAL), traded, "funding rates")
        return rates

    def _aux(self, symbol: str, traded: TimeRange, notes: list[str]) -> dict[str, dict[AuxKind, TimeSeries]]:
        aux: dict[str, dict[AuxKind, TimeSeries]] = {}
        for timeframe, names in self._info.required_series.items():
            for kind in names:
                if kind == "funding" or kind == "volume_24h":
                    continue
                points = aux.setdefault(timeframe, {})[kind] = self._readings(symbol, kind, timeframe)
                if not kind.startswith("liq"):
                    notes += _holes(points, TIMEFRAME_MS[timeframe], traded, f"{timeframe} {kind} readings")
        return aux

    def _readings(self, symbol: str, kind: AuxKind, timeframe: str) -> TimeSeries:
        """Binance's dumps reach back further than a download can, so they fill in where the series' own file ends."""
        names = (METRICS, kind) if kind in binance_metrics.COLUMNS else (kind,)
        found = (
            (self._data.choices(symbol, name, timeframe) for name in names) if isinstance(self._data, Folder) else ()
        )
        sources = [read_aux(choices[0], kind, timeframe, self._asked) for choices in found if choices]
        if not sources:
            raise self._missing(symbol, kind, timeframe)
        return TimeSeries.of(chain(*sources)) if len(sources) > 1 else sources[0]

    def _missing(self, symbol: str, kind: str, timeframe: str) -> UserError:
        what = "funding rates" if kind == "funding" else f"{timeframe} {kind}"
        if isinstance(self._data, Path):
            fix = "--funding FILE" if kind == "funding" else "a folder, such as `livebot download` fills, as --data"
            return UserError(f"The strategy needs {what}, and {self._data} has only candles. Give {fix}.")
        name = Path(file_name(symbol, kind, timeframe)).with_suffix(".csv")
        fetch = "Add" if kind.startswith("liq") else "Run `livebot download`, or add"
        return MissingFile(f"{self._data.root} has no {what} for {symbol}. {fetch} a file named like {name}.")


def _sentences(symbol: str, notes: list[str]) -> tuple[str, ...]:
    return tuple(f"{symbol}: {note}." for note in dict.fromkeys(notes))


def _holes(points: TimeSeries, step: int, traded: TimeRange, what: str) -> list[str]:
    """Gaps inside the traded range, counting those at its two ends."""
    inside = points.time[(points.time >= traded.start) & (points.time < traded.end)]
    before, after = bar_open(traded.start - 1, step), next_bar_open(traded.end, step)
    return describe_gaps(np.concatenate(([before], inside, [after])), step, what)
