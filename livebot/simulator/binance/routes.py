"""The table of endpoints, which each module of handlers adds to."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, NamedTuple

from livebot.simulator.binance.errors import invalid
from livebot.simulator.engine.market import Market
from livebot.simulator.engine.rules import DAY
from livebot.simulator.params import ApiError, Params
from livebot.simulator.wire import Operations

if TYPE_CHECKING:
    from livebot.simulator.binance.dialect import Binance

Handler = Callable[["Binance", Params], object]


class Route(NamedTuple):
    handler: Handler
    operation: str | Callable[[Params], Operations]
    weight: int | Callable[[Params], int]
    access: Literal["public", "key", "signed"]
    orders: tuple[int, int] | None  # what it adds to the order counts for 10 s and 1 min
    batch: bool


REST: dict[str, Route] = {}
SOCKET: dict[str, Route] = {}


def route(
    *names: str,
    operation: str | Callable[[Params], Operations],
    weight: int | Callable[[Params], int] = 1,
    access: Literal["public", "key", "signed"] = "signed",
    orders: tuple[int, int] | None = None,
    batch: bool = False,
) -> Callable[[Handler], Handler]:
    """Serve a handler under REST names such as "GET /fapi/v1/order" and WebSocket methods such as "order.status"."""

    def register(handler: Handler) -> Handler:
        for name in names:
            (REST if " " in name else SOCKET)[name] = Route(handler, operation, weight, access, orders, batch)
        return handler

    return register


def by_symbol(one: int, every: int) -> Callable[[Params], int]:
    return lambda params: one if "symbol" in params else every


def market_of(venue: "Binance", params: Params) -> Market:
    return venue.engine.market(params.text("symbol"))


def markets_of(venue: "Binance", params: Params) -> list[Market]:
    return [market_of(venue, params)] if "symbol" in params else list(venue.engine.markets.values())


def limit_of(params: Params, default: int, most: int) -> int:
    limit = params.integer("limit", default)
    if not 0 < limit <= most:
        raise invalid("limit")
    return limit


def week_of(venue: "Binance", params: Params) -> tuple[int, int]:
    """The span that a history request asks for: at most seven days, and by default the latest."""
    span = params.span(7 * DAY, venue.clock.now())
    if span is None:
        raise ApiError(-4165, "Invalid time interval. Maximum time interval is 7 days.")
    return span
