"""Which of a symbol's paper orders take part in a closed bar, and how the bar matcher sees them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from livebot.matching.bar_matcher import match_bar
from livebot.matching.resting_orders import RestingOrder, RestingOrders
from livebot.paper.state import PaperOrder
from ports.execution import Side
from ports.market import Bar

Filling = PaperOrder | Side  # a side stands for its liquidation
FillsAtPrice = tuple[float, list[Filling]]
LiquidationPrice = Callable[[Side], float | None]


def filling_at(price: float, orders: Iterable[PaperOrder]) -> list[Filling]:
    return [each.order for each in RestingOrders(map(resting, orders)).filling_at(price)]


def resting(order: PaperOrder) -> RestingOrder[Filling]:
    return RestingOrder(order, order.purpose, order.price, order.waits_below)


def fills_of(bar: Bar, orders: Mapping[str, PaperOrder], liquidation: LiquidationPrice) -> Iterator[FillsAtPrice]:
    """Between prices, the caller takes the filled orders out of `orders`, and the strategy may change the rest."""
    late = {key: order for key, order in orders.items() if order.counts_from > bar.time}
    # Orders on both sides are two runners', and a backtest gives each runner the path that is worse for it.
    hedged = len({order.request.position_side for key, order in orders.items() if key not in late}) > 1
    runners: list[tuple[Side, ...]] = [("long",), ("short",)] if hedged else [("long", "short")]
    for sides in runners:
        yield from _match_runner(bar, orders, sides, late, liquidation)
    # The bar's extremes may have come before the late orders were placed, so only its close is sure.
    if filling := filling_at(bar.close, (order for key, order in late.items() if key in orders)):
        yield bar.close, filling


def _match_runner(
    bar: Bar,
    orders: Mapping[str, PaperOrder],
    sides: Collection[Side],
    late: Collection[str],
    liquidation: LiquidationPrice,
) -> Iterator[FillsAtPrice]:
    def own() -> list[PaperOrder]:
        return [order for key, order in orders.items() if order.request.position_side in sides and key not in late]

    def can_fill(order: PaperOrder) -> bool:
        """Of the orders placed during the bar, a stop can, and a take-profit that the close is beyond."""
        if order.purpose == "take_profit":
            return order.price in targets or resting(order).fills_at(bar.close)
        return order.purpose == "stop" or order.counts_from <= bar.time

    def in_play() -> RestingOrders[Filling]:
        found = RestingOrders(map(resting, filter(can_fill, own())))
        for side in sides:
            if (price := liquidation(side)) is not None:
                found.put(side, RestingOrder(side, "liquidation", price, side == "long"))
        return found

    targets = {order.price for order in own() if order.purpose == "take_profit"}
    for price, filling in match_bar(bar, in_play):
        if filling:
            yield price, [each.order for each in filling]
