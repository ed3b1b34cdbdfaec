"""Resting orders, sorted by price, so that the cost of finding the next to fill does not grow with their number."""

from bisect import bisect_left, insort
from collections.abc import Hashable, Iterable
from math import inf
from typing import Any, Generic, Literal, TypeVar

from msgspec import Struct

T = TypeVar("T")
Purpose = Literal["entry", "liquidation", "stop", "take_profit"]  # an exit order counts as a take-profit

_FILL_ORDER = {"entry": 0, "liquidation": 1, "stop": 2, "take_profit": 3}


class RestingOrder(Struct, Generic[T], gc=False):
    """What the matcher needs to know of `order`, which is the caller's own record."""

    order: T
    purpose: Purpose
    price: float
    below: bool  # it waits under the market, as a limit buy or a stop sell does

    def fills_at(self, price: float) -> bool:
        return price <= self.price if self.below else price >= self.price


class RestingOrders(Generic[T]):
    def __init__(self, orders: Iterable[RestingOrder[T]] = ()) -> None:
        # A row is the price (negated above the market), minus its serial number, and the order. The nearest is last.
        self._below: list[tuple[float, int, Any]] = [(-inf, 0, None)]
        self._above = self._below.copy()
        self._rows: dict[Hashable, tuple[float, int, RestingOrder[T]]] = {}
        self._serial = 0
        for key, order in enumerate(orders):
            self.put(key, order)

    @property
    def nearest_below(self) -> float:
        return self._below[-1][0]

    @property
    def nearest_above(self) -> float:
        return -self._above[-1][0]

    def get(self, key: Hashable) -> RestingOrder[T] | None:
        row = self._rows.get(key)
        return row[2] if row else None

    def put(self, key: Hashable, order: RestingOrder[T]) -> None:
        if key in self._rows:
            self.discard(key)
        self._serial -= 1
        row = self._rows[key] = order.price if order.below else -order.price, self._serial, order
        insort(self._below if order.below else self._above, row)

    def discard(self, key: Hashable) -> None:
        if row := self._rows.pop(key, None):
            rows = self._below if row[2].below else self._above
            del rows[-1 if rows[-1] is row else bisect_left(rows, row)]

    def reached(self, low: float, high: float) -> list[RestingOrder[T]]:
        """Those that prices from `low` to `high` would fill, the nearest of each side first."""
        orders = []
        for rows, edge in ((self._below, low), (self._above, -high)):
            index = -1
            while rows[index][0] >= edge:
                orders.append(rows[index][2])
                index -= 1
        return orders

    def filling_at(self, price: float) -> list[RestingOrder[T]]:
        """Entries come first, then stops, then take-profits. A gap fills each kind in the order that it passed them."""
        orders = self.reached(price, price)
        if len(orders) > 1:
            orders.sort(key=lambda each: (_FILL_ORDER[each.purpose], -abs(each.price - price)))
        return orders

    def first_met(self, start: float, end: float) -> float | None:
        """The price at which a straight move from `start` to `end` first fills an order."""
        below, above = self._below[-1][0], -self._above[-1][0]
        if below >= start or above <= start:
            return start
        return below if below >= end else above if above <= end else None
