"""Orders, fills, positions and funding: ccxt's records as livebot's. REST and the streams share these.

A profile passes in what only the raw row says. It also names the raw fields behind the figures, because ccxt makes
up a figure that is missing or zero from others, and a guess must not reach the books.
"""

from collections.abc import Mapping
from decimal import Decimal
from math import inf
from typing import Literal

from ports.exchange.adapter.events import Trade
from ports.exchange.adapter.parsing import ImpossibleValue
from ports.exchange.connection.ccxt_bridge import Ccxt, parse, venue_id
from ports.exchange.connection.messages import Json
from ports.execution import (
    Fill,
    Forced,
    FundingPayment,
    OrderKind,
    OrderReport,
    OrderRequest,
    OrderSide,
    PositionReport,
    Side,
)
from ports.rules import exact

Fields = Mapping[str, str]  # the raw field that each of ccxt's figures must come from

_SIDES: dict[str, OrderSide] = {"buy": "buy", "sell": "sell"}
_FINAL = ("closed", "canceled", "expired", "rejected")


def order_report(
    ccxt: Ccxt,
    row: Json,
    fields: Fields,
    *,
    leg: Side | None = None,
    conditional: Literal["stop", "take_profit"] | None = None,
    firing: bool = False,
    reason: str = "",
) -> OrderReport:
    """`leg` is None on a one-way account. ccxt calls a stop closed once it fires, so `firing` outranks its status."""
    order = _parsed(ccxt.parse_order, row, fields)
    buys = _SIDES[order["side"]] == "buy"
    leg = leg or ("long" if buys != bool(order["reduceOnly"]) else "short")
    kind: OrderKind = conditional or ("limit" if order["type"] == "limit" else "market")
    price = None  # a market order's is only the edge of a band
    if conditional:
        price = _figure(order["triggerPrice"] or order["stopLossPrice"] or order["takeProfitPrice"])
    elif kind == "limit":
        price = _figure(order["price"])
    request = OrderRequest(
        client_id=order["clientOrderId"] or "",
        symbol=venue_id(ccxt, order["symbol"]),
        kind=kind,
        position_side=leg,
        reduces=(leg == "long") != buys,
        quantity=_figure(order["amount"]),
        price=price,
        post_only=bool(order["postOnly"]),
        immediate=kind == "limit" and order["timeInForce"] == "IOC",
    )
    if not (order["id"] and order["status"]):
        raise ImpossibleValue("an order without an id or a status")
    time = order["lastUpdateTimestamp"] or order["timestamp"]
    status: Literal["open", "firing", "done"] = "firing" if firing else "done" if order["status"] in _FINAL else "open"
    return OrderReport(request, status, _figure(order["filled"]), order["id"], time, reason)


def trade(
    ccxt: Ccxt,
    row: Json,
    fields: Fields,
    *,
    client_id: str | None,
    leg: Side | None = None,
    forced: Forced | None = None,
) -> Trade:
    parsed = _parsed(ccxt.parse_trade, row, fields)
    fill = Fill(
        symbol=venue_id(ccxt, parsed["symbol"]),
        trade_id=parsed["id"],
        order_id=parsed["order"] or "",
        client_id=client_id,
        side=_SIDES[parsed["side"]],
        leg=leg,
        quantity=exact(parsed["amount"]),
        price=exact(parsed["price"]),
        fee=_figure(parsed["fee"]["cost"]),
        time=parsed["timestamp"],
        forced=forced,
    )
    return Trade(fill, parsed["fee"]["currency"])


def position(ccxt: Ccxt, row: Json, fields: Fields, parser: Json = None) -> PositionReport:
    """A size that cannot be read fails. It is never taken as flat."""
    parsed = _parsed(parser or ccxt.parse_position, row, fields)
    size = exact(parsed["contracts"])
    quantity = {"long": size, "short": -size}[parsed["side"]] if size else size
    leg = parsed["side"] if parsed["hedged"] else None
    time = parsed.get("lastUpdateTimestamp") or parsed["timestamp"] or 0
    liquidation = parsed.get("liquidationPrice") or 0  # only shown, so a senseless one is left out
    entry_price, shown = _figure(parsed["entryPrice"]), liquidation if 0 < liquidation < inf else None
    return PositionReport(venue_id(ccxt, parsed["symbol"]), leg, quantity, entry_price, time, shown)


def funding_payment(ccxt: Ccxt, row: Json) -> FundingPayment:
    """The amount has the venue's own sign, which ccxt does not unify."""
    income = parse(ccxt.parse_income, row)
    return FundingPayment(income["id"], venue_id(ccxt, income["symbol"]), exact(income["amount"]), income["timestamp"])


def _parsed(parser: Json, row: Json, fields: Fields) -> Json:
    parsed = parse(parser, row)
    for name, field in fields.items():
        figure = parsed[name]["cost"] if name == "fee" else parsed[name]
        if abs(float(row[field] or 0)) != abs(figure or 0):
            raise ImpossibleValue(f"{row[field]!r} as {field}")
    return parsed


def _figure(number: float | None) -> Decimal:
    return exact(number or 0)
