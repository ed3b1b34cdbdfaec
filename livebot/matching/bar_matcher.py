"""Walks a closed bar along its likely path, and fills resting orders in the order that the price meets them.

Take a bar with open 100, high 103, low 96 and close 102, and a limit buy at 98. The bar closed up, so the path is
100, 96, 103, 102. The buy fills at 98. If the strategy answers with a stop at 97, the same fall reaches that next.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Generic, Literal, TypeVar

from msgspec import Struct

from ports.market import Bar

T = TypeVar("T")
Purpose = Literal["entry", "stop", "take_profit"]

_FILL_ORDER = {"entry": 0, "stop": 1, "take_profit": 2}


class RestingOrder(Struct, Generic[T], gc=False):
    """What the matcher needs to know of `order`, which is the caller's own record."""

    order: T
    purpose: Purpose
    price: float
    below: bool  # it waits under the market, as a limit buy or a stop sell does
    # A take-profit that was set during the bar may have missed the bar's extreme. Only the close surely came later.
    needs_close: bool = False

    def fills_at(self, price: float) -> bool:
        return price <= self.price if self.below else price >= self.price

    def is_within(self, bar: Bar) -> bool:
        return bar.low <= self.price if self.below else bar.high >= self.price


def filling_at(price: float, orders: Iterable[RestingOrder[T]]) -> list[T]:
    """Entries come first, then stops, then take-profits. A gap fills each kind in the order that it passed them."""
    filling = [each for each in orders if each.fills_at(price)]
    if len(filling) > 1:
        filling.sort(key=lambda each: (_FILL_ORDER[each.purpose], -abs(each.price - price)))
    return [each.order for each in filling]


def match_bar(bar: Bar, resting: Callable[[], list[RestingOrder[T]]]) -> Iterator[tuple[float, list[T]]]:
    """Yield each market price at which orders fill, with those orders.

    The caller fills them and lets the strategy answer. Then `resting` is asked again for the orders still in play.
    """
    orders, price = resting(), bar.open
    for end in price_path(bar, low_first=_low_comes_first(bar, orders))[1:]:
        while orders and (met := _first_met(orders, price, end, bar.close)) is not None:
            price = met
            yield price, filling_at(price, orders)
            orders = resting()
        price = end


def price_path(bar: Bar, *, low_first: bool) -> tuple[float, ...]:
    return (bar.open, bar.low, bar.high, bar.close) if low_first else (bar.open, bar.high, bar.low, bar.close)


def _low_comes_first(bar: Bar, orders: Iterable[RestingOrder[T]]) -> bool:
    """The bar goes to a stop first, or else to a take-profit. With neither, one that closed up saw its low first."""
    exits = {each.purpose: each.below for each in orders if each.is_within(bar)}
    return exits.get("stop", exits.get("take_profit", bar.close >= bar.open))


def _first_met(orders: Iterable[RestingOrder[T]], start: float, end: float, close: float) -> float | None:
    """The price at which a straight move from `start` to `end` first fills an order."""
    levels = []
    for each in orders:
        if not each.needs_close or each.fills_at(close):
            if each.fills_at(start):
                return start
            if each.fills_at(end):
                levels.append(each.price)
    return (min if end > start else max)(levels) if levels else None
