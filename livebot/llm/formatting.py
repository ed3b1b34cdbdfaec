"""How numbers and times are written for the model: in plain digits, which is how it must answer."""

import math
from datetime import UTC, datetime
from decimal import ROUND_FLOOR, Decimal

from ports.rules import MarketRules, exact

MISSING = "missing"


def price(value: float | None, rules: MarketRules) -> str:
    """With all of the market's decimals."""
    decimals = max(-int(rules.tick.normalize().as_tuple().exponent), 0)
    return MISSING if value is None else f"{value:.{decimals}f}"


def figure(value: float | None, digits: int = 5) -> str:
    """To some significant digits, but with the whole of an integer part."""
    if value is None or not math.isfinite(value):
        return MISSING
    if abs(value) >= 10**digits:
        return f"{value:.0f}"
    return f"{Decimal(f'{value:.{digits}g}'):f}"


def percent(value: float | None) -> str:
    return MISSING if value is None or not math.isfinite(value) else f"{value:+.2f}%"


def money(value: float) -> str:
    """Rounded down, so that the model never plans on a cent that is not there."""
    return f"{exact(value).quantize(Decimal('0.01'), ROUND_FLOOR)}"


def moment(time: int) -> str:
    return f"{datetime.fromtimestamp(time / 1000, UTC):%Y-%m-%d %H:%M}"


def span(milliseconds: int) -> str:
    hours, minutes = divmod(max(milliseconds, 0) // 60_000, 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"
