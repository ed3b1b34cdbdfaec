"""A simulator that plays a file of candles, or a folder of them side by side."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from livebot.book.symbols import spelling_of
from livebot.cli.simulating import HISTORY_BARS, Bars, instrument_of, timeframe_of
from livebot.data.candles import CandleSource, read_source
from livebot.data.dataset import Candles, Times
from livebot.data.folder import CANDLES, Folder, pair_name
from livebot.errors import UserError
from livebot.simulator import Instrument, Simulator
from livebot.simulator.engine.instrument import decimal, places
from livebot.simulator.engine.tape import PERIODS
from livebot.simulator.player import Turn
from ports.market import TIMEFRAME_MS

_SAMPLED_BARS = 1_000
_MOST_PRICE_PLACES = 10


def recorded(
    path: Path, names: Sequence[str], timeframe: str | None, history: int | None, **options: Any
) -> tuple[Simulator, Bars]:
    """The first bars become history, and the rest are played. A symbol is listed from its first bar to its last."""
    if any("=" in name for name in names):
        raise UserError("--candles gives the prices. Give --symbol without one.")
    timeframe = timeframe and timeframe_of(timeframe)
    sources = _in_folder(path, names, timeframe) if path.is_dir() else _in_file(path, names)
    longest = max(source.step or 0 for source in sources.values())
    if not (timeframe := timeframe or next((name for name, period in PERIODS.items() if period == longest), None)):
        raise UserError(f"{path}: its bars are not spaced by a timeframe that a venue has. Give one with --timeframe.")
    timeframe = timeframe_of(timeframe)
    candles = {symbol: source.resampled(timeframe) for symbol, source in sources.items()}
    clock = np.unique(np.concatenate([each.time for each in candles.values()]))
    history = min(HISTORY_BARS, len(clock) // 2) if history is None else history
    if history >= len(clock):
        raise UserError(f"{path} has {len(clock):,} {timeframe} bars, so --history {history} leaves none to play.")
    start = int(clock[history])
    candles = {symbol: _without_gaps(each, clock) for symbol, each in candles.items() if each.time[-1] >= start}
    instruments = {symbol: _fitted(symbol, each[each.index_at(start) :]) for symbol, each in candles.items()}
    listed = [symbol for symbol, each in candles.items() if each.time[0] <= start]
    sim = Simulator(symbols=[instruments[symbol] for symbol in listed], timeframe=timeframe, history=0, **options)
    for symbol in listed:
        if past := list(candles[symbol].between(0, start)):
            sim.set_history(past, symbol)
    return sim, {each.symbol: _turns(each, candles[symbol], clock[history:]) for symbol, each in instruments.items()}


def _in_file(path: Path, names: Sequence[str]) -> dict[str, CandleSource]:
    if len(names) > 1:
        raise UserError("--candles holds the prices of one symbol. Give --symbol once at most, or give a folder.")
    return {next(iter(names or re.findall(r"[0-9A-Z]+USD[TC]", path.name.upper())), "BTCUSDT"): read_source([path])}


def _in_folder(path: Path, names: Sequence[str], timeframe: str | None) -> dict[str, CandleSource]:
    """Without a timeframe, each symbol's finest bars."""
    folder, sources = Folder(path), {}
    for symbol in map(spelling_of, names or folder.symbols()):
        finest = [timeframe] if timeframe else list(TIMEFRAME_MS)
        if choices := next(filter(None, (folder.choices(symbol, CANDLES, each) for each in finest)), None):
            sources[pair_name(symbol)] = read_source(choices[0])
        elif names:
            raise UserError(
                f"--symbol: {path} has no candles of {symbol}{f' that make {timeframe} bars' if timeframe else ''}."
            )
    if not sources:
        raise UserError(f"--candles: {path} has no file that is named like BTCUSDT-{timeframe or '1h'}.csv.")
    return sources


def _without_gaps(candles: Candles, clock: Times) -> Candles:
    """Where other symbols have a bar and this one has none, nothing traded and its price stood still."""
    times = clock[(clock >= candles.time[0]) & (clock <= candles.time[-1])]
    rows = np.searchsorted(candles.time, times, "right") - 1
    real, close = candles.time[rows] == times, candles.close[rows]
    first, high, low = (np.where(real, prices[rows], close) for prices in (candles.open, candles.high, candles.low))
    return Candles(times, first, high, low, close, np.where(real, candles.volume[rows], 0.0))


def _fitted(symbol: str, played: Candles) -> Instrument:
    """With a tick that is fine enough for the prices."""
    instrument = instrument_of(f"{symbol}={played.open[0]}")
    sample = (price for bar in islice(played, _SAMPLED_BARS) for price in (bar.high, bar.low, bar.close))
    digits = max(places(decimal(round(price, _MOST_PRICE_PLACES))) for price in sample)
    return instrument.changed(tick=min(instrument.tick, Decimal(1).scaleb(-digits)))


def _turns(instrument: Instrument, candles: Candles, clock: Times) -> Iterator[Turn]:
    played = candles[candles.index_at(int(clock[0])) :]
    if late := int(np.searchsorted(clock, played.time[0])):
        yield from [None] * (late - 1)
        yield instrument
    yield from played
    yield from [None] * (len(clock) - late - len(played))
