"""Hyperliquid's orders, fills, positions and funding.

ccxt's parsers are not used. They count a builder's fee twice, give every funding payment of an hour the same id, and
lose what a stop was once it has fired.
"""

from decimal import Decimal
from typing import Literal

from msgspec.structs import replace

from ports.exchange.adapter.events import Trade
from ports.exchange.adapter.parsing import ImpossibleValue, flag, rows
from ports.exchange.connection.messages import Json
from ports.execution import (
    Fill,
    Forced,
    FundingPayment,
    Margin,
    OrderKind,
    OrderReport,
    OrderRequest,
    OrderSide,
    PositionReport,
)
from ports.rules import ZERO

_SIDES: dict[str, OrderSide] = {"B": "buy", "A": "sell"}
_FORCED: dict[str, Forced] = {"Auto-Deleveraging": "adl", "Settlement": "settlement"}
_ENDINGS = ("filled", "canceled", "cancel", "rejected")  # the list of statuses grows, and each ends in one of these


def client_id(row: Json) -> str:
    return str(row.get("cloid") or "").removeprefix("0x")


def terms(row: Json, sent: OrderRequest | None = None) -> OrderRequest:
    """`sent` gives what the row lacks: a fired stop's trigger, and whether an immediate order was a market one."""
    name, tif = row["orderType"], row["tif"]
    kind: OrderKind = "limit"
    price: Decimal | None = Decimal(row["limitPx"])
    if name.startswith(("Stop", "Take Profit")) or flag(row["isTrigger"]):
        kind = "take_profit" if name.startswith("Take Profit") else "stop"
        price = Decimal(row["triggerPx"]) if row["isTrigger"] or sent is None else sent.price
    elif tif not in ("Gtc", "Alo") and not (sent and sent.immediate):
        kind, price = "market", None
    reduces = flag(row["reduceOnly"])
    return OrderRequest(
        client_id=client_id(row),
        symbol=_coin(row),
        kind=kind,
        position_side="long" if (_SIDES[row["side"]] == "buy") != reduces else "short",
        reduces=reduces,
        quantity=Decimal(row["origSz"]),
        price=price,
        post_only=tif == "Alo",
        immediate=kind == "limit" and tif == "Ioc",
    )


def report(request: OrderRequest, row: Json, word: str, time: int) -> OrderReport:
    """An immediate order that filled in part may have any final status, so the sizes say how much."""
    status: Literal["open", "firing", "done"] = "done"
    if word in ("open", "triggered"):
        status = "firing" if request.conditional and (word == "triggered" or row.get("isTrigger") is False) else "open"
    elif not word.lower().endswith(_ENDINGS):
        raise ImpossibleValue(f"{word!r} as an order's status")
    size, reason = Decimal(row["origSz"]), "" if word in ("open", "triggered", "filled", "canceled") else word
    if word == "filled" and Decimal(row["sz"]) == size:
        raise ImpossibleValue("a filled order of which nothing has filled")
    return OrderReport(replace(request, quantity=size), status, size - Decimal(row["sz"]), _oid(row), time, reason)


def listed_order(row: Json, asked_at: int) -> OrderReport:
    """The venue shrinks an exit without an event or a new time, so a row counts as of the read."""
    return report(terms(row), row, "open", max(row["timestamp"], asked_at))


def looked_up(reply: Json, sent: OrderRequest | None = None) -> OrderReport | None:
    if reply["status"] == "unknownOid":
        return None
    state = reply["order"]
    return report(terms(state["order"], sent), state["order"], state["status"], state["statusTimestamp"])


def placed(order: OrderRequest, reply: Json, now: int) -> OrderReport:
    """An order that rests may have traded on arrival, which only its fills tell."""
    [result] = reply["response"]["data"]["statuses"]
    [(word, row)] = result.items()
    if client_id(row) not in ("", order.client_id):
        raise ImpossibleValue("another order than was sent")
    if word == "resting":
        return OrderReport(order, "open", ZERO, _oid(row), now)
    if word != "filled" or not Decimal(row["totalSz"]):
        raise ImpossibleValue(f"{word!r} as an order's result")
    return OrderReport(order, "done", Decimal(row["totalSz"]), _oid(row), now)


def trade(row: Json, account: str) -> Trade:
    """`tid` is a hash of two order ids, and can be 0. The other side of a liquidation carries its details too."""
    liquidated = str((row.get("liquidation") or {}).get("liquidatedUser")).lower() == account
    fill = Fill(
        symbol=_coin(row),
        trade_id=f"{_oid(row)}-{int(row['tid']) or row['time']}",
        order_id=_oid(row),
        client_id=client_id(row) or None,
        side=_SIDES[row["side"]],
        leg=None,
        quantity=Decimal(row["sz"]),
        price=Decimal(row["px"]),
        fee=Decimal(row["fee"]),
        time=row["time"],
        forced="liquidation" if liquidated or row["dir"].startswith("Liquidated") else _FORCED.get(row["dir"]),
    )
    return Trade(fill, row["feeToken"])


def positions(state: Json) -> list[PositionReport]:
    """No position has a time of its own, so each is given that of the reply."""
    held = [row["position"] for row in rows(state["assetPositions"])]
    time = state.get("time", 0)
    return [PositionReport(_coin(row), None, Decimal(row["szi"]), Decimal(row["entryPx"] or 0), time) for row in held]


def standard_margin(state: Json, settle: str) -> Margin:
    profit = sum((Decimal(row["position"]["unrealizedPnl"]) for row in rows(state["assetPositions"])), ZERO)
    return Margin(settle, Decimal(state["marginSummary"]["accountValue"]) - profit, Decimal(state["withdrawable"]))


def unified_margin(spot_state: Json, settle: str) -> Margin:
    row = {row["coin"]: row for row in rows(spot_state["balances"])}.get(settle, {"total": 0, "hold": 0})
    return Margin(settle, Decimal(row["total"]), Decimal(row["total"]) - Decimal(row["hold"]))


def funding(row: Json) -> FundingPayment:
    coin = _coin(row["delta"])
    return FundingPayment(f"{coin}-{row['time']}", coin, Decimal(row["delta"]["usdc"]), row["time"])


def _coin(row: Json) -> str:
    if not (row["coin"] and isinstance(row["coin"], str)):
        raise ImpossibleValue(f"{row['coin']!r} as a coin")
    return row["coin"]


def _oid(row: Json) -> str:
    return str(int(row["oid"]))
