"""Warnings about a finished run: where a real account would not have got the result that it shows."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from livebot.backtest.account import DAILY_LOSS, BacktestSettings
from livebot.backtest.result import BacktestResult
from livebot.data.dataset import Candles, Numbers, SymbolData, Times
from livebot.data.timerange import show_time
from ports.records import Trade

MAINTENANCE_MARGIN = 0.005  # of a position's value; a venue asks more of large positions and thin symbols
_BARS_AT_ONCE = 16_384  # stays in the processor's cache


def result_warnings(
    result: BacktestResult, data: Mapping[str, SymbolData], settings: BacktestSettings
) -> Iterator[str]:
    by_symbol: defaultdict[str, list[Trade]] = defaultdict(list)
    for trade in result.trades:
        by_symbol[trade.symbol].append(trade)
    held = [(data[symbol].bars, trades) for symbol, trades in by_symbol.items()]
    liquidations = {"The account": _account_liquidations(result, held) if held else []}
    if settings.isolated and settings.leverage:
        liquidations["An isolated position"] = [t for each in held for t in _own_liquidations(*each, settings.leverage)]
    for who, times in liquidations.items():
        if times:
            yield f"{who} would have been liquidated on {show_time(min(times))}. Later results could not be had."

    refused = [event for event in result.events if event.type in ("entry_order_rejected", "market_entry_rejected")]
    if refused and isinstance(refused[0].data, dict):
        count = f"{len(refused):,} entries were refused, the first" if refused[1:] else "An entry was refused"
        yield f"{count} on {show_time(refused[0].time)}: {refused[0].data.get('reason')}."
    for event in result.events:
        if event.type == DAILY_LOSS:
            yield f"risk.max_daily_loss_pct was reached on {show_time(event.time)}, and nothing traded after that."


def _account_liquidations(result: BacktestResult, held: list[tuple[Candles, list[Trade]]]) -> list[int]:
    """Put every symbol at its bar's worst price at once."""
    clock, cushion = np.asarray(result.times), np.array(result.equity)
    for candles, trades in held:
        for bars, (long, _, short, _) in _open_through(candles, trades):
            net = long - short
            worst = np.where(net > 0, bars.low, bars.high)
            at_risk = net * (bars.close - worst) + (long + short) * worst * MAINTENANCE_MARGIN
            cushion[_ticks_of(bars.time, clock)] -= at_risk
    return _first(clock, cushion <= 0)


def _own_liquidations(candles: Candles, trades: list[Trade], leverage: int) -> Iterator[int]:
    def lost(gain: Numbers, cost: Numbers, value: Numbers) -> NDArray[np.bool_]:
        return (cost > 0) & (cost / leverage + gain <= value * MAINTENANCE_MARGIN)

    for bars, (long, long_cost, short, short_cost) in _open_through(candles, trades):
        at_low, at_high = long * bars.low, short * bars.high
        yield from _first(bars.time, lost(at_low - long_cost, long_cost, at_low))
        yield from _first(bars.time, lost(short_cost - at_high, short_cost, at_high))

    # On the bar of its exit, a side got as far as its exit price.
    exits: defaultdict[tuple[int, str], Numbers] = defaultdict(lambda: np.zeros(3))
    for trade in trades:
        exit_value = trade.size_usd * trade.exit_price / trade.entry_price
        exits[trade.exit_time, trade.side] += trade.pnl, trade.size_usd, exit_value
    yield from _first(np.array([time for time, _ in exits]), lost(*np.array(list(exits.values())).T))


def _open_through(bars: Candles, trades: list[Trade]) -> Iterator[tuple[Candles, Numbers]]:
    """The bars in pieces, each with what was open throughout every bar: the long quantity and cost, then the short."""
    opens = np.searchsorted(bars.time, [trade.entry_time for trade in trades]) + 1
    closes = np.maximum(np.searchsorted(bars.time, [trade.exit_time for trade in trades]), opens)
    sizes = np.array([(trade.size_usd / trade.entry_price, trade.size_usd) for trade in trades])
    long = np.array([[trade.side == "long"] for trade in trades])
    sizes = np.hstack((sizes * long, sizes * ~long))
    places = np.concatenate((opens, closes))
    order = np.argsort(places, kind="stable")
    totals = np.vstack((np.zeros(4), np.vstack((sizes, -sizes))[order].cumsum(axis=0)))
    totals[totals < sizes.max(axis=0) * 1e-9] = 0  # the dust that sums of floats leave where nothing is open
    places = places[order]
    for start in range(int(opens.min()), int(closes.max()), _BARS_AT_ONCE):
        piece = bars[start : start + _BARS_AT_ONCE]
        first, last = np.searchsorted(places, (start, start + len(piece)), side="right")
        lengths = np.diff(places[first:last], prepend=start, append=start + len(piece))
        yield piece, np.repeat(totals[first : last + 1].T, lengths, axis=1)


def _ticks_of(times: Times, clock: Times) -> slice | Times:
    first, last = np.searchsorted(clock, times[[0, -1]])
    return slice(first, last + 1) if last + 1 - first == len(times) else np.searchsorted(clock, times)


def _first(times: Times, where: NDArray[np.bool_]) -> list[int]:
    return [int(time) for time in times[where][:1]]
