"""How far each trade went against its holder (MAE) and for them (MFE).

Only prices that surely came while a trade was open count. A bar does not show whether its high came before or after
a fill inside it, so such a bar gives less than its whole range.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from livebot.data.dataset import Candles, Numbers, SymbolData, Times
from livebot.totals import Metrics, average
from ports.records import Trade


class Excursions(Struct, frozen=True):
    """For each trade, in percent of its entry price. Both are 0 or more."""

    mae_pct: list[float] = field(default_factory=list)
    mfe_pct: list[float] = field(default_factory=list)

    def metrics(self) -> Metrics:
        return {
            "average_mae_pct": average(self.mae_pct),
            "max_mae_pct": max(self.mae_pct, default=None),
            "average_mfe_pct": average(self.mfe_pct),
            "max_mfe_pct": max(self.mfe_pct, default=None),
        }


def excursions(trades: Sequence[Trade], data: Mapping[str, SymbolData], slippage: float) -> Excursions:
    places = defaultdict(list)
    for place, trade in enumerate(trades):
        places[trade.symbol].append(place)
    both = np.zeros((2, len(trades)))
    for symbol, own in places.items():
        both[:, own] = _on_one_symbol([trades[place] for place in own], data[symbol].bars, slippage)
    return Excursions(*both.tolist())


def _on_one_symbol(trades: Sequence[Trade], bars: Candles, slippage: float) -> tuple[Numbers, Numbers]:
    long = np.array([trade.side == "long" for trade in trades])
    entry, exit_ = np.array([trade.entry_price for trade in trades]), np.array([trade.exit_price for trade in trades])
    first = np.searchsorted(bars.time, [trade.entry_time for trade in trades], "right") - 1
    last = np.searchsorted(bars.time, [trade.exit_time for trade in trades], "right") - 1
    slip = np.where(long, slippage, -slippage)

    def at_close(price: Numbers, index: Times) -> NDArray[np.bool_]:
        return np.isclose(price, bars.close[index], rtol=1e-12, atol=0) & (index >= 0)

    # A trade at the market may bear the time of the bar that had just closed, or that of the next.
    asked_entry, asked_exit = entry / (1 + slip), exit_ / (1 - slip)
    from_open = at_close(asked_entry, first - 1) & ~at_close(asked_entry, first)
    to_close = at_close(asked_exit, last) & ~at_close(asked_exit, last - 1)
    start, stop = first + ~from_open, last + to_close
    low = np.minimum(np.minimum(entry, exit_), _extremes(np.minimum, bars.low, start, stop, np.inf))
    high = np.maximum(np.maximum(entry, exit_), _extremes(np.maximum, bars.high, start, stop, -np.inf))

    # An entry inside a bar saw its close, and the extreme towards which the price was going as it filled.
    inside = (stop > first) & ~from_open & ~at_close(asked_entry, first)
    falling, close = entry < bars.open[first], bars.close[first]
    low = np.where(inside, np.minimum(low, np.where(falling, bars.low[first], close)), low)
    high = np.where(inside, np.maximum(high, np.where(falling, close, bars.high[first])), high)
    down, up = (1 - low / entry) * 100, (high / entry - 1) * 100
    return np.where(long, down, up), np.where(long, up, down)


def _extremes(pick: np.ufunc, prices: Numbers, start: Times, stop: Times, empty: float) -> Numbers:
    """The extreme of each `prices[start:stop]`, reading every price once however many ranges overlap.

    The prices are cut at the ends of all ranges. Any range is then covered by two runs of 1, 2, 4, ... pieces.
    """
    cuts = np.sort(np.concatenate((start, stop)))
    cuts = cuts[(np.diff(cuts, prepend=-1) > 0) & (cuts < len(prices))]
    start, stop = np.searchsorted(cuts, start), np.searchsorted(cuts, stop)
    found, runs, width = np.full(len(start), empty), pick.reduceat(prices, cuts), 1
    while (wide := stop - start >= width).any():
        found[wide] = pick(runs[start[wide]], runs[stop[wide] - width])
        runs, width = pick(runs[:-width], runs[width:]), width * 2
    return found
