"""The table of endpoints, which each module of handlers adds to, and the conventions that they share."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from livebot.simulator.dialect.base import Dialect
from livebot.simulator.dialect.paging import page_below
from livebot.simulator.dialect.params import Params
from livebot.simulator.dialect.routing import Router
from livebot.simulator.engine.market import Market
from livebot.simulator.venues.bybit.errors import malformed, refusal
from livebot.simulator.wire.messages import Json

Item = TypeVar("Item")
_CURSOR = re.compile(r"page_args(?:=|%3D)(-?[0-9]{1,30})(?:&|%26)")


class Batch(NamedTuple):
    """A batch's results, and beside each its own code."""

    results: list[Json]
    codes: list[Json]


class EndpointTerms(NamedTuple):
    per_second: int | None = 50  # None for a public endpoint
    categorised: bool = True


route = Router(EndpointTerms, (404, "Not Found"), per_second=None, categorised=False)


def scoped_markets(venue: Dialect, params: Params, coin: str = "settleCoin") -> list[Market]:
    """Those of a request that has to name a symbol or a coin."""
    if "symbol" not in params and coin not in params:
        raise refusal(10001, f"Missing some parameters that must be filled in, symbol or {coin}")
    return venue.markets_of(params) if params.text(coin, "USDT") == "USDT" else []


def limit_of(params: Params, default: int, most: int) -> int:
    """A limit that is too high is lowered silently."""
    return min(params.integer("limit", default) or default, most)


def page(
    params: Params,
    items: Iterable[Item],
    key: Callable[[Item], int],
    write: Callable[[Item], Json],
    limit: int,
    *,
    cursor_on_last_page: bool = False,
) -> Json:
    """One page of a list, highest keys first. The cursor holds the last key."""
    cursor = _CURSOR.fullmatch(params.text("cursor", ""))
    if "cursor" in params and cursor is None:
        raise malformed("cursor")
    chosen, more = page_below(int(cursor[1]) if cursor else None, items, key, limit)
    return {
        "category": "linear",
        "list": [write(item) for item in chosen],
        "nextPageCursor": f"page_args%3D{key(chosen[-1])}%26" if more or (cursor_on_last_page and chosen) else "",
    }
