"""A book in a few numbers, so that a bar that changes nothing costs the same whatever the book holds."""

from collections.abc import Callable
from math import inf

from msgspec import Struct

from livebot.book.book import Book, Holding
from livebot.book.commands import Level
from ports.market import Bar


class Summary(Struct, gc=False):
    # The nearest entry, stop or take-profit on each side of the market.
    level_below: float = -inf
    level_above: float = inf
    # The same, or a running best if that is nearer.
    floor: float = -inf
    ceiling: float = inf
    # Net of both sides. The open profit is quantity * price - cost.
    quantity: float = 0.0
    cost: float = 0.0

    def reaches_a_level(self, bar: Bar) -> bool:
        return bar.low <= self.level_below or bar.high >= self.level_above

    def take_levels(self, book: Book, stop_of: Callable[[Holding], Level | None]) -> None:
        below, above, quantity, cost = [-inf], [inf], 0.0, 0.0
        for order in book.orders.values():
            (below if (order.side == "buy") == (order.type == "limit") else above).append(order.price)
        for held in book.positions.values():
            if held.side == "long":
                worse, better, size = below, above, held.size_usd
            else:
                worse, better, size = above, below, -held.size_usd
            if held.take_profit:
                better.append(held.take_profit.price)
            if stop := stop_of(held):
                worse.append(stop.price)
            quantity += size / held.entry_price
            cost += size
        self.level_below, self.level_above, self.quantity, self.cost = max(below), min(above), quantity, cost
        self.take_bests(book)

    def take_bests(self, book: Book, bar: Bar | None = None) -> None:
        """A bar first improves the running best of each position that is older than it."""
        floor, ceiling = self.level_below, self.level_above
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
