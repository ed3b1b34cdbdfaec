"""What market data must be like to be believed. Pure rules, for the stream and REST alike.

What is impossible is dropped. What is possible but far from the last believed price, a jump, is believed once a
second reading agrees. So with ETH at 100, a bar with a low of 0 is dropped, one with a low of 97 passes at once, and
one with a low of 40 passes when REST shows that low too.
"""

from collections.abc import Sequence
from itertools import pairwise
from math import inf

from ports.exchange.adapter.parsing import WrongData
from ports.exchange.records import Point
from ports.market import Bar, bar_open

JUMP = 1.05  # the ratio between two prices beyond which the later needs a second reading

_LARGEST_FUNDING_RATE = 0.2  # several times any venue's cap
_USUAL_FUNDING_RATE = 0.005
_STATISTIC_JUMP = 1.5


def is_price(price: float) -> bool:
    return 0 < price < inf


def near(price: float, other: float, ratio: float = JUMP) -> bool:
    return other / ratio <= price <= other * ratio


def is_possible(bar: Bar, step: int) -> bool:
    """Every comparison with NaN is false, so NaN fails too."""
    low, high = bar.low, bar.high
    return (
        0 < low <= bar.open <= high < inf
        and low <= bar.close <= high
        and 0 <= bar.volume < inf
        and bar.time > 0
        and bar.time == bar_open(bar.time, step)
    )


def check_page(page: Sequence[Bar], step: int, start: int | None, end: int | None) -> None:
    """Raises `WrongData` unless each row is possible, in order and within the range that was asked for."""
    previous = -inf if start is None else start - 1
    for bar in page:
        if not is_possible(bar, step):
            raise WrongData(f"The exchange sent an impossible bar: {bar}")
        if bar.time <= previous or (end is not None and bar.time > end):
            raise WrongData(f"The exchange sent a bar that is repeated, out of order or not asked for: {bar}")
        previous = bar.time


def first_surprise(page: Sequence[Bar], step: int) -> int | None:
    """The index of the last row before the first jump or hole, or 0 if the first row holds a jump."""
    if _jumps(page[0], page[0].open):
        return 0
    for index, (before, bar) in enumerate(pairwise(page)):
        if bar.time != before.time + step or _jumps(bar, before.close):
            return index
    return None


def _jumps(bar: Bar, price: float) -> bool:
    return bar.high > price * JUMP or bar.low < price / JUMP


def agrees(bar: Bar, later: Bar, *, closed: bool) -> bool:
    """Whether a later reading bears a bar out. One that was forming may have grown since."""
    if bar.time != later.time:
        return False
    if closed:
        prices = (bar.open, later.open), (bar.high, later.high), (bar.low, later.low), (bar.close, later.close)
        return all(near(*pair) for pair in prices)
    untraded = bar.low == bar.high and not bar.volume  # it shows the last close until its first trade
    return bar.low >= later.low / JUMP and bar.high <= later.high * JUMP and (untraded or near(bar.open, later.open))


def pages_agree(page: Sequence[Bar], later: Sequence[Bar]) -> bool:
    return len(page) == len(later) and all(
        agrees(bar, other, closed=bar is not page[-1]) for bar, other in zip(page, later, strict=True)
    )


def check_value(series: str, value: float) -> float:
    """Raises `WrongData` for a funding rate, open interest or long/short ratio that cannot be."""
    if not (abs(value) <= _LARGEST_FUNDING_RATE if series == "funding" else 0 <= value < inf):
        raise WrongData(f"The exchange sent an impossible {series} value: {value}")
    return value


def is_surprising(series: str, points: Sequence[Point], last: float | None) -> bool:
    """Whether these points, which follow the believed value `last`, need a second reading."""
    values = [value for _, value in points]
    if series == "funding":
        return any(abs(rate) > _USUAL_FUNDING_RATE for rate in values)
    if last is None:
        return bool(values)
    return not all(near(value, before, _STATISTIC_JUMP) for before, value in pairwise([last, *values]))
