"""When a bar fills an order, and at what price."""

from ports.execution import OrderSide, Side
from ports.market import Bar


def closing_side(side: Side) -> OrderSide:
    return "sell" if side == "long" else "buy"


def limit_reached(side: OrderSide, price: float, bar: Bar) -> bool:
    """Also a take-profit, by its closing side."""
    return bar.low <= price if side == "buy" else bar.high >= price


def stop_reached(side: OrderSide, trigger: float, bar: Bar) -> bool:
    """A stop entry, or a stop loss by its closing side."""
    return bar.high >= trigger if side == "buy" else bar.low <= trigger


def stop_fill_price(side: OrderSide, trigger: float, first_price: float) -> float:
    """The trigger, unless the first price that the stop saw, such as a bar's open, was already beyond it."""
    return max(trigger, first_price) if side == "buy" else min(trigger, first_price)


def would_cross(side: OrderSide, price: float, market_price: float) -> bool:
    """Whether a limit order would trade at once. One at the last price is taken to rest."""
    return price > market_price if side == "buy" else price < market_price


def slipped(side: OrderSide, price: float, slippage: float) -> float:
    """A taker's price, worse by a fraction."""
    return price * (1 + slippage if side == "buy" else 1 - slippage)


def straight(start: float, end: float) -> Bar:
    """A straight run of the price, as a bar that `limit_reached` and `stop_reached` can judge."""
    return Bar(0, start, max(start, end), min(start, end), end, 0.0)


def price_path(bar: Bar, *, low_first: bool) -> tuple[float, ...]:
    """The turning points of a bar. With nothing else to go by, one that closed up saw its low first."""
    return (bar.open, bar.low, bar.high, bar.close) if low_first else (bar.open, bar.high, bar.low, bar.close)
