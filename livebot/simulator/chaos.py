"""Rates for faults that strike at random."""

from random import Random
from typing import Self

from msgspec import Struct


class Chaos(Struct, frozen=True, kw_only=True):
    """Each rate is a chance per request, or per event for the last three."""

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
    max_seconds: float = 12  # the longest delay, lag, wait or outage

    @classmethod
    def uniform(cls, rate: float) -> Self:
        """Every fault at `rate`, and a fifth of it for those that last."""
        return cls(**{name: rate * weight for name, weight in _WEIGHTS.items()})

    @classmethod
    def draw(cls, random: Random, rate: float = 0.1) -> Self:
        """About half of the faults, each at up to `rate`. Leaving some out lets the others go deeper."""
        return cls(**{name: max(0, random.uniform(-rate, rate)) * weight for name, weight in _WEIGHTS.items()})


_LASTING = ("lagging_reads", "rate_limit", "outage", "disconnect", "dead_stream")
_WEIGHTS = {name: 0.2 if name in _LASTING else 1 for name in Chaos.__struct_fields__ if name != "max_seconds"}
