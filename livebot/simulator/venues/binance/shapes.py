"""Orders and fills as Binance writes them.

The engine keeps one order through its trigger. Binance shows two: an algo order, and the real order that it places.
"""

from livebot.simulator.engine.market import Market
from livebot.simulator.engine.records import ZERO, Fill, Order
from livebot.simulator.quirks import Quirks
from livebot.simulator.wire.messages import Json, plain

ORDER_IDS = 8_389_766_100_000_000_100  # beyond what a float can hold exactly
ALGO_IDS = 2_000_000_700_000_000
TRADE_IDS = 7_100_000_000

POSITION_SIDES = {"net": "BOTH", "long": "LONG", "short": "SHORT"}
_TIME_IN_FORCE = {"gtc": "GTC", "ioc": "IOC", "fok": "FOK", "post_only": "GTX"}
_ENDINGS = {"filled": "FILLED", "cancelled": "CANCELED", "expired": "EXPIRED", "rejected": "REJECTED"}
_EXPIRY_REASONS = {"self_trade": "1", "reduce_only": "4", "liquidation": "5", "delisting": "7"}
_ID_PREFIXES = {"liquidation": "autoclose-", "delisting": "settlement_autoclose-", "manual": "web_", "client": "api_"}


def client_id(order: Order) -> str:
    if order.origin == "adl":
        return "adl_autoclose"
    return order.client_id or f"{_ID_PREFIXES[order.origin]}{order.created}{order.id}"


def status(order: Order) -> str:
    if order.status == "open":
        return "PARTIALLY_FILLED" if order.filled else "NEW"
    if order.ended_by == "self_trade":
        return "EXPIRED_IN_MATCH"
    return "EXPIRED" if order.status == "rejected" else _ENDINGS[order.status]


def algo_status(order: Order) -> str:
    if order.number:
        return "TRIGGERED" if order.status == "open" else "FINISHED"
    return "NEW" if order.status == "open" else _ENDINGS[order.status]


def _type(order: Order) -> str:
    return "MARKET" if order.price is None else "LIMIT"


def _algo_type(order: Order) -> str:
    kind = "STOP" if order.rising == (order.side == "buy") else "TAKE_PROFIT"
    return f"{kind}_MARKET" if order.price is None else kind


def _time_in_force(order: Order) -> str:
    return "GTD" if order.good_till else "GTE_GTC" if order.close_all else _TIME_IN_FORCE[order.time_in_force]


def _reduce_only(order: Order, quirks: Quirks) -> bool:
    return order.reducing and (order.leg == "net" or quirks.hedge_exits_echo_reduce_only)


def _working_type(order: Order) -> str:
    return "MARK_PRICE" if order.by_mark else "CONTRACT_PRICE"


def _order(market: Market, order: Order, quirks: Quirks) -> Json:
    prices, sizes = market.price_places, market.quantity_places
    return {
        "orderId": ORDER_IDS + order.number,
        "symbol": order.symbol,
        "status": status(order),
        "clientOrderId": client_id(order),
        "price": f"{order.price or ZERO:.{prices}f}",
        "origQty": f"{order.quantity:.{sizes}f}",
        "executedQty": f"{order.filled:.{sizes}f}",
        "timeInForce": _time_in_force(order),
        "type": _type(order),
        "reduceOnly": _reduce_only(order, quirks),
        "closePosition": order.close_all,
        "side": order.side.upper(),
        "positionSide": POSITION_SIDES[order.leg],
        "stopPrice": f"{0:.{prices}f}",
        "workingType": "CONTRACT_PRICE",
        "priceProtect": False,
        "origType": _type(order),
        "priceMatch": "NONE",
        "selfTradePreventionMode": "EXPIRE_MAKER",
        "goodTillDate": order.good_till,
        "updateTime": order.updated,
    }


def order_reply(market: Market, order: Order, quirks: Quirks) -> Json:
    """The answer to a place, modify or cancel, which tells no fill price."""
    reply = _order(market, order, quirks)
    reply["cumQty"] = reply["executedQty"]
    return reply


def order_row(market: Market, order: Order, quirks: Quirks) -> Json:
    return _order(market, order, quirks) | {
        "avgPrice": f"{order.average_price:.{market.price_places + 3}f}",
        "cumQuote": f"{order.value:.{market.price_places + market.quantity_places}f}",
        "time": order.triggered or order.created,
    }


def _algo(market: Market, order: Order, quirks: Quirks) -> Json:
    prices = market.price_places
    return {
        "algoId": ALGO_IDS + order.id,
        "clientAlgoId": client_id(order),
        "algoType": "CONDITIONAL",
        "orderType": _algo_type(order),
        "symbol": order.symbol,
        "side": order.side.upper(),
        "positionSide": POSITION_SIDES[order.leg],
        "timeInForce": _time_in_force(order),
        "quantity": f"{order.quantity:.{market.quantity_places}f}",
        "algoStatus": algo_status(order),
        "triggerPrice": f"{order.trigger:.{prices}f}",
        "price": f"{order.price or ZERO:.{prices}f}",
        "icebergQuantity": None,
        "selfTradePreventionMode": "EXPIRE_MAKER",
        "workingType": _working_type(order),
        "priceMatch": "NONE",
        "closePosition": order.close_all,
        "priceProtect": order.price_protect,
        "reduceOnly": _reduce_only(order, quirks),
        "createTime": order.created,
        "updateTime": order.updated,
        "triggerTime": order.triggered,
        "goodTillDate": order.good_till,
    }


