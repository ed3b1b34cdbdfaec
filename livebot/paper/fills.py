"""Walks a closed bar along the path that a backtest assumes, and says where it meets the resting orders."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import pairwise

from livebot.backtest.fills import limit_reached, price_path, stop_reached, straight
from livebot.paper.state import Resting
from ports.execution import OrderRequest, Side
from ports.market import Bar

Step = tuple[float, list[Resting]]  # a market price, and the orders that fill at it


def reached(request: OrderRequest, first: float, last: float) -> bool:
    """Whether a move between two prices fills the order."""
    move = straight(first, last)
    return (stop_reached if request.kind == "stop" else limit_reached)(request.side, level_of(request), move)


def level_of(request: OrderRequest) -> float:
    assert request.price is not None
    return float(request.price)


def filling_at(price: float, orders: Iterable[Resting]) -> list[Resting]:
    """Entries come first, then stops, then take-profits. A gap fills each kind in the order that it passed them."""

    def turn(order: Resting) -> tuple[bool, bool, float]:
        return order.request.reduces, order.request.kind == "take_profit", -abs(level_of(order.request) - price)

    return sorted((order for order in orders if reached(order.request, price, price)), key=turn)


def walk(orders: Mapping[str, Resting], bar: Bar) -> Iterator[Step]:
    """Between steps, the caller takes the filled orders out of `orders`, and the strategy may change the rest."""
    opening = [order for order in orders.values() if order.counts_from <= bar.time]
    latecomers = [order for order in orders.values() if order.counts_from > bar.time]
    # Orders on both sides are two runners', and a backtest gives each runner the path that is worse for it.
    hedged = len({order.request.position_side for order in opening}) > 1
    runners: list[tuple[Side, ...]] = [("long",), ("short",)] if hedged else [("long", "short")]
    for sides in runners:
        yield from _Walk(orders, bar, sides, latecomers).steps()
    # The bar's extremes may have come before these were placed, so only its close is sure.
    if filling := filling_at(bar.close, (order for order in latecomers if order.request.client_id in orders)):
        yield bar.close, filling


class _Walk:
    def __init__(
        self, orders: Mapping[str, Resting], bar: Bar, sides: Collection[Side], latecomers: Collection[Resting]
    ) -> None:
        self._orders, self._bar, self._sides, self._latecomers = orders, bar, sides, set(latecomers)
        self._opening = [order.request for order in self._in_play() if order.counts_from <= bar.time]
        self._targets = {request.price for request in self._opening if request.kind == "take_profit"}

    def steps(self) -> Iterator[Step]:
        for price, end in pairwise((self._bar.open, *self._path())):
            while hits := [_met_at(o.request, price) for o in self._in_play() if self._is_hit(o, price, end)]:
                price = (min if end > price else max)(hits)
                yield price, filling_at(price, self._in_play())

    def _path(self) -> tuple[float, ...]:
        bar = self._bar
        within = [request for request in self._opening if reached(request, bar.low, bar.high)]
        if exits := [request for request in within if request.reduces]:
            stopped = any(request.kind == "stop" for request in exits)
            return price_path(bar, low_first=stopped == (exits[0].position_side == "long"))
        return price_path(bar, low_first=bar.close >= bar.open) if within else ()

    def _in_play(self) -> Iterator[Resting]:
        """An entry that is placed during the walk waits for the next bar. An exit does not."""
        for order in self._orders.values():
            request = order.request
            there = order.counts_from <= self._bar.time or (request.reduces and order not in self._latecomers)
            if there and request.position_side in self._sides:
                yield order

    def _is_hit(self, order: Resting, price: float, end: float) -> bool:
        """A take-profit at a new level counts only if the bar closes beyond it, and so surely passed it."""
        request, close = order.request, self._bar.close
        unsure = request.kind == "take_profit" and request.price not in self._targets
        return reached(request, price, end) and (not unsure or reached(request, close, close))


def _met_at(request: OrderRequest, first_price: float) -> float:
    """The market price when a move from `first_price` reaches the order."""
    return first_price if reached(request, first_price, first_price) else level_of(request)
