"""The benchmark: the balance split evenly over the symbols, each bought at its first close, with no costs."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from livebot.data.dataset import Numbers, SymbolData


def buy_and_hold(data: Mapping[str, SymbolData], times: ArrayLike) -> Numbers:
    """What 1 is worth at the close of the bar that opens at each of `times`, if it was put in at the first."""
    clock = np.asarray(times)
    worth = np.zeros(len(clock))
    # What a universe chose later is left out, since it was chosen for how it did meanwhile.
    held = [each for each in data.values() if each.is_traded_at(int(clock[0]))] or list(data.values())
    for each in held:
        bars = each.bars[each.bars.index_at(int(clock[0])) :]
        latest = (np.searchsorted(bars.time, clock, "right") - 1).clip(min=0)
        worth += bars.close[latest] / bars.close[0] if len(bars) else 1
    return worth / len(held)


def buy_and_hold_pct(data: Mapping[str, SymbolData], times: ArrayLike) -> float | None:
    clock = np.asarray(times)
    return float(buy_and_hold(data, clock[[0, -1]])[-1] - 1) * 100 if len(clock) else None