def algo_reply(market: Market, order: Order, quirks: Quirks) -> Json:
    return _algo(market, order, quirks) | {"activatePrice": "", "callbackRate": ""}


def algo_row(market: Market, order: Order, quirks: Quirks) -> Json:
    row = _algo(market, order, quirks) | {
        "actualOrderId": str(ORDER_IDS + order.number) if order.number else "",
        "actualPrice": f"{order.average_price:.{market.price_places + 3}f}",
        "tpOrderType": "",
    }
    if order.number:
        return row | {"actualType": _type(order), "actualQty": f"{order.filled:.{market.quantity_places}f}"}
    return row | dict.fromkeys(("tpTriggerPrice", "tpPrice", "slTriggerPrice", "slPrice"), "0.00")


def trade_row(market: Market, fill: Fill) -> Json:
    order = fill.order
    return {
        "symbol": order.symbol,
        "pair": order.symbol,
        "id": TRADE_IDS + fill.number,
        "orderId": ORDER_IDS + order.number,
        "side": order.side.upper(),
        "positionSide": POSITION_SIDES[order.leg],
        "price": f"{fill.price:.{market.price_places}f}",
        "qty": f"{fill.quantity:.{market.quantity_places}f}",
        "quoteQty": f"{fill.price * fill.quantity:.{market.price_places + market.quantity_places}f}",
        "baseQty": "0",
        "marginAsset": "USDT",
        "realizedPnl": plain(fill.profit),
        "commission": f"{fill.fee:.8f}",
        "commissionAsset": "USDT",
        "time": fill.time,
        "buyer": order.side == "buy",
        "maker": fill.maker,
    }


def order_update(market: Market, order: Order, execution: str, fill: Fill | None, quirks: Quirks) -> Json:
    bids, asks = market.resting_value(order.leg)
    sizes = market.quantity_places
    update = {
        "s": order.symbol,
        "c": client_id(order),
        "S": order.side.upper(),
        "o": _type(order),
        "f": _time_in_force(order),
        "q": f"{order.quantity:.{sizes}f}",
        "p": plain(order.price or ZERO),
        "ap": plain(order.average_price),
        "sp": "0",
        "x": execution,
        "X": status(order),
        "i": ORDER_IDS + order.number,
        "l": f"{fill.quantity:.{sizes}f}" if fill else "0",
        "z": f"{order.filled:.{sizes}f}" if order.filled else "0",
        "L": plain(fill.price) if fill else "0",
        "n": plain(fill.fee) if fill else "0",
        "N": "USDT",
        "T": order.updated,
        "t": TRADE_IDS + fill.number if fill else 0,
        "b": plain(bids),
        "a": plain(asks),
        "m": fill.maker if fill else False,
        "R": _reduce_only(order, quirks),
        "wt": "CONTRACT_PRICE",
        "ot": _type(order),
        "ps": POSITION_SIDES[order.leg],
        "cp": order.close_all,
        "rp": plain(fill.profit) if fill else "0",
        "pP": False,
        "si": 0,
        "ss": 0,
        "V": "EXPIRE_MAKER",
        "pm": "NONE",
        "gtd": order.good_till,
        "er": _EXPIRY_REASONS.get(order.ended_by or "", "0"),
    }
    if order.ended_by == "no_liquidity":
        update["er"] = "9" if order.price is None else "2"
    if order.trigger is not None:
        update |= {"si": ALGO_IDS + order.id, "ss": -1, "st": "ALGO_CONDITION"}
    if execution == "AMENDMENT" and order.amend_id:
        update["M"] = order.amend_id
    return update


def algo_update(order: Order, state: str, quirks: Quirks) -> Json:
    update = {
        "caid": client_id(order),
        "aid": ALGO_IDS + order.id,
        "at": "CONDITIONAL",
        "o": _algo_type(order),
        "s": order.symbol,
        "S": order.side.upper(),
        "ps": POSITION_SIDES[order.leg],
        "f": _time_in_force(order),
        "q": plain(order.quantity),
        "X": state,
        "ai": str(ORDER_IDS + order.number) if order.number else "",
        "tp": plain(order.trigger or ZERO),
        "p": plain(order.price or ZERO),
        "V": "EXPIRE_MAKER",
        "wt": _working_type(order),
        "pm": "NONE",
        "cp": order.close_all,
        "pP": order.price_protect,
        "R": _reduce_only(order, quirks),
        "tt": order.triggered,
        "gtd": order.good_till,
        "ia": False,
    }
    if state == "TRIGGERED":
        update |= {"ap": "0", "aq": "0", "act": _type(order)}
    elif state == "FINISHED":
        update |= {"ap": plain(order.average_price), "aq": plain(order.filled), "act": _type(order)}
    elif state == "REJECTED":
        update["rm"] = "Reduce Only reject" if order.ended_by == "nothing_to_reduce" else f"Rejected: {order.ended_by}"
    return update
