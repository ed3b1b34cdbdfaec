"""Rates for faults that strike at random."""

from random import Random
from typing import Self

from msgspec import Struct


class Chaos(Struct, frozen=True, kw_only=True):
    """Each rate is a chance per request, event or bar."""

    lost_reply: float = 0
    late_reply: float = 0  # which also reorders replies
    late_request: float = 0
    unknown_outcome: float = 0  # a 5xx, a dropped link or a broken body, with or without execution
    rejection: float = 0
    lagging_reads: float = 0
    rate_limit: float = 0
    outage: float = 0
    disconnect: float = 0
    dead_stream: float = 0
    dropped_event: float = 0
    repeated_event: float = 0
    late_event: float = 0
    # The venue is wrong, rather than late
    wrong_price: float = 0  # far from the market, in a bar that could be true
    impossible_bar: float = 0  # NaN, zero, negative, high under low, or dated tomorrow
    misdated_event: float = 0
    unlisted_code: float = 0
    false_refusal: float = 0  # an unlisted code, for a request that was carried out
    proxy_page: float = 0
    misshapen_reply: float = 0
    max_seconds: float = 12  # the longest delay, lag, wait or outage

    @classmethod
    def uniform(cls, rate: float, *, wrong: bool = False) -> Self:
        """Every fault at `rate`, and a fifth of it for those that last and, with `wrong`, for wrong data."""
        return cls(**{name: rate * weight for name, weight in _weights(wrong).items()})

    @classmethod
    def draw(cls, random: Random, rate: float = 0.1, *, wrong: bool = False) -> Self:
        """About half of the faults, each at up to `rate`. Leaving some out lets the others go deeper."""
        return cls(**{name: max(0, random.uniform(-rate, rate)) * weight for name, weight in _weights(wrong).items()})


_LASTING = ("lagging_reads", "rate_limit", "outage", "disconnect", "dead_stream")
WRONG = Chaos.__struct_fields__[Chaos.__struct_fields__.index("wrong_price") : -1]


def _weights(wrong: bool) -> dict[str, float]:
    names = [name for name in Chaos.__struct_fields__[:-1] if wrong or name not in WRONG]
    return {name: 0.2 if name in _LASTING + WRONG else 1 for name in names}
