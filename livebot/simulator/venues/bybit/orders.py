"""Endpoints that place, change, cancel and list orders. An acknowledgement may come before the act."""

import re
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from decimal import Decimal
from functools import partial

from livebot.simulator.dialect.errors import ApiFailure
from livebot.simulator.dialect.params import Operations, Params
from livebot.simulator.engine.records import Leg, Order, Side, TimeInForce
from livebot.simulator.engine.refusals import Refused
from livebot.simulator.venues.bybit import errors, shapes
from livebot.simulator.venues.bybit.routes import Batch, limit_of, page, route, scoped_markets
from livebot.simulator.venues.bybit.venue import BybitVenue
from livebot.simulator.wire.messages import Json

_LINK_ID = re.compile(r"[A-Za-z0-9_-]{0,36}")
_SIDES: dict[str, Side] = {"Buy": "buy", "Sell": "sell"}
_LEGS: dict[str, Leg] = {"0": "net", "1": "long", "2": "short"}
_TIME_IN_FORCE: dict[str, TimeInForce] = {"GTC": "gtc", "IOC": "ioc", "FOK": "fok", "PostOnly": "post_only"}
_BY_MARK = {"LastPrice": False, "MarkPrice": True, "IndexPrice": True}
_UNCHANGED = "The order remains unchanged as the parameters entered match the existing ones."
_FILTERS = {"": None, "Order": False, "StopOrder": True}


def _placement(params: Params) -> Operations:
    """Name the operation by what the request looks like, valid or not."""
    get = params.values.get
    side = get("side")
    closing = (side, str(get("positionIdx"))) in (("Sell", "1"), ("Buy", "2"))
    if not (closing or get("reduceOnly") is True or get("closeOnTrigger") is True):
        role = "entry"
    elif "triggerPrice" in params:
        role = "stop" if (str(get("triggerDirection")) == "1") == (side == "Buy") else "take_profit"
    else:
        role = "close" if get("orderType") == "Market" else "limit_exit"
    return [(f"place_{role}", params.symbol)]


def _amount(params: Params, name: str) -> Decimal | None:
    """Prices and sizes have to be strings."""
    if name in params and not isinstance(params.values[name], str):
        raise errors.malformed(name)
    return params.optional_decimal(name)


def _read_order(venue: BybitVenue, params: Params) -> Order:
    quantity, price = _amount(params, "qty"), _amount(params, "price")
    priced = params.choice("orderType", {"Limit": True, "Market": False})
    if quantity is None or (priced and price is None):
        raise errors.malformed("qty" if quantity is None else "price")
    order = Order(
        symbol=venue.market_of(params).symbol,
        side=params.choice("side", _SIDES),
        quantity=quantity,
        price=price if priced else None,
        leg=params.choice("positionIdx", _LEGS, "0"),
        client_id=params.text("orderLinkId", ""),
        reduce_only=params.flag("reduceOnly") or params.flag("closeOnTrigger"),
        close_on_trigger=params.flag("closeOnTrigger"),
        time_in_force=params.choice("timeInForce", _TIME_IN_FORCE, "GTC") if priced else "ioc",
        trigger=_amount(params, "triggerPrice"),
    )
    if not _LINK_ID.fullmatch(order.client_id):
        raise errors.malformed("orderLinkId")
    if "takeProfit" in params or "stopLoss" in params:
        raise errors.refusal(10001, "The simulator has no take-profit or stop-loss attached to an order")
    if order.trigger is not None:
        order.rising = params.choice("triggerDirection", {"1": True, "2": False})
        order.by_mark = params.choice("triggerBy", _BY_MARK, "LastPrice")
    return order


def _named(venue: BybitVenue, params: Params) -> list[Order]:
    if "orderId" in params:
        return venue.history.with_id(shapes.engine_id(params.text("orderId")))
    return venue.history.with_client_id(params.text("orderLinkId"))


def _open_order(venue: BybitVenue, params: Params) -> Order:
    symbol = venue.market_of(params).symbol
    for seen in venue.history.read(_named(venue, params), venue.faults.lag_of("cancels")):
        if seen.symbol == symbol and seen.id in venue.history.open:
            return venue.history.open[seen.id]
    raise Refused("unknown_order")


def _create(venue: BybitVenue, params: Params) -> Json:
    engine, order = venue.engine, _read_order(venue, params)
    market = engine.markets[order.symbol]
    if order.leg not in market.legs and venue.quirks.reported_wording:
        words = f"position idx({shapes.POSITION_INDEX[order.leg]}) not match position mode({3 if market.hedge else 0})"
        raise Refused("position_mode", words=words)
    engine.checks.new(market, copy(order), venue.clock.now())  # a check may trim it
    engine.identify(order)

    def act() -> None:
        try:
            venue.faults.raise_late_rejection(f"place_{order.role}", order.symbol)
            engine.place(order)
        except Refused as refusal:
            engine.reject(order, refusal.cause)

    venue.after_acknowledging(act)
    return shapes.ids(order)


