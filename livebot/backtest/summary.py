"""A book in a few numbers, so that a bar that changes nothing costs the same whatever the book holds."""

from collections.abc import Iterable
from math import inf

from msgspec import Struct

from livebot.book.book import Holding
from ports.market import Bar


class BookSummary(Struct, gc=False):
    """It compares by hand, as `min` and `max` would make a ladder's backtest much slower."""

    # A bar that stays between these reaches no level, and improves no position's running best.
    floor: float = -inf
    ceiling: float = inf
    # The nearest levels at which something fills.
    below: float = -inf
    above: float = inf
    # No short's running best is above the first, and no long's is below the second.
    best_below: float = -inf
    best_above: float = inf
    # Net of both sides. The open profit is quantity * price - cost.
    quantity: float = 0.0
    cost: float = 0.0

    def take_levels(self, below: float, above: float) -> None:
        self.below, self.above = below, above
        self.floor = below if below > self.best_below else self.best_below
        self.ceiling = above if above < self.best_above else self.best_above

    def take_position(self, held: Holding) -> None:
        if held.side == "long":
            if held.running_best < self.best_above:
                self.best_above = held.running_best
        elif held.running_best > self.best_below:
            self.best_below = held.running_best

    def improve_bests(self, positions: Iterable[Holding], bar: Bar) -> None:
        """A bar improves the running best of each position that is older than it."""
        if bar.low > self.best_below and bar.high < self.best_above:
            return
        time, high, low, below, above = bar.time, bar.high, bar.low, -inf, inf
        for held in positions:
            best = held.running_best
            if held.side == "long":
                if high > best and held.entry_time < time:
                    best = held.running_best = high
                if best < above:
                    above = best
            else:
                if low < best and held.entry_time < time:
                    best = held.running_best = low
                if best > below:
                    below = best
        self.best_below, self.best_above = below, above
        self.floor = below if below > self.below else self.below
        self.ceiling = above if above < self.above else self.above
