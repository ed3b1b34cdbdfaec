"""When a bar's funding is settled, and at what price.

A bar pays the settlements after its open, up to and including its close. It does not show when its orders filled, so
they count as filled at its middle. Of a daily bar's three settlements, one comes before its fills and two after.
"""

from ports.durations import MINUTE_MS
from ports.market import Bar


def settled_at(time: int) -> int:
    """Venues stamp a settlement a few milliseconds after its hour."""
    return time - time % MINUTE_MS


def last_before_fills(bar: Bar, bar_ms: int) -> int:
    return bar.time + bar_ms // 2


def price_at(time: int, bar: Bar, bar_ms: int) -> float:
    """On the straight line from the bar's open to its close."""
    share = max(time - bar.time, 0) / bar_ms
    return bar.close if share >= 1 else bar.open + (bar.close - bar.open) * share