def _amend(venue: BybitVenue, params: Params) -> Json:
    order = _open_order(venue, params)
    quantity, price, trigger = (_amount(params, name) for name in ("qty", "price", "triggerPrice"))
    if (price is not None and order.price is None) or (trigger is not None and not order.waiting):
        raise errors.malformed("price" if trigger is None else "triggerPrice")
    if quantity is not None and quantity <= order.filled:
        raise errors.malformed("qty")
    by_mark = params.choice("triggerBy", _BY_MARK, "MarkPrice" if order.by_mark else "LastPrice")
    asked = (quantity or order.quantity, price or order.price, trigger or order.trigger, by_mark)
    if asked == (order.quantity, order.price, order.trigger, order.by_mark):
        raise Refused("unchanged", words=_UNCHANGED if venue.quirks.reported_wording else "")
    venue.engine.amended(order, quantity, price, trigger)

    def act() -> None:
        with suppress(Refused):  # too late to tell: the order simply stays as it was
            venue.faults.raise_late_rejection("amend", order.symbol)
            wanted = venue.engine.amended(order, quantity, price, trigger)
            wanted.by_mark = by_mark
            venue.engine.amend(order, wanted)

    venue.after_acknowledging(act)
    return shapes.ids(order)


def _cancel(venue: BybitVenue, params: Params) -> Json:
    return _withdraw(venue, _open_order(venue, params))


def _withdraw(venue: BybitVenue, order: Order) -> Json:
    def act() -> None:
        if order.status == "filled":
            venue.account_stream.push_order(order)  # a cancel that comes after the fill repeats its event
        with suppress(Refused):
            venue.faults.raise_late_rejection("cancel", order.symbol)
            venue.engine.cancel(order)

    venue.after_acknowledging(act)
    return shapes.ids(order)


def _items(params: Params) -> list[Params]:
    items = params.values.get("request")
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        return []
    return [Params(item, errors.malformed) for item in items]


def _serve(verb: str, handler: Callable[[BybitVenue, Params], Json], operation: Callable[[Params], Operations]) -> None:
    """Serve a verb for one order and for a batch, each with a rate limit of its own."""
    name = f"POST /v5/order/{verb}-batch"

    def operations(params: Params) -> Operations:
        return [operation(item)[0] for item in _items(params) or [params]]

    def each(venue: BybitVenue, params: Params) -> Batch:
        items, batch = _items(params), Batch([], [])
        if not 0 < len(items) <= venue.quirks.batch_size:
            raise errors.malformed("request")
        charge = partial(venue.throttle.charge_endpoint, name, 10, venue.clock.wall())
        for item in items:
            result = {"category": "linear", "symbol": item.symbol or "", "orderId": ""}
            result["orderLinkId"] = str(item.values.get("orderLinkId", ""))
            outcome = venue.attempt(handler, item, operation(item)[0], charge)
            if isinstance(outcome, ApiFailure):
                failure = errors.TABLE.translate(outcome)
                batch.codes.append({"code": failure.code, "msg": failure.message})
            elif isinstance(outcome, dict):
                result |= outcome
                batch.codes.append({"code": 0, "msg": "OK"})
            if verb == "create":
                result["createAt"] = str(venue.clock.now()) if result["orderId"] else ""
            batch.results.append(result)
        return batch

    route(f"POST /v5/order/{verb}", operation=operation, per_second=10)(handler)
    route(name, operation=operations, per_second=10, batch=True)(each)


_serve("create", _create, _placement)
_serve("amend", _amend, lambda params: [("amend", params.symbol)])
_serve("cancel", _cancel, lambda params: [("cancel", params.symbol)])


def _filtered(params: Params, orders: list[Order]) -> list[Order]:
    conditional = params.choice("orderFilter", _FILTERS, "")
    return [
        order
        for order in orders
        if conditional in (None, order.trigger is not None)
        and params.symbol in (None, order.symbol)
        and order.origin != "delisting"
    ]


@route("POST /v5/order/cancel-all", operation="cancel", per_second=10)
def cancel_all(venue: BybitVenue, params: Params) -> Json:
    orders = [order for market in scoped_markets(venue, params) for order in market.orders.values()]
    return {"list": [_withdraw(venue, order) for order in _filtered(params, orders)], "success": "1"}


def _page(venue: BybitVenue, params: Params, orders: list[Order]) -> Json:
    def write(order: Order) -> Json:
        return shapes.order_row(venue.engine.markets[order.symbol], order, venue.quirks)

    chosen = _filtered(params, orders)
    return page(params, chosen, lambda order: order.id, write, limit_of(params, 20, 50), cursor_on_last_page=True)


def _names_one(params: Params) -> bool:
    return "orderId" in params or "orderLinkId" in params


def _reading(params: Params) -> Operations:
    return [("read_order" if _names_one(params) else "read_open_orders", params.symbol)]


@route("GET /v5/order/realtime", operation=_reading)
def realtime(venue: BybitVenue, params: Params) -> Json:
    history, reply = venue.history, partial(_page, venue, params)
    if _names_one(params):
        known = [order for order in _named(venue, params) if order.status == "open" or order.id in history.just_ended]
        return reply(history.read(known, venue.faults.lag_of("orders")))
    markets, lag = scoped_markets(venue, params), venue.faults.lag_of("open_orders")
    if not markets:
        return reply([])
    if params.integer("openOnly", 0):
        ended = [order for order_id in history.just_ended for order in history.with_id(order_id)]
        return reply([order for order in history.read(ended, lag) if order.status != "open"])
    return reply(history.read_open(markets[0] if "symbol" in params else None, lag))


@route("GET /v5/order/history", operation="read_order")
def history(venue: BybitVenue, params: Params) -> Json:
    start, end = venue.week_of(params)
    candidates = _named(venue, params) if _names_one(params) else venue.history.orders.values()
    wanted = params.text("orderStatus", "")
    orders = [
        order
        for order in venue.history.read(candidates, venue.faults.lag_of("orders"))
        if order.status != "open"
        and start <= order.created <= end
        and wanted in ("", shapes.status(order, venue.quirks))
    ]
    return _page(venue, params, orders)
