"""Reads a request for a plain or an algo order, and gives the engine's refusals the codes that OKX has for them."""

import re
from decimal import Decimal

from livebot.simulator.dialect.errors import ApiFailure
from livebot.simulator.dialect.params import Params
from livebot.simulator.engine.market import Market
from livebot.simulator.engine.records import ZERO, Leg, Order, Side, TimeInForce
from livebot.simulator.engine.refusals import Refused
from livebot.simulator.venues.okx import errors
from livebot.simulator.venues.okx.contracts import contract_value
from livebot.simulator.venues.okx.filing import OrderTerms, margin_mode
from livebot.simulator.venues.okx.venue import FUTURES_MODE, SPOT_MODE, OkxVenue

ISOLATED = {"cross": False, "isolated": True}
BY_MARK = {"last": False, "mark": True, "index": True}
_CLIENT_ID = re.compile(r"[A-Za-z0-9]{0,32}")
_SIDES: dict[str, Side] = {"buy": "buy", "sell": "sell"}
_LEGS: dict[str, Leg] = {"net": "net", "long": "long", "short": "short"}
_TYPES: dict[str, TimeInForce] = {"limit": "gtc", "post_only": "post_only", "ioc": "ioc", "fok": "fok", "market": "ioc"}


def size(params: Params, name: str, market: Market) -> Decimal | None:
    return params.decimal(name) * contract_value(market) if name in params else None


def order_price(params: Params, name: str) -> Decimal | None:
    """That of an algo order's child, where -1 asks for a market order."""
    return None if params.text(name) == "-1" else params.decimal(name)


def read_plain(venue: OkxVenue, params: Params) -> tuple[Order, OrderTerms]:
    order, terms = _read(venue, params, "clOrdId")
    market = venue.engine.markets[order.symbol]
    order.time_in_force = params.choice("ordType", _TYPES)
    params.choice("stpMode", {"cancel_maker": None}, "cancel_maker")
    if any(name in params for name in ("slTriggerPx", "tpTriggerPx")):
        raise errors.not_simulated("take-profit or stop-loss attached to an order")
    if terms.order_type != "market":
        order.price = params.decimal("px")
    elif venue.quirks.market_remainder == "rests" and market.depth and market.depth < order.quantity:
        reach = market.mark * market.instrument.band // market.instrument.tick * market.instrument.tick
        order.price, order.time_in_force = market.mark + (reach if order.side == "buy" else -reach), "gtc"
    return order, terms


def read_algo(venue: OkxVenue, params: Params) -> tuple[Order, OrderTerms]:
    order, terms = _read(venue, params, "algoClOrdId")
    if params.choice("ordType", {"conditional": False, "trigger": True, "oco": None}) is None:
        raise errors.not_simulated("one-cancels-the-other orders")
    if terms.order_type == "trigger":  # it has no direction of its own, and so is never crossed
        order.trigger, order.price = params.decimal("triggerPx"), order_price(params, "orderPx")
        order.rising = order.trigger > venue.engine.markets[order.symbol].price
        order.by_mark = params.choice("triggerPxType", BY_MARK, "last")
    else:
        leg = "sl" if "slTriggerPx" in params else "tp"  # given both, it ignores the take-profit
        order.trigger, order.price = params.decimal(f"{leg}TriggerPx"), order_price(params, f"{leg}OrdPx")
        order.rising = (leg == "sl") == (order.side == "buy")
        order.by_mark = params.choice(f"{leg}TriggerPxType", BY_MARK, "last")
    order.ends_with_position = params.flag("cxlOnClosePos")
    if order.ends_with_position and not params.flag("reduceOnly"):
        raise errors.malformed("cxlOnClosePos")
    for other in venue.history.with_client_id(order.client_id):
        if other.trigger and venue.clock.now() - other.updated < venue.quirks.finished_id_blocked_seconds * 1000:
            raise coded(venue, order, Refused("duplicate_id"))
    return order, terms


def _read(venue: OkxVenue, params: Params, id_name: str) -> tuple[Order, OrderTerms]:
    market, isolated = venue.market_of(params), params.choice("tdMode", ISOLATED)
    if market.instrument.status == "delisted":
        raise Refused("unknown_symbol")
    if venue.account_mode == SPOT_MODE:
        raise errors.refusal(51010, "You can't complete this request under your current account mode.")
    if isolated and venue.account_mode != FUTURES_MODE:
        raise errors.refusal(50072, "Isolated margin is not supported in this account mode.")
    if params.values.get("attachAlgoOrds"):
        raise errors.not_simulated("take-profit or stop-loss attached to an order")
    close_all = id_name == "algoClOrdId" and params.choice("closeFraction", {"": False, "1": True}, "")
    if close_all == ("sz" in params):
        raise errors.malformed("sz")
    order = Order(
        symbol=market.symbol,
        side=params.choice("side", _SIDES),
        quantity=size(params, "sz", market) or ZERO,
        leg=params.choice("posSide", _LEGS, "net"),
        client_id=params.text(id_name, ""),
        close_all=close_all,
    )
    order.reduce_only = params.flag("reduceOnly") and order.leg == "net"
    for name in (id_name, "clOrdId"):
        if not _CLIENT_ID.fullmatch(params.text(name, "")):
            raise errors.malformed(name)
    if not venue.use_margin_mode(market, isolated=isolated):
        if order.reducing:  # the position that it would reduce is flat
            raise Refused("nothing_to_reduce")
        raise errors.not_simulated("cross and isolated positions side by side")
    return order, OrderTerms(params.text("ordType"), margin_mode(isolated), params.text("tag", ""))


def coded(venue: OkxVenue, order: Order, refusal: Refused) -> ApiFailure:
    """The engine has one cause where OKX has a code for each kind of order."""
    market, quirks, algo = venue.engine.markets[order.symbol], venue.quirks, order.trigger is not None
    match refusal.cause:
        case "crossed" | "crossed_rising":
            leg = "SL" if order.rising == (order.side == "buy") else "TP"
            codes = (51300, 51303, 51304, 51302) if order.by_mark else (51277, 51279, 51280, 51278)
            price = "mark" if order.by_mark else "last"
            words = f"{leg} trigger price cannot be {'lower' if order.rising else 'higher'} than the {price} price."
            return errors.refusal(codes[2 * (leg == "SL") + order.rising], words)
        case "nothing_to_reduce" if market.reducible(order):
            return Refused("exits_in_the_way")
        case "nothing_to_reduce" if algo:
            return Refused(refusal.cause, code=quirks.flat_stop_code)
        case "nothing_to_reduce" if market.position(order.leg).size:
            return errors.refusal(51170, "A reduce-only order can't be in the same direction as your position.")
        case "duplicate_id" if algo:
            return errors.refusal(quirks.duplicate_algo_code, "algoClOrdId already exists.")
        case "too_many_stops":
            return Refused(refusal.cause, code=quirks.stop_count_code)
        case "max_quantity":
            return Refused(refusal.cause, code=51275 if algo else 51202 if order.price is None else 51203)
    return refusal
