"""The table of endpoints, which each module of handlers adds to, and the conventions that they share."""

import re
from collections.abc import Callable, Iterable
from heapq import nlargest
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from livebot.simulator.bybit.errors import malformed, refusal
from livebot.simulator.engine.market import Market
from livebot.simulator.engine.rules import DAY
from livebot.simulator.params import Params
from livebot.simulator.wire import Json, Operations

if TYPE_CHECKING:
    from livebot.simulator.bybit.dialect import Bybit

Item = TypeVar("Item")
_CURSOR = re.compile(r"page_args(?:=|%3D)(-?[0-9]{1,30})(?:&|%26)")


class Batch(NamedTuple):
    """A batch's results, and beside each its own code."""

    results: list[Json]
    codes: list[Json]


Handler = Callable[["Bybit", Params], Json | Batch]


class Route(NamedTuple):
    handler: Handler
    operation: str | Callable[[Params], Operations]
    per_second: int | None  # None for a public endpoint
    batch: bool
    categorised: bool


ROUTES: dict[str, Route] = {}


def route(
    *names: str,
    operation: str | Callable[[Params], Operations],
    per_second: int | None = 50,
    batch: bool = False,
    categorised: bool = True,
) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        ROUTES.update(dict.fromkeys(names, Route(handler, operation, per_second, batch, categorised)))
        return handler

    return register


def market_of(venue: "Bybit", params: Params) -> Market:
    return venue.engine.market(params.text("symbol"))


def markets_of(venue: "Bybit", params: Params) -> list[Market]:
    return [market_of(venue, params)] if "symbol" in params else list(venue.engine.markets.values())


def scoped_markets(venue: "Bybit", params: Params, coin: str = "settleCoin") -> list[Market]:
    """Those of a request that has to name a symbol or a coin."""
    if "symbol" not in params and coin not in params:
        raise refusal(10001, f"Missing some parameters that must be filled in, symbol or {coin}")
    return markets_of(venue, params) if params.text(coin, "USDT") == "USDT" else []


def limit_of(params: Params, default: int, most: int) -> int:
    """A limit that is too high is lowered without a word."""
    return min(params.integer("limit", default) or default, most)


def week_of(venue: "Bybit", params: Params) -> tuple[int, int]:
    span = params.span(7 * DAY, venue.clock.now())
    if span is None:
        raise refusal(10001, "The time range between startTime and endTime cannot exceed 7 days")
    return span


def page(
    params: Params,
    items: Iterable[Item],
    key: Callable[[Item], int],
    write: Callable[[Item], Json],
    limit: int,
    *,
    cursor_on_last_page: bool = False,
) -> Json:
    """Highest keys first. The cursor holds the last key, so a list that changes between pages repeats nothing."""
    if "cursor" in params:
        cursor = _CURSOR.fullmatch(params.text("cursor"))
        if cursor is None:
            raise malformed("cursor")
        items = (item for item in items if key(item) < int(cursor[1]))
    chosen = nlargest(limit + 1, items, key)
    more = len(chosen) > limit or (cursor_on_last_page and chosen)
    del chosen[limit:]
    return {
        "category": "linear",
        "list": [write(item) for item in chosen],
        "nextPageCursor": f"page_args%3D{key(chosen[-1])}%26" if more else "",
    }
