"""Endpoints that place, change, cancel and list orders."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import orjson
from msgspec import structs

from livebot.simulator.dialect.errors import ApiError, ApiFailure
from livebot.simulator.dialect.paging import first_or_last
from livebot.simulator.dialect.params import Operations, Params
from livebot.simulator.dialect.routing import Handler
from livebot.simulator.engine.market import Market
from livebot.simulator.engine.records import ZERO, EndedBy, Leg, Order, Side, TimeInForce
from livebot.simulator.engine.refusals import Refused
from livebot.simulator.faults.injector import Read
from livebot.simulator.venues.binance import errors, shapes
from livebot.simulator.venues.binance.routes import by_symbol, limit_of, route
from livebot.simulator.venues.binance.venue import BinanceVenue
from livebot.simulator.wire.messages import Json

_CLIENT_ID = re.compile(r"[.A-Z:/a-z0-9_-]{1,36}")
_SIDES: dict[str, Side] = {"BUY": "buy", "SELL": "sell"}
_LEGS: dict[str, Leg] = {"BOTH": "net", "LONG": "long", "SHORT": "short"}
_TIME_IN_FORCE: dict[str, TimeInForce] = {"GTC": "gtc", "GTD": "gtc", "IOC": "ioc", "FOK": "fok", "GTX": "post_only"}
_CONDITIONAL = ("STOP_MARKET", "TAKE_PROFIT_MARKET", "STOP", "TAKE_PROFIT")
_CLOSING = (("SELL", "LONG"), ("BUY", "SHORT"))


def _placement(params: Params) -> Operations:
    """Name the operation by what the request looks like, valid or not."""
    get = params.values.get
    kind = str(get("type"))
    reduces = "true" in (str(get("reduceOnly")).lower(), str(get("closePosition")).lower())
    if not reduces and (get("side"), get("positionSide")) not in _CLOSING:
        role = "entry"
    elif kind in ("MARKET", "LIMIT"):
        role = "close" if kind == "MARKET" else "limit_exit"
    else:
        role = "stop" if kind.startswith("STOP") else "take_profit"
    return [(f"place_{role}", params.symbol)]


def _json_list(params: Params, name: str, most: int) -> list[Any]:
    try:
        items = orjson.loads(params.text(name))
    except orjson.JSONDecodeError:
        raise errors.invalid(name) from None
    if not isinstance(items, list) or not items:
        raise errors.invalid(name)
    if len(items) > most:
        raise ApiError(-4082, "Invalid number of batch orders.")
    return items


def _batch(params: Params) -> list[Params]:
    items = _json_list(params, "batchOrders", 5)
    if not all(isinstance(item, dict) for item in items):
        raise errors.invalid("batchOrders")
    return [Params(item, errors.malformed) for item in items]


def _batch_placements(params: Params) -> Operations:
    try:
        return [_placement(item)[0] for item in _batch(params)]
    except ApiError:
        return [("place_entry", None)]


def _each(venue: BinanceVenue, items: list[Params], operation: str | None, handler: Handler) -> list[object]:
    """Judge each item of a batch by itself."""

    def admit(item: Params) -> None:
        if not venue.quirks.batch_takes_booleans and bool in map(type, item.values.values()):
            raise errors.invalid("batchOrders")

    outcomes = (
        venue.attempt(handler, item, (operation or _placement(item)[0][0], item.symbol), partial(admit, item))
        for item in items
    )
    return [errors.body(outcome) if isinstance(outcome, ApiFailure) else outcome for outcome in outcomes]


def _read_order(venue: BinanceVenue, params: Params, id_name: str, *, priced: bool) -> Order:
    market = venue.market_of(params)
    order = Order(
        symbol=market.symbol,
        side=params.choice("side", _SIDES),
        leg=params.choice("positionSide", _LEGS, "BOTH"),
        quantity=ZERO,
        client_id=params.text(id_name, ""),
        reduce_only=params.flag("reduceOnly"),
        close_all=params.flag("closePosition"),
    )
    if order.client_id and not _CLIENT_ID.fullmatch(order.client_id):
        raise ApiError(-4015, "Client order id is not valid.")
    if "reduceOnly" in params and (order.leg != "net" or order.close_all):
        raise errors.not_required("reduceOnly")
    if order.close_all and (priced or id_name != "clientAlgoId"):
        raise ApiError(-4136, "Target strategy invalid for this order type with closePosition true")
    if order.close_all and "quantity" in params:
        raise errors.not_required("quantity")
    if not order.close_all:
        order.quantity = params.decimal("quantity")
        if not order.quantity:
            raise ApiError(-4003, "Quantity less than or equal to zero.")
    if priced:
        _read_limit(venue, params, order, "GTC" if id_name == "clientAlgoId" else None)
    elif "price" in params:
        raise errors.not_required("price")
    return order


def _read_limit(venue: BinanceVenue, params: Params, order: Order, default_time_in_force: str | None) -> None:
    order.price = params.decimal("price")
    order.time_in_force = params.choice("timeInForce", _TIME_IN_FORCE, default_time_in_force)
    if params.values.get("timeInForce") == "GTD":
        order.good_till = params.integer("goodTillDate")
        if order.good_till < venue.clock.now() + 600_000:
            raise ApiError(-5040, "The goodTillDate timestamp must be greater than the current time plus 600 seconds.")


def _find(venue: BinanceVenue, params: Params, read: Read | None, *, algo: bool) -> Order | None:
    """The order that a request names, as a read of that kind sees it. Algo and regular ids do not find each other."""
    history = venue.history
    symbol = params.symbol if algo else venue.market_of(params).symbol
    if algo and "algoId" in params:
        named = history.with_id(params.integer("algoId") - shapes.ALGO_IDS)
    elif not algo and "orderId" in params:
        named = history.with_number(symbol or "", params.integer("orderId") - shapes.ORDER_IDS)
    else:
        named = history.with_client_id(params.text("clientAlgoId" if algo else "origClientOrderId"))
    found = [
        order
        for order in history.read(named, venue.faults.lag_of(read) if read else 0)
        if symbol in (None, order.symbol) and (order.trigger is not None if algo else order.number)
    ]
    oldest = read == "orders" and venue.quirks.reused_id_finds == "oldest"
    return found[0 if oldest else -1] if found else None


def _cancel(venue: BinanceVenue, params: Params, *, algo: bool) -> Order:
    seen = _find(venue, params, "cancels" if algo else None, algo=algo)
    order = seen and venue.history.orders[seen.id]
    if order is None or (algo and not order.waiting):
        raise Refused("unknown_order")
    venue.engine.cancel(order)
    return order


@route("POST /fapi/v1/order", "order.place", operation=_placement, weight=0, orders=(1, 1))
def place(venue: BinanceVenue, params: Params) -> Json:
    kind = params.text("type")
    if kind in (*_CONDITIONAL, "TRAILING_STOP_MARKET"):
        raise Refused("wrong_endpoint")
    if kind not in ("LIMIT", "MARKET"):
        raise ApiError(-1116, "Invalid orderType.")
    if kind == "MARKET" and "timeInForce" in params:
        raise errors.not_required("timeInForce")
    final = params.choice("newOrderRespType", {"ACK": False, "RESULT": True}, "ACK")
    order = _read_order(venue, params, "newClientOrderId", priced=kind == "LIMIT")
    venue.faults.raise_late_rejection(f"place_{order.role}", order.symbol)
    venue.engine.place(order)
    if not final and (order.filled or order.status != "open"):
        order = structs.replace(order, status="open", ended_by=None, filled=ZERO, updated=order.created)
    return shapes.order_reply(venue.engine.markets[order.symbol], order, venue.quirks)


@route("POST /fapi/v1/algoOrder", "algoOrder.place", operation=_placement, weight=0, orders=(1, 1))
def place_algo(venue: BinanceVenue, params: Params) -> Json:
    params.choice("algoType", {"CONDITIONAL": None})
    kind = params.text("type")
    if kind not in _CONDITIONAL:
        raise ApiError(-1116, "Invalid orderType.")
    order = _read_order(venue, params, "clientAlgoId", priced=not kind.endswith("MARKET"))
    order.trigger = params.decimal("triggerPrice")
    order.rising = kind.startswith("STOP") == (order.side == "buy")
    order.by_mark = params.choice("workingType", {"CONTRACT_PRICE": False, "MARK_PRICE": True}, "CONTRACT_PRICE")
    order.price_protect = params.flag("priceProtect")
    venue.faults.raise_late_rejection(f"place_{order.role}", order.symbol)
    venue.engine.place(order)
    return shapes.algo_reply(venue.engine.markets[order.symbol], order, venue.quirks)


@route("PUT /fapi/v1/order", "order.modify", operation="amend", weight=0, orders=(1, 1))
def modify(venue: BinanceVenue, params: Params) -> Json:
    side, quantity, price = params.choice("side", _SIDES), params.decimal("quantity"), params.decimal("price")
    order = _find(venue, params, None, algo=False)
    if order is None or order.status != "open":
        raise errors.no_such_order()
    if side != order.side:
        raise ApiError(-1117, "Invalid side.")
    if params.flag("reduceOnly") and not order.reducing:
        raise ApiError(-5047, "The order is not reduce-only.")
    if (quantity, price) == (order.quantity, order.price):
        raise Refused("unchanged")
    if not params.flag("reduceOnly") and quantity * price < venue.market_of(params).instrument.min_notional:
        raise Refused("min_notional")
    modify_id = params.optional_integer("modifyId")
    wanted = venue.engine.amended(order, quantity, price, None)
    wanted.amend_id = "" if modify_id is None else str(modify_id)
    venue.engine.amend(order, wanted)
    reply = shapes.order_reply(venue.market_of(params), order, venue.quirks) | {"pair": order.symbol}
    return reply if modify_id is None else reply | {"modifyId": modify_id}


@route("DELETE /fapi/v1/order", "order.cancel", operation="cancel")
def cancel(venue: BinanceVenue, params: Params) -> Json:
    return shapes.order_reply(venue.market_of(params), _cancel(venue, params, algo=False), venue.quirks)


@route("DELETE /fapi/v1/algoOrder", "algoOrder.cancel", operation="cancel")
def cancel_algo(venue: BinanceVenue, params: Params) -> Json:
    order = _cancel(venue, params, algo=True)
    ids = {"algoId": shapes.ALGO_IDS + order.id, "clientAlgoId": shapes.client_id(order)}
    return ids | {"code": "200", "msg": "success"}


@route("POST /fapi/v1/batchOrders", operation=_batch_placements, weight=5, orders=(5, 1), batch=True)
def place_batch(venue: BinanceVenue, params: Params) -> list[object]:
    return _each(venue, _batch(params), None, place)


@route("PUT /fapi/v1/batchOrders", operation="amend", weight=5, orders=(5, 1), batch=True)
def modify_batch(venue: BinanceVenue, params: Params) -> list[object]:
    return _each(venue, _batch(params), "amend", modify)


@route("DELETE /fapi/v1/batchOrders", operation="cancel", batch=True)
def cancel_batch(venue: BinanceVenue, params: Params) -> list[object]:
    symbol = venue.market_of(params).symbol
    for key in ("orderId", "origClientOrderId"):
        for name in (f"{key}List", f"{key}List".lower()):
            if name in params:
                items = [Params({"symbol": symbol, key: i}, errors.malformed) for i in _json_list(params, name, 10)]
                return _each(venue, items, "cancel", cancel)
    raise errors.malformed("orderIdList")


def _cancel_all(venue: BinanceVenue, market: Market, by: EndedBy, chosen: Callable[[Order], bool]) -> Json:
    for order in [order for order in market.orders.values() if chosen(order)]:
        venue.engine.cancel(order, by)
    return {"code": 200, "msg": "The operation of cancel all open order is done."}


@route("DELETE /fapi/v1/allOpenOrders", operation="cancel")
def cancel_all(venue: BinanceVenue, params: Params) -> Json:
    return _cancel_all(venue, venue.market_of(params), "client", lambda order: not order.waiting)


@route("DELETE /fapi/v1/algoOpenOrders", operation="cancel")
def cancel_all_algo(venue: BinanceVenue, params: Params) -> Json:
    return _cancel_all(venue, venue.market_of(params), "client", lambda order: order.waiting)


@route("POST /fapi/v1/countdownCancelAll", operation="configure", weight=10)
def countdown(venue: BinanceVenue, params: Params) -> Json:
    market, wait = venue.market_of(params), params.integer("countdownTime")
    if timer := venue.countdowns.pop(market.symbol, None):
        timer.cancel()
    if wait:
        stops_too = venue.quirks.countdown_cancels_stops
        action = partial(_cancel_all, venue, market, "countdown", lambda order: stops_too or not order.waiting)
        venue.countdowns[market.symbol] = venue.clock.later(wait / 1000, action)
    return {"symbol": market.symbol, "countdownTime": str(wait)}


def _rows(venue: BinanceVenue, orders: list[Order], *, algo: bool) -> list[Json]:
    write = shapes.algo_row if algo else shapes.order_row
    return [write(venue.engine.markets[order.symbol], order, venue.quirks) for order in orders]


def _query(venue: BinanceVenue, params: Params, *, algo: bool) -> Json:
    order = _find(venue, params, "orders", algo=algo)
    if order is None:
        raise errors.no_such_order()
    return _rows(venue, [order], algo=algo)[0]


def _open(venue: BinanceVenue, params: Params, *, algo: bool) -> list[Json]:
    market = venue.market_of(params) if "symbol" in params else None
    orders = venue.history.read_open(market, venue.faults.lag_of("open_orders"))
    return _rows(venue, [order for order in orders if order.waiting == algo], algo=algo)


def _history(venue: BinanceVenue, params: Params, *, algo: bool) -> list[Json]:
    symbol, limit = venue.market_of(params).symbol, limit_of(params, 500, 1000)
    mine = (order for order in venue.history.orders.values() if order.symbol == symbol)
    seen = venue.history.read(mine, venue.faults.lag_of("orders"))
    if algo:
        by_id = {shapes.ALGO_IDS + order.id: order for order in seen if order.trigger is not None}
    else:
        by_id = {shapes.ORDER_IDS + order.number: order for order in seen if order.number}
    first_id = params.optional_integer("algoId" if algo else "orderId")
    start, end = venue.week_of(params)
    orders = [
        order
        for key, order in sorted(by_id.items())
        if (start <= order.created <= end if first_id is None else key >= first_id)
    ]
    from_start = first_id is not None or "startTime" in params
    return _rows(venue, first_or_last(orders, limit, from_start=from_start), algo=algo)


route("GET /fapi/v1/order", "order.status", operation="read_order")(partial(_query, algo=False))
route("GET /fapi/v1/algoOrder", operation="read_order")(partial(_query, algo=True))
route("GET /fapi/v1/openOrders", operation="read_open_orders", weight=by_symbol(1, 40))(partial(_open, algo=False))
route("GET /fapi/v1/openAlgoOrders", operation="read_open_orders", weight=by_symbol(1, 40))(partial(_open, algo=True))
route("GET /fapi/v1/allOrders", operation="read_order", weight=5)(partial(_history, algo=False))
route("GET /fapi/v1/allAlgoOrders", operation="read_order", weight=5)(partial(_history, algo=True))


@route("GET /fapi/v1/forceOrders", operation="read_order", weight=by_symbol(20, 50))
def forced_orders(venue: BinanceVenue, params: Params) -> list[Json]:
    origins = params.choice("autoCloseType", {"LIQUIDATION": ["liquidation"], "ADL": ["adl"], "": []}, "")
    start, end = venue.week_of(params)
    orders = [
        order
        for order in venue.history.read(venue.history.orders.values(), venue.faults.lag_of("orders"))
        if order.origin in (origins or ["liquidation", "adl"])
        and params.symbol in (None, order.symbol)
        and start <= order.created <= end
    ]
    return _rows(venue, orders[-limit_of(params, 50, 100) :], algo=False)
