"""The table of endpoints, which each module of handlers adds to."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from livebot.simulator.dialect.params import Params
from livebot.simulator.dialect.routing import Router
from livebot.simulator.venues.binance.errors import invalid


class EndpointTerms(NamedTuple):
    weight: int | Callable[[Params], int] = 1
    access: Literal["public", "key", "signed"] = "signed"
    orders: tuple[int, int] | None = None  # what it adds to the order counts for 10 s and 1 min


route = Router(EndpointTerms, (-5000, "Path or method is invalid."), access="public")


def by_symbol(one: int, every: int) -> Callable[[Params], int]:
    return lambda params: one if "symbol" in params else every


def limit_of(params: Params, default: int, most: int) -> int:
    limit = params.integer("limit", default)
    if not 0 < limit <= most:
        raise invalid("limit")
    return limit
