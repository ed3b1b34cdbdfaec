"""The actions that livebot sends. The venue has no market order, so each is a limit within a bound."""

from decimal import Decimal

from ports.exchange.adapter.parsing import plain
from ports.exchange.connection.ccxt_bridge import Ccxt, ccxt_market, parse
from ports.exchange.connection.messages import Json
from ports.exchange.venues.hyperliquid.market_list import LEAST_VALUE, price_rules
from ports.execution import OrderRequest

MARKET_SLIPPAGE = Decimal("0.05")  # from the middle of the book, as the venue's SDK allows
TRIGGER_SLIPPAGE = Decimal("0.1")  # from the trigger, which is the most that the venue allows


def place(ccxt: Ccxt, order: OrderRequest, market_price: Decimal | None) -> Json:
    """ccxt's own bound is not used: it is off the tick, and for a stop it is measured from the wrong price."""
    market = ccxt_market(ccxt, order.symbol)
    params: dict[str, Json] = {"clientOrderId": f"0x{order.client_id}", "reduceOnly": order.reduces, "slippage": "0"}
    if order.kind == "limit":
        kind, limit = "limit", order.price
        params |= {"timeInForce": "ioc"} if order.immediate else {"postOnly": order.post_only}
    else:
        kind, limit = "market", _bound(market, order, order.price if order.conditional else market_price)
    if order.conditional and order.price:
        params["stopLossPrice" if order.kind == "stop" else "takeProfitPrice"] = plain(order.price)
    assert limit is not None
    terms = parse(
        ccxt.create_order_request, market["symbol"], kind, order.side, plain(order.quantity), plain(limit), params
    )
    return {"type": "order", "orders": [terms], "grouping": "na"}


def _bound(market: Json, order: OrderRequest, price: Decimal | None) -> Decimal:
    """A sell's minimum value is measured at its bound, so a small stop gets a nearer bound."""
    if not price:
        raise ValueError("it has no price")
    rules = price_rules(market["symbol"], market["info"])
    slippage = TRIGGER_SLIPPAGE if order.conditional else MARKET_SLIPPAGE
    if order.side == "buy":
        bound = price * (1 + slippage)
        return max(bound - bound % rules.tick_at(bound), rules.round_price(float(price)))
    bound = price * (1 - slippage)
    if bound * order.quantity < LEAST_VALUE <= price * (1 - MARKET_SLIPPAGE) * order.quantity:
        bound = LEAST_VALUE / order.quantity
    return min(bound - bound % rules.tick_at(bound) + rules.tick_at(bound), rules.round_price(float(price)))


def cancel(ccxt: Ccxt, order: OrderRequest) -> Json:
    return {
        "type": "cancelByCloid",
        "cancels": [{"asset": _asset(ccxt, order.symbol), "cloid": f"0x{order.client_id}"}],
    }


def update_leverage(ccxt: Ccxt, coin: str, leverage: int, *, cross: bool) -> Json:
    return {"type": "updateLeverage", "asset": _asset(ccxt, coin), "isCross": cross, "leverage": leverage}


def _asset(ccxt: Ccxt, coin: str) -> int:
    return int(ccxt_market(ccxt, coin)["baseId"])
