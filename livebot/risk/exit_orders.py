"""How an exit order is sized on the lot step, and why one is refused."""

from decimal import Decimal

from livebot.book.book import MAX_ORDERS, ExitOrder
from ports.rules import ZERO, MarketRules, exact


class ExitSizer:
    """Sizes the exit orders of one strategy call.

    What rounding takes from one goes to the next on the same positions, so two halves of 7 steps are 3 and 4.
    """

    def __init__(self, rules: MarketRules) -> None:
        self._rules = rules
        self._carried: dict[tuple[str, ...], Decimal] = {}

    def quantity(self, position_ids: tuple[str, ...], held: Decimal, fraction: float) -> Decimal:
        asked = held * exact(fraction) + self._carried.get(position_ids, ZERO)
        quantity = self._rules.round_quantity(asked)
        self._carried[position_ids] = asked - quantity
        return quantity


def exit_refusal(order: ExitOrder, resting: int, rules: MarketRules | None, market_price: float | None) -> str | None:
    """Why it cannot join `resting` others. No risk limit binds an exit, and no minimum value."""
    if not order.position_ids:
        return "there is no position for it to close"
    if resting >= MAX_ORDERS:
        return f"a runner holds {MAX_ORDERS} exit orders at most"
    if rules is None:
        return None
    if exact(order.quantity) < (least := max(rules.min_quantity, rules.step)):
        return f"its quantity is under the venue's minimum of {least}"
    return exit_price_refusal(order, rules, market_price)


def exit_price_refusal(order: ExitOrder, rules: MarketRules, market_price: float | None) -> str | None:
    price = rules.round_price(order.price)
    reason = rules.price_refusal(price)
    if market_price and not reason:
        reason = rules.band_refusal(price, market_price, buy=order.side == "short")
    return reason and f"its price {reason}"
