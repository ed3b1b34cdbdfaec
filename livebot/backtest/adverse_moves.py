"""How far each bar's worst price took a runner below where it stood at that bar's close."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import reduce
from operator import iadd

import numpy as np

from livebot.data.dataset import Candles, Numbers, Times
from ports.durations import END_OF_TIME
from ports.market import Bar

_BARS_AT_ONCE = 1 << 15  # stays in the processor's cache


class AdverseMoves:
    """For most bars that follows from the quantity that was held throughout, so only its changes are kept."""

    def __init__(self) -> None:
        self._times, self._quantities = [-END_OF_TIME], [0.0]  # what was held from the bar that opens at each time
        self.walked_losses: dict[int, float] = {}  # the bars on which something filled, by their open

    def hold(self, time: int, quantity: float) -> None:
        if quantity != self._quantities[-1]:
            self._times.append(time)
            self._quantities.append(quantity)

    def walked(self, time: int, loss: float) -> None:
        self.hold(time, 0.0)
        self.walked_losses[time] = loss

    def on(self, time: int) -> tuple[float, float]:
        """The quantity that was held throughout the bar that opens then, and the loss if it was walked instead."""
        return self._quantities[bisect_right(self._times, time) - 1], self.walked_losses.get(time, 0.0)

    def quantities(self, times: Times) -> Numbers:
        """What was held throughout each of these bars."""
        starts = np.searchsorted(times, self._times)
        return np.repeat(self._quantities, np.diff(starts, append=len(times)))


def loss_on(bar: Bar, runners: Iterable[AdverseMoves]) -> float:
    """Of all runners on the bar's symbol, so a long and a short offset each other."""
    net, loss = map(sum, zip(*(each.on(bar.time) for each in runners), strict=True))
    return float(loss + net * (bar.close - (bar.low if net > 0 else bar.high)))


def worst_equity(
    clock: Times, equity: Sequence[float], symbols: Iterable[tuple[Candles, list[AdverseMoves]]]
) -> Numbers:
    """With every symbol at its bar's worst price at once."""
    worst = np.asarray(equity)
    for history, runners in symbols if len(clock) else ():
        bars = history[history.index_at(int(clock[0])) :]
        change = reduce(iadd, (each.quantities(bars.time) for each in runners))
        for start in range(0, len(bars), _BARS_AT_ONCE):  # in place, since a new array would cost more than the sums
            some, net = bars[start : start + _BARS_AT_ONCE], change[start : start + _BARS_AT_ONCE]
            net *= np.where(net > 0, some.low, some.high) - some.close
        for each in runners:
            change[np.searchsorted(bars.time, list(each.walked_losses))] -= list(each.walked_losses.values())
        if not np.array_equal(bars.time, clock):  # it has gaps, or history from before a universe chose it
            own, change = change, np.zeros(len(clock))
            on_clock = np.isin(bars.time, clock, assume_unique=True)
            change[np.searchsorted(clock, bars.time[on_clock])] = own[on_clock]
        worst = np.add(change, worst, out=change)
    return worst
