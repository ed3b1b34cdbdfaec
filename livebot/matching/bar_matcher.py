"""Walks a closed bar along its likely path, and fills resting orders in the order that the price meets them.

Take a bar with open 100, high 103, low 96 and close 102, and a limit buy at 98. The bar closed up, so the path is
100, 96, 103, 102. The buy fills at 98. If the strategy answers with a stop at 97, the same fall reaches that next.
"""

from collections.abc import Callable, Iterator
from typing import TypeVar

from livebot.matching.resting_orders import RestingOrder, RestingOrders
from ports.market import Bar

T = TypeVar("T")


def match_bar(bar: Bar, resting: Callable[[], RestingOrders[T]]) -> Iterator[tuple[float, list[RestingOrder[T]]]]:
    """Yield each market price at which orders fill, with those orders, and with none, each price where the path turns.

    The caller fills them and lets the strategy answer. Then `resting` is asked again for the orders still in play.
    """
    orders, price = resting(), bar.open
    for end in price_path(bar, low_first=_low_comes_first(bar, orders))[1:]:
        while (met := orders.first_met(price, end)) is not None:
            price = met
            yield price, orders.filling_at(price)
            orders = resting()
        price = end
        yield price, []


def price_path(bar: Bar, *, low_first: bool) -> tuple[float, ...]:
    return (bar.open, bar.low, bar.high, bar.close) if low_first else (bar.open, bar.high, bar.low, bar.close)


def _low_comes_first(bar: Bar, orders: RestingOrders[T]) -> bool:
    """The bar goes to a stop first, or else to a take-profit. With neither, one that closed up saw its low first."""
    below = {each.purpose: each.below for each in orders.reached(bar.low, bar.high)}
    return below.get("stop", below.get("liquidation", below.get("take_profit", bar.close >= bar.open)))
