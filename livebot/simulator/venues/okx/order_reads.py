"""Endpoints that find and list orders, algo orders and fills."""

from collections.abc import Iterable

from livebot.simulator.dialect.params import Params
from livebot.simulator.engine.market import HOUR
from livebot.simulator.engine.records import Order
from livebot.simulator.engine.rules import DAY
from livebot.simulator.venues.okx import errors
from livebot.simulator.venues.okx.filing import PlainOrder, algo_id
from livebot.simulator.venues.okx.order_rows import algo_state, bill_id, state
from livebot.simulator.venues.okx.routes import page, route, swaps_asked_for
from livebot.simulator.venues.okx.venue import OkxVenue
from livebot.simulator.wire.messages import Json

_ALGO_TYPES = ("conditional", "oco", "conditional,oco", "trigger", "move_order_stop", "iceberg", "twap", "chase")


def named_orders(venue: OkxVenue, params: Params, *, algo: bool) -> list[Order]:
    """Those that a request's id may mean, newest first. Plain and algo orders have separate ids."""
    id_name, client_id_name = ("algoId", "algoClOrdId") if algo else ("ordId", "clOrdId")
    if id_name in params:
        found = (venue.file.with_algo_id if algo else venue.file.with_order_id)(params.integer(id_name))
        return [order for order in found if order.trigger is not None or not algo]
    found = venue.history.with_client_id(params.text(client_id_name))
    return [order for order in reversed(found) if (order.trigger is not None) == algo]


def _forgotten(venue: OkxVenue, order: Order) -> bool:
    return order.status != "open" and not order.filled and venue.clock.now() - order.updated > 2 * HOUR


def _symbol(venue: OkxVenue, params: Params) -> str | None:
    return venue.market_of(params).symbol if "instId" in params else None


def _plain_orders(venue: OkxVenue, params: Params, orders: Iterable[Order]) -> list[PlainOrder]:
    symbol = _symbol(venue, params)
    return [filed for order in orders if symbol in (None, order.symbol) for filed in venue.file.plain_orders(order)]


def _open(venue: OkxVenue, params: Params) -> list[Order]:
    market = venue.market_of(params) if "instId" in params else None
    return venue.history.read_open(market, venue.faults.lag_of("open_orders")) if swaps_asked_for(params) else []


@route("GET /api/v5/trade/order", operation="read_order", limit=60, per_instrument=True)
def order(venue: OkxVenue, params: Params) -> list[Json]:
    venue.market_of(params)
    seen = venue.history.read(named_orders(venue, params, algo=False), venue.faults.lag_of("orders"))
    for filed in _plain_orders(venue, params, seen):
        forgotten = _forgotten(venue, filed.order) and venue.quirks.look_up_forgets_unfilled
        if params.optional_integer("ordId") in (None, filed.id) and not forgotten:
            return [venue.rows.order(filed)]
    raise errors.refusal(51603, "Order does not exist")


@route("GET /api/v5/trade/orders-pending", operation="read_open_orders", limit=60)
def pending(venue: OkxVenue, params: Params) -> list[Json]:
    found = _plain_orders(venue, params, _open(venue, params))
    return [venue.rows.order(filed) for filed in page(params, found, lambda filed: filed.id)]


def _history(venue: OkxVenue, params: Params, days: int) -> list[Json]:
    orders = venue.history.orders.values() if swaps_asked_for(params, required=True) else ()
    found = [
        filed
        for filed in _plain_orders(venue, params, venue.history.read(orders, venue.faults.lag_of("orders")))
        if filed.order.status != "open"
        and filed.order.updated >= venue.clock.now() - days * DAY
        and params.text("state", "") in ("", state(filed.order))
        and not _forgotten(venue, filed.order)
    ]
    return [venue.rows.order(filed) for filed in page(params, found, lambda filed: filed.id)]


route("GET /api/v5/trade/orders-history", operation="read_order", limit=40)(lambda v, p: _history(v, p, 7))
route("GET /api/v5/trade/orders-history-archive", operation="read_order", limit=20)(lambda v, p: _history(v, p, 90))


@route("GET /api/v5/trade/order-algo", operation="read_order", limit=20)
def algo_order(venue: OkxVenue, params: Params) -> list[Json]:
    if seen := venue.history.read(named_orders(venue, params, algo=True), venue.faults.lag_of("orders")):
        return [venue.rows.algo(seen[0])]
    raise errors.refusal(51603, "Order does not exist")


def _algo_page(venue: OkxVenue, params: Params, orders: Iterable[Order]) -> list[Json]:
    kinds, symbol = params.choice("ordType", {name: name.split(",") for name in _ALGO_TYPES}), _symbol(venue, params)
    found = [
        order
        for order in orders
        if venue.file.terms_of(order).order_type in kinds
        and symbol in (None, order.symbol)
        and params.optional_integer("algoId") in (None, algo_id(order))
    ]
    return [venue.rows.algo(order) for order in page(params, found, algo_id)]


@route("GET /api/v5/trade/orders-algo-pending", operation="read_open_orders", limit=20)
def pending_algos(venue: OkxVenue, params: Params) -> list[Json]:
    return _algo_page(venue, params, (order for order in _open(venue, params) if order.waiting))


@route("GET /api/v5/trade/orders-algo-history", operation="read_order", limit=20)
def algo_history(venue: OkxVenue, params: Params) -> list[Json]:
    states = ("effective", "canceled", "order_failed") if "algoId" in params else (params.text("state"),)
    seen = venue.history.read(venue.history.orders.values(), venue.faults.lag_of("orders"))
    return _algo_page(venue, params, (order for order in seen if algo_state(order) in states))


def _fills(venue: OkxVenue, params: Params, days: int) -> list[Json]:
    start = max(params.integer("begin", 0), venue.clock.now() - days * DAY)
    end, wanted = params.optional_integer("end"), params.optional_integer("ordId")
    found = [
        fill
        for fill in venue.history.read_fills(_symbol(venue, params), venue.faults.lag_of("fills"), start)
        if (end is None or fill.time <= end) and wanted in (None, wanted and venue.file.order_id_of(fill))
    ]
    swaps = swaps_asked_for(params, required=days > 3)
    return [venue.rows.fill(fill) for fill in page(params, found if swaps else [], bill_id)]


route("GET /api/v5/trade/fills", operation="read_fills", limit=60)(lambda v, p: _fills(v, p, 3))
route("GET /api/v5/trade/fills-history", operation="read_fills", limit=10)(lambda v, p: _fills(v, p, 90))
