"""When a bar fills an order, and at what price."""

from ports.execution import OrderSide, Side
from ports.market import Bar

POST_ONLY_CROSSED = "it is post-only and would have traded at once"


def closing_side(side: Side) -> OrderSide:
    return "sell" if side == "long" else "buy"


def waits_below(side: OrderSide, *, stop: bool) -> bool:
    """Whether a fall in the price fills it. A take-profit is a limit order on the closing side."""
    return (side == "buy") != stop


def reached(bar: Bar, side: OrderSide, price: float, *, stop: bool) -> bool:
    return bar.low <= price if waits_below(side, stop=stop) else bar.high >= price


def would_cross(side: OrderSide, price: float, market_price: float) -> bool:
    """Whether a limit order would trade at once. One at the last price is taken to rest."""
    return price > market_price if side == "buy" else price < market_price


def slipped(side: OrderSide, price: float, slippage: float) -> float:
    """A taker's price, worse by a fraction."""
    return price * (1 + slippage if side == "buy" else 1 - slippage)


def taker_price(side: OrderSide, price: float, slippage: float, limit: float) -> float:
    """Where a limit order that is through the market trades: with slippage, but never past its limit."""
    return (min if side == "buy" else max)(slipped(side, price, slippage), limit)
