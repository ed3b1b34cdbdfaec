"""The figures by which a run is judged."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import date, timedelta
from itertools import groupby
from math import fsum, sqrt
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from livebot.data.dataset import Numbers, Times
from ports.durations import DAY_MS
from ports.records import Trade

Metrics = dict[str, int | float | None]  # None where a figure has no meaning, such as a win rate without trades
Period = Literal["year", "month", "week"]

_LABELS: dict[Period, str] = {"year": "%Y", "month": "%Y-%m", "week": "%G-W%V"}
_DAYS_A_YEAR = 365  # the market never closes


def measure(trades: Sequence[Trade], times: ArrayLike, equity: ArrayLike, opening: float, closing: float) -> Metrics:
    """`opening` is the equity before the first bar, and `closing` after the last."""
    curve = np.concatenate(([opening], np.asarray(equity), [closing]))
    drawdown, drawdown_pct = _deepest_drawdown(curve)
    return measure_trades(trades) | {
        "return_pct": (closing / opening - 1) * 100 if opening > 0 else None,
        "final_balance": closing,
        "max_drawdown": drawdown,
        "max_drawdown_pct": drawdown_pct,
        "sharpe": _sharpe(np.asarray(times), curve),
    }


def measure_trades(trades: Sequence[Trade]) -> Metrics:
    results = [trade.net_pnl for trade in trades]
    wins, losses = [each for each in results if each > 0], [each for each in results if each < 0]
    durations = [trade.exit_time - trade.entry_time for trade in trades]
    return {
        "net_profit": fsum(results),
        "fees": fsum(trade.commission for trade in trades),
        "funding": fsum(trade.funding for trade in trades),
        "trades": len(trades),
        "wins": len(wins),
        "losses": len(losses),
        "win_rate_pct": len(wins) / len(trades) * 100 if trades else None,
        "profit_factor": fsum(wins) / abs(fsum(losses)) if losses else None,
        "average_trade": _average(results),
        "average_win": _average(wins),
        "average_loss": _average(losses),
        "longest_win_streak": _longest_streak(results, lambda result: result > 0),
        "longest_loss_streak": _longest_streak(results, lambda result: result < 0),
        "average_duration_ms": _average(durations),
        "longest_duration_ms": max(durations, default=None),
    }


def by_period(
    period: Period, trades: Sequence[Trade], times: ArrayLike, equity: ArrayLike, opening: float, closing: float
) -> dict[str, Metrics]:
    def label(time: int) -> str:
        return (date(1970, 1, 1) + timedelta(days=time // DAY_MS)).strftime(_LABELS[period])

    clock, curve = np.asarray(times), np.asarray(equity)
    ends = {label(int(clock[last])): int(last) + 1 for last in _last_of_each_day(clock)}
    closed_in: defaultdict[str, list[Trade]] = defaultdict(list)
    for trade in trades:
        closed_in[label(trade.exit_time)].append(trade)
    table, start = {}, 0
    for name, end in ends.items():
        ending = closing if end == len(clock) else float(curve[end - 1])
        table[name] = measure(closed_in[name], clock[start:end], curve[start:end], opening, ending)
        start, opening = end, ending
    return table


def _average(values: Sequence[float]) -> float | None:
    return fsum(values) / len(values) if values else None


def _longest_streak(results: Sequence[float], belongs: Callable[[float], bool]) -> int:
    return max((len(list(run)) for member, run in groupby(results, belongs) if member), default=0)


def _deepest_drawdown(curve: Numbers) -> tuple[float, float | None]:
    """In money and in percent of the peak, which may be two different falls."""
    peaks = np.maximum.accumulate(curve)
    falls = peaks - curve
    in_money = float(falls.max())
    return in_money, float(np.divide(falls, peaks, out=falls).max()) * 100 if curve[0] > 0 else None


def _last_of_each_day(times: Times) -> Times:
    if not len(times):
        return np.empty(0, np.int64)
    midnights = np.arange(times[0] // DAY_MS + 1, times[-1] // DAY_MS + 2) * DAY_MS
    return np.unique(np.searchsorted(times, midnights)) - 1


def _sharpe(times: Times, curve: Numbers) -> float | None:
    """Of daily returns, annualised, with no risk-free rate."""
    daily = np.concatenate((curve[:1], curve[_last_of_each_day(times)[:-1] + 1], curve[-1:]))
    if len(daily) < 3 or daily.min() <= 0:
        return None
    returns = np.diff(daily) / daily[:-1]
    spread = float(returns.std(ddof=1))
    return float(returns.mean()) / spread * sqrt(_DAYS_A_YEAR) if spread > 1e-12 else None
