"""Endpoints that place, amend and cancel orders. A reply only acknowledges, and the act may come later."""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import partial

from livebot.simulator.dialect.errors import ApiFailure
from livebot.simulator.dialect.params import Operations, Params
from livebot.simulator.engine.records import Order
from livebot.simulator.engine.refusals import Refused
from livebot.simulator.venues.okx import errors
from livebot.simulator.venues.okx.filing import algo_id, order_id
from livebot.simulator.venues.okx.order_reads import named_orders
from livebot.simulator.venues.okx.order_requests import BY_MARK, coded, read_algo, read_plain, size
from livebot.simulator.venues.okx.routes import ITEMS, OkxParams, Verdicts, route
from livebot.simulator.venues.okx.venue import OkxVenue
from livebot.simulator.wire.messages import Json

_ACCOUNT_ORDERS = 1_000  # places and amends in two seconds
_MAX_OPEN_ORDERS = 4_000


def _placement(params: Params) -> str:
    """Name the operation by what the request looks like, valid or not."""
    get = params.values.get
    closing = (get("side"), get("posSide")) in (("sell", "long"), ("buy", "short"))
    if not (closing or str(get("reduceOnly")).lower() == "true" or "closeFraction" in params):
        return "place_entry"
    if "slTriggerPx" in params or "triggerPx" in params:
        return "place_stop"
    if "tpTriggerPx" in params:
        return "place_take_profit"
    return "place_close" if get("ordType") == "market" else "place_limit_exit"


def _ids(order: Order) -> Json:
    if order.trigger is not None and not order.number:
        return {"algoId": str(algo_id(order)), "algoClOrdId": order.client_id}
    return {"ordId": str(order_id(order)), "clOrdId": order.client_id}


def _place(venue: OkxVenue, params: Params, *, algo: bool) -> Json:
    order, terms = (read_algo if algo else read_plain)(venue, params)
    engine = venue.engine
    try:
        engine.checks.new(engine.markets[order.symbol], copy(order), venue.clock.now())  # a check may trim it
    except Refused as refusal:
        raise coded(venue, order, refusal) from None
    if not algo and len(venue.history.open) - venue.history.waiting_count >= _MAX_OPEN_ORDERS:
        raise Refused("too_many_orders")
    engine.identify(order)
    venue.file.terms[order.id] = terms
    ids = _ids(order) | {"tag": terms.tag}

    def act() -> None:
        try:
            venue.faults.raise_late_rejection(f"place_{order.role}", order.symbol)
            engine.place(order)
        except Refused as refusal:
            venue.account_stream.push_live(order)
            engine.reject(order, refusal.cause)

    venue.after_acknowledging(act)
    return ids


def _open_order(venue: OkxVenue, params: Params, *, algo: bool, gone: ApiFailure) -> Order:
    symbol = venue.market_of(params).symbol
    for seen in venue.history.read(named_orders(venue, params, algo=algo), venue.faults.lag_of("cancels")):
        order = venue.history.orders[seen.id]
        if order.symbol == symbol and order.status == "open" and order.waiting == algo:
            return order
        if order.symbol == symbol and algo and order.triggered:
            raise errors.refusal(51416, "The order has been triggered and can't be changed or canceled.")
    raise gone


def _amend(venue: OkxVenue, params: Params, *, algo: bool) -> Json:
    gone = errors.refusal(51527 if algo else 51503, "Modification failed as the order has ended or does not exist.")
    order, engine = _open_order(venue, params, algo=algo, gone=gone), venue.engine
    leg = "" if venue.file.terms_of(order).order_type == "trigger" else "Sl"
    if leg and order.rising != (order.side == "buy"):
        leg = "Tp"
    if any(f"new{other}TriggerPx" in params for other in ("", "Sl", "Tp") if not algo or other != leg):
        raise errors.not_simulated("amendment that adds a trigger")
    quantity, trigger = size(params, "newSz", engine.markets[order.symbol]), None
    price = None if algo or order.price is None else params.optional_decimal("newPx")
    by_mark = params.choice(f"new{leg}TriggerPxType", BY_MARK, "mark" if order.by_mark else "last")
    if algo:
        trigger = params.optional_decimal(f"new{leg}TriggerPx")
    if quantity is None and price is None and trigger is None:
        raise Refused("unchanged")
    request_id, cancel_on_failure = params.text("reqId", ""), params.flag("cxlOnFail")
    try:
        engine.amended(order, quantity, price, trigger)
    except Refused as refusal:
        raise coded(venue, order, refusal) from None

    def act() -> None:
        try:
            venue.faults.raise_late_rejection("amend", order.symbol)
            wanted = engine.amended(order, quantity, price, trigger)
            wanted.by_mark, wanted.amend_id = by_mark, request_id
            engine.amend(order, wanted)
        except Refused:
            venue.account_stream.push_failed_amendment(order, request_id)
            if cancel_on_failure and order.status == "open":
                engine.cancel(order)

    venue.after_acknowledging(act)
    return _ids(order) | {"reqId": request_id}


