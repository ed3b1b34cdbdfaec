"""Gives market views their recorded data."""

from collections.abc import Iterator

import numpy as np

from livebot.backtest.recorded import RecordedBars, points_of
from livebot.book.market import MarketView
from livebot.data.dataset import Candles, SymbolData
from livebot.data.timerange import show_time


class Recordings(dict[Candles, RecordedBars]):
    """All the runners that read a series share it, with its averages."""

    def __missing__(self, candles: Candles) -> RecordedBars:
        self[candles] = RecordedBars(candles)
        return self[candles]

    def preload(self, market: MarketView, data: SymbolData) -> None:
        for timeframe, candles in (data.timeframes | {market.timeframe: data.bars}).items():
            if timeframe in market.frames:
                market.preload(timeframe, self[candles], self[candles].means)
        aux = {name: {kind: points_of(series) for kind, series in kinds.items()} for name, kinds in data.aux.items()}
        market.preload_points(aux, points_of(data.funding), points_of(data.volume_24h))
        if market.pools:
            market.pools.histories |= data.pools
        for symbol in market.others.keys() & data.others.keys():
            self.preload(market.others[symbol], data.others[symbol])


def missing_bar_warnings(market: MarketView, data: SymbolData) -> Iterator[str]:
    """The view stands before the first bar that is traded."""
    times = data.bars.time[market.index + 1 :]
    for symbol in market.others:
        missing = times[~np.isin(times, data.others[symbol].bars.time)] if symbol in data.others else times
        if len(missing):
            yield (
                f"{symbol}, which the strategy reads, has no bar at {len(missing):,} of {len(times):,} closes, the "
                f"first on {show_time(missing[0])}. No entry is taken there."
            )
