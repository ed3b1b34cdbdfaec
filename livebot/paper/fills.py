"""Which of a symbol's paper orders take part in a closed bar, and how the bar matcher sees them."""

from collections.abc import Collection, Iterator, Mapping

from livebot.matching.bar_matcher import filling_at, match_bar
from livebot.paper.state import PaperOrder
from ports.execution import Side
from ports.market import Bar

FillsAtPrice = tuple[float, list[PaperOrder]]


def fills_of(bar: Bar, orders: Mapping[str, PaperOrder]) -> Iterator[FillsAtPrice]:
    """Between prices, the caller takes the filled orders out of `orders`, and the strategy may change the rest."""
    late = {key: order for key, order in orders.items() if order.counts_from > bar.time}
    # Orders on both sides are two runners', and a backtest gives each runner the path that is worse for it.
    hedged = len({order.request.position_side for key, order in orders.items() if key not in late}) > 1
    runners: list[tuple[Side, ...]] = [("long",), ("short",)] if hedged else [("long", "short")]
    for sides in runners:
        yield from _match_runner(bar, orders, sides, late)
    # The bar's extremes may have come before the late orders were placed, so only its close is sure.
    if filling := filling_at(bar.close, (order.resting() for key, order in late.items() if key in orders)):
        yield bar.close, filling


def _match_runner(
    bar: Bar, orders: Mapping[str, PaperOrder], sides: Collection[Side], late: Collection[str]
) -> Iterator[FillsAtPrice]:
    def in_play() -> list[PaperOrder]:
        """An entry that a fill callback places can fill from the next bar on. An exit can fill on this one."""
        own = [order for key, order in orders.items() if order.request.position_side in sides and key not in late]
        return [order for order in own if order.counts_from <= bar.time or order.request.reduces]

    def is_new_target(order: PaperOrder) -> bool:
        return order.request.kind == "take_profit" and order.request.price not in targets

    targets = {order.request.price for order in in_play() if order.request.kind == "take_profit"}
    return match_bar(bar, lambda: [order.resting(needs_close=is_new_target(order)) for order in in_play()])