def _cancel(venue: OkxVenue, params: Params, *, algo: bool) -> Json:
    order = _open_order(venue, params, algo=algo, gone=Refused("unknown_order"))

    def act() -> None:
        with suppress(Refused):
            venue.faults.raise_late_rejection("cancel", order.symbol)
            venue.engine.cancel(order)

    venue.after_acknowledging(act)
    return _ids(order)


_HANDLERS: dict[str, Callable[..., Json]] = {"place": _place, "amend": _amend, "cancel": _cancel}


def _items(params: Params) -> list[Params]:
    items = params.values.get(ITEMS)
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        return []
    return [OkxParams(item) for item in items]


def _serve(path: str, verb: str, limit: int, *, batch: int = 0, algo: bool = False) -> None:
    """`batch` is how many orders the endpoint takes as an array. `limit` is in orders, for each instrument."""
    id_name, client_id_name = ("algoId", "algoClOrdId") if algo else ("ordId", "clOrdId")
    handler = partial(_HANDLERS[verb], algo=algo)

    def operation(item: Params) -> tuple[str, str | None]:
        return _placement(item) if verb == "place" else verb, item.symbol

    def operations(params: Params) -> Operations:
        return [operation(item) for item in _items(params) or [params]]

    def charge(venue: OkxVenue, item: Params, alone: bool) -> None:
        if alone and not algo:  # a batch of one counts as a single order
            venue.charge(verb, item.symbol, 60)
        else:
            venue.charge(path, item.symbol, limit)
        if verb != "cancel" and not algo:
            venue.charge("orders", None, _ACCOUNT_ORDERS)

    def each(venue: OkxVenue, params: Params) -> Verdicts:
        items = _items(params) if batch else [params]
        if not 0 < len(items) <= (batch or 1) or (not batch and ITEMS in params):
            raise errors.refusal(50002, "JSON syntax error, or too many orders.")
        verdicts = Verdicts([], algo)
        for item in items:
            row = {"clOrdId": "", "tag": "", id_name: "", client_id_name: str(item.values.get(client_id_name) or "")}
            outcome = venue.attempt(handler, item, operation(item), partial(charge, venue, item, len(items) == 1))
            if isinstance(outcome, ApiFailure):
                verdicts.items.append((row, errors.TABLE.translate(outcome)))
            elif isinstance(outcome, dict):
                verdicts.items.append((row | outcome, None))
        return verdicts

    expires = verb != "cancel" and not algo
    route(f"POST /api/v5/trade/{path}", operation=operations, batch=True, limit=limit, expires=expires)(each)


_serve("order", "place", 60)
_serve("amend-order", "amend", 60)
_serve("cancel-order", "cancel", 60)
_serve("batch-orders", "place", 300, batch=20)
_serve("amend-batch-orders", "amend", 300, batch=20)
_serve("cancel-batch-orders", "cancel", 300, batch=20)
_serve("order-algo", "place", 20, algo=True)
_serve("amend-algos", "amend", 20, algo=True)
_serve("cancel-algos", "cancel", 20, batch=10, algo=True)


@route("POST /api/v5/trade/cancel-all-after", operation="configure", limit=2)
def cancel_all_after(venue: OkxVenue, params: Params) -> list[Json]:
    seconds, tag, now = params.integer("timeOut"), params.text("tag", ""), venue.clock.wall()
    if seconds and not 10 <= seconds <= 120:
        raise errors.malformed("timeOut")

    def fire() -> None:
        for order in list(venue.history.open.values()):
            spared = order.waiting and not venue.quirks.countdown_cancels_stops
            if not spared and tag in ("", venue.file.terms_of(order).tag):
                venue.engine.cancel(order, "countdown")

    if tag in venue.countdowns:
        venue.countdowns.pop(tag)()
    if seconds:
        venue.countdowns[tag] = venue.clock.later(seconds, fire).cancel
    return [{"triggerTime": str(now + 1000 * seconds if seconds else 0), "tag": tag, "ts": str(now)}]
