"""Warnings about a finished run: where a real account would not have got the result that it shows."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from livebot.backtest.account import DAILY_LOSS, Terms
from livebot.backtest.data.dataset import Candles, Numbers, SymbolData, Times
from livebot.backtest.data.timerange import show_time
from livebot.backtest.result import BacktestResult
from ports.execution import Side
from ports.records import Trade

MAINTENANCE_MARGIN = 0.005  # of a position's value: the large venues' lowest tier on their most liquid symbols
_BARS_AT_ONCE = 65_536


def hazards(result: BacktestResult, data: Mapping[str, SymbolData], terms: Terms) -> Iterator[str]:
    if (time := _first_liquidation(result, data, terms)) is not None:
        who = "An isolated position" if terms.isolated and terms.leverage else "The account"
        yield f"{who} would have been liquidated on {show_time(time)}. The results from then on could not be had."
    refused = [event for event in result.events if event.type in ("entry_order_rejected", "market_entry_rejected")]
    if refused and isinstance(refused[0].data, dict):
        first = f"on {show_time(refused[0].time)}, because {refused[0].data.get('reason')}"
        yield (
            f"{len(refused):,} entries were refused, the first {first}."
            if refused[1:]
            else f"An entry was refused {first}."
        )
    for event in result.events:
        if event.type == DAILY_LOSS:
            yield f"risk.max_daily_loss_pct was reached on {show_time(event.time)}, and nothing traded after that."


def _first_liquidation(result: BacktestResult, data: Mapping[str, SymbolData], terms: Terms) -> int | None:
    """Value what was held through each bar at that bar's worst price."""
    clock = np.asarray(result.times)
    cushion = np.array(result.equity)  # becomes the equity at the worst prices, less the maintenance margin
    legs: defaultdict[tuple[str, Side], list[Trade]] = defaultdict(list)
    for trade in result.trades:
        legs[trade.symbol, trade.side].append(trade)
    moments: list[int] = []
    for (symbol, side), trades in legs.items():
        sign = 1 if side == "long" else -1
        for bars, quantity, cost in _held(data[symbol].bars, trades):
            value = quantity * (bars.low if side == "long" else bars.high)
            at_risk = sign * (quantity * bars.close - value) + value * MAINTENANCE_MARGIN
            holding = quantity > 0
            cushion[np.searchsorted(clock, bars.time[holding])] -= at_risk[holding]
            if terms.isolated and terms.leverage:
                margin_left = cost / terms.leverage + sign * (value - cost)
                moments += _first(bars.time, holding & (margin_left <= value * MAINTENANCE_MARGIN))
    return min(moments + (_first(clock, cushion <= 0) if legs else []), default=None)


def _held(bars: Candles, trades: list[Trade]) -> Iterator[tuple[Candles, Numbers, Numbers]]:
    """The bars in pieces, each with the quantity that was open throughout each bar, and its cost."""
    opens = np.searchsorted(bars.time, [trade.entry_time for trade in trades]) + 1
    closes = np.maximum(np.searchsorted(bars.time, [trade.exit_time for trade in trades]), opens)
    sizes = np.array([(1, trade.size_usd / trade.entry_price, trade.size_usd) for trade in trades])
    places = np.concatenate((opens, closes))
    order = np.argsort(places, kind="stable")
    totals = np.vstack((np.zeros(3), np.vstack((sizes, -sizes))[order].cumsum(axis=0)))
    totals[totals[:, 0] == 0] = 0  # sums of floats leave dust where no position is open
    for start in range(int(opens.min()), int(closes.max()), _BARS_AT_ONCE):
        piece = bars[start : start + _BARS_AT_ONCE]
        changes = np.searchsorted(places[order], np.arange(start, start + len(piece)), side="right")
        yield piece, totals[changes, 1], totals[changes, 2]


def _first(times: Times, where: NDArray[np.bool_]) -> list[int]:
    return [int(time) for time in times[where][:1]]
