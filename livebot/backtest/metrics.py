"""The figures that follow from a run's equity over time. Those of its trades alone are in `livebot.totals`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import expm1, log, sqrt
from typing import Self

import numpy as np
from numpy.typing import NDArray

from livebot.data.dataset import Numbers, Times
from livebot.totals import Metrics, Period, calendar_name
from ports.durations import DAY_MS
from ports.records import Trade

_DAYS_A_YEAR = 365  # the market never closes
_LARGEST_EXPONENT = 700  # past it, a float overflows
_DUST = 1e-12  # what sums of floats leave, as a share of the whole


@dataclass(frozen=True, eq=False)
class EquityCurve:
    times: Times  # the open of each bar
    closes: Numbers
    worst: Numbers  # at each bar's worst price
    opening: float  # before the first bar
    closing: float  # after the last

    def metrics(self) -> Metrics:
        levels = np.concatenate(([self.opening], self.closes, [self.closing]))
        peaks = np.maximum.accumulate(levels)
        returns = self._daily_returns(levels)
        falls = np.subtract(peaks, levels, out=levels)  # a new array would cost more than the subtraction
        under_water = self._under_water(falls[1:-1] > peaks[-1] * _DUST)
        drawdown, drawdown_pct = self._deepest_drawdown(falls, peaks)
        return under_water | {
            "return_pct": (self.closing / self.opening - 1) * 100 if self.opening > 0 else None,
            "final_balance": self.closing,
            "max_drawdown": drawdown,
            "max_drawdown_pct": drawdown_pct,
            "sharpe": _annualised(returns, returns.std(ddof=1)) if len(returns) else None,
            "sortino": _annualised(returns, sqrt((returns.clip(max=0) ** 2).mean())) if len(returns) else None,
            "calmar": self._calmar(drawdown_pct),
        }

    def periods(self, period: Period) -> Iterator[tuple[str, Self]]:
        """Each starts from the equity that the one before it left."""
        lasts = self._last_of_each_day()
        days = (self.times[lasts] // DAY_MS).tolist()
        ends = {calendar_name(period, day): last + 1 for day, last in zip(days, lasts.tolist(), strict=True)}
        start, opening = 0, self.opening
        for name, end in ends.items():
            closing = self.closing if end == len(self.times) else float(self.closes[end - 1])
            bars = slice(start, end)
            yield name, type(self)(self.times[bars], self.closes[bars], self.worst[bars], opening, closing)
            start, opening = end, closing

    def exposure_pct(self, trades: Sequence[Trade]) -> float | None:
        """The share of the run's time in which any position was open."""
        held = until = 0
        for entry, exit_ in sorted([(trade.entry_time, trade.exit_time) for trade in trades]):
            if exit_ > until:
                held, until = held + exit_ - max(entry, until), exit_
        return min(held / span, 1) * 100 if (span := self._span()) else None

    def _span(self) -> int:
        """From the first bar's open to the last one's close. One bar alone does not show its length."""
        return int(self.times[-1] - self.times[0] + np.diff(self.times[-10:]).min()) if len(self.times) > 1 else 0

    def _deepest_drawdown(self, falls: Numbers, peaks: Numbers) -> tuple[float, float | None]:
        """In money and in percent of the peak, which may be two different falls. It overwrites `falls`."""
        # A bar's worst price comes before its close, so it is measured from the peak of the bars before it.
        np.maximum(falls[:-2], peaks[:-2] - self.worst, out=falls[:-2])
        in_money = float(falls.max())
        return in_money, float(np.divide(falls, peaks, out=falls).max()) * 100 if self.opening > 0 else None

    def _under_water(self, below: NDArray[np.bool_]) -> Metrics:
        if not len(below):
            return {"under_water_pct": None, "longest_under_water_ms": None}
        edges = np.flatnonzero(np.diff(below, prepend=False, append=False))
        # From the bar that fell below a peak to the one that regained it, or else to the end.
        starts, ends = edges[::2], edges[1::2]
        until = np.where(ends < len(below), self.times.take(ends, mode="clip"), self.times[0] + self._span())
        return {
            "under_water_pct": int(np.count_nonzero(below)) / len(below) * 100,
            "longest_under_water_ms": int((until - self.times[starts]).max(initial=0)),
        }

    def _last_of_each_day(self) -> Times:
        if not len(self.times):
            return np.empty(0, np.int64)
        midnights = np.arange(self.times[0] // DAY_MS + 1, self.times[-1] // DAY_MS + 2) * DAY_MS
        ends = np.searchsorted(self.times, midnights)
        return ends[np.diff(ends, prepend=0) > 0] - 1

    def _daily_returns(self, levels: Numbers) -> Numbers:
        """Empty unless there are two days, and money at the end of each."""
        daily = np.concatenate((levels[:1], levels[self._last_of_each_day()[:-1] + 1], levels[-1:]))
        return np.diff(daily) / daily[:-1] if len(daily) > 2 and daily.min() > 0 else np.empty(0)

    def _calmar(self, drawdown_pct: float | None) -> float | None:
        """The compound yearly return over the deepest drawdown."""
        days = self._span() / DAY_MS
        if days < 2 or not drawdown_pct or drawdown_pct < _DUST * 100:
            return None
        growth = log(self.closing / self.opening) * _DAYS_A_YEAR / days if self.closing > 0 else -_LARGEST_EXPONENT
        return expm1(growth) * 100 / drawdown_pct if growth < _LARGEST_EXPONENT else None


def _annualised(returns: Numbers, spread: float) -> float | None:
    """Daily returns over a measure of their spread, with no risk-free rate."""
    return float(returns.mean() / spread) * sqrt(_DAYS_A_YEAR) if spread > _DUST else None
