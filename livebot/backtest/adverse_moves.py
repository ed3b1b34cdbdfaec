"""How far each bar's worst price took a runner below where it stood at that bar's close."""

from collections.abc import Iterable, Sequence

import numpy as np

from livebot.data.dataset import Candles, Numbers, Times
from ports.market import Bar


class AdverseMoves:
    """For most bars that follows from the quantity that was held throughout, so only its changes are kept."""

    def __init__(self) -> None:
        self._times, self._quantities = [0], [0.0]  # what was held from the bar that opens at each time
        self._walked: dict[int, float] = {}  # the bars on which something filled, by their open

    def hold(self, time: int, quantity: float) -> None:
        if quantity != self._quantities[-1]:
            self._times.append(time)
            self._quantities.append(quantity)

    def walked(self, time: int, loss: float) -> None:
        self.hold(time, 0.0)
        self._walked[time] = loss

    def on(self, bar: Bar) -> tuple[float, float]:
        """The quantity that was held throughout the latest bar, and the loss if it was walked instead."""
        if bar.time in self._walked:
            return 0.0, self._walked[bar.time]
        return next(
            held
            for time, held in zip(reversed(self._times), reversed(self._quantities), strict=True)
            if time <= bar.time
        ), 0.0

    def over(self, times: Times) -> tuple[Numbers, Numbers]:
        """The same for every bar."""
        starts = np.searchsorted(times, self._times)
        starts[0] = 0
        losses = np.zeros(len(times))
        losses[np.searchsorted(times, list(self._walked))] = list(self._walked.values())
        return np.repeat(self._quantities, np.diff(starts, append=len(times))), losses


def loss_on(bar: Bar, runners: Iterable[AdverseMoves]) -> float:
    """Of all runners on the bar's symbol, so a long and a short offset each other."""
    net, loss = map(sum, zip(*(each.on(bar) for each in runners), strict=True))
    return float(loss + net * (bar.close - (bar.low if net > 0 else bar.high)))


def worst_equity(
    clock: Times, equity: Sequence[float], symbols: Iterable[tuple[Candles, list[AdverseMoves]]]
) -> Numbers:
    """With every symbol at its bar's worst price at once."""
    worst = np.array(equity)
    for history, runners in symbols if len(clock) else ():
        bars = history[history.index_at(int(clock[0])) :]
        net, losses = runners[0].over(bars.time)
        for other_net, other_losses in (each.over(bars.time) for each in runners[1:]):
            net, losses = net + other_net, losses + other_losses
        losses += net * (bars.close - np.where(net > 0, bars.low, bars.high))
        worst[slice(None) if len(bars) == len(clock) else np.searchsorted(clock, bars.time)] -= losses
    return worst
