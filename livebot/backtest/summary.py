"""A book in a few numbers, so that a bar that changes nothing costs the same whatever the book holds."""

from collections.abc import Callable
from math import inf

from msgspec import Struct, field

from livebot.book.book import Book, Holding
from livebot.book.commands import Level
from ports.market import Bar


class Nearest(Struct, gc=False):
    """The nearest level on each side of the market."""

    below: float = -inf
    above: float = inf

    def reached_by(self, bar: Bar) -> bool:
        return bar.low <= self.below or bar.high >= self.above


class BookSummary(Struct):
    entries: Nearest = field(default_factory=Nearest)
    stops: Nearest = field(default_factory=Nearest)
    targets: Nearest = field(default_factory=Nearest)
    levels: Nearest = field(default_factory=Nearest)  # of all three kinds
    # A bar that stays between these reaches no level, and improves no position's running best.
    floor: float = -inf
    ceiling: float = inf
    # Net of both sides. The open profit is quantity * price - cost.
    quantity: float = 0.0
    cost: float = 0.0

    def take_levels(self, book: Book, stop_of: Callable[[Holding], Level | None]) -> None:
        """Compares by hand, as `min` and `max` would make a ladder's backtest much slower."""
        self.entries, self.stops, self.targets = entries, stops, targets = Nearest(), Nearest(), Nearest()
        for order in book.orders.values():
            if (order.side == "buy") == (order.type == "limit"):
                if order.price > entries.below:
                    entries.below = order.price
            elif order.price < entries.above:
                entries.above = order.price
        quantity = cost = 0.0
        for held in book.positions.values():
            stop, target = stop_of(held), held.take_profit
            if held.side == "long":
                size = held.size_usd
                if stop and stop.price > stops.below:
                    stops.below = stop.price
                if target and target.price < targets.above:
                    targets.above = target.price
            else:
                size = -held.size_usd
                if stop and stop.price < stops.above:
                    stops.above = stop.price
                if target and target.price > targets.below:
                    targets.below = target.price
            quantity += size / held.entry_price
            cost += size
        self.levels = Nearest(
            max(entries.below, stops.below, targets.below), min(entries.above, stops.above, targets.above)
        )
        self.quantity, self.cost = quantity, cost
        self.take_bests(book)

    def take_bests(self, book: Book, bar: Bar | None = None) -> None:
        """A bar first improves the running best of each position that is older than it."""
        floor, ceiling = self.levels.below, self.levels.above
        for held in book.positions.values():
            if held.side == "long":
                if bar and bar.high > held.running_best and held.entry_time < bar.time:
                    held.running_best = bar.high
                if held.running_best < ceiling:
                    ceiling = held.running_best
            else:
                if bar and bar.low < held.running_best and held.entry_time < bar.time:
                    held.running_best = bar.low
                if held.running_best > floor:
                    floor = held.running_best
        self.floor, self.ceiling = floor, ceiling
