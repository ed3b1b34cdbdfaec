"""Binance's orders and fills, which REST and the stream spell differently."""

from decimal import Decimal
from typing import Literal

from ports.exchange.adapter.events import Trade
from ports.exchange.adapter.parsing import ImpossibleValue, rows
from ports.exchange.adapter.validation import agree
from ports.exchange.connection.messages import Json
from ports.execution import (
    SHARED_POOL,
    Fill,
    Forced,
    Margin,
    OrderKind,
    OrderReport,
    OrderRequest,
    OrderSide,
    PositionReport,
    Side,
)
from ports.rules import ZERO

CREDITS = "BNFCR"  # what European accounts hold in place of stablecoins, at a dollar each

_LEGS: dict[str, Side | None] = {"LONG": "long", "SHORT": "short", "BOTH": None}
_SIDES: dict[str, OrderSide] = {"BUY": "buy", "SELL": "sell"}
_KINDS: dict[str, OrderKind] = {
    "LIMIT": "limit",
    "STOP": "stop",
    "STOP_MARKET": "stop",
    "TRAILING_STOP_MARKET": "stop",
    "TAKE_PROFIT": "take_profit",
    "TAKE_PROFIT_MARKET": "take_profit",
}
_STATUSES: dict[str, Literal["open", "firing", "done"]] = {
    "TRIGGERING": "firing",
    "TRIGGERED": "firing",
    **dict.fromkeys(("FILLED", "FINISHED", "CANCELED", "EXPIRED", "EXPIRED_IN_MATCH", "REJECTED"), "done"),
}
_EXPIRIES = {
    "1": "it would have traded with the account's own order",
    "2": "the rest of an immediate-or-cancel order",
    "3": "the rest of an immediate-or-cancel order would have traded with the account's own order",
    "4": "other exits already cover the position",
    "5": "the position was liquidated",
    "6": "its good-till condition failed",
    "7": "the contract was delisted",
    "8": "its stop was triggered",
    "9": "the market order could not be filled whole",
}
_FORCED: dict[str, Forced] = {
    "autoclose-": "liquidation",
    "adl_autoclose": "adl",
    "settlement_autoclose-": "settlement",
}


def order(row: Json) -> OrderReport:
    request = _request(
        row["clientOrderId"],
        row["symbol"],
        row["type"],
        row["side"],
        row["positionSide"],
        row["reduceOnly"] or row.get("closePosition", False),
        row["origQty"],
        row["price"],
        row["timeInForce"],
    )
    return _report(request, row["status"], row["executedQty"], row["orderId"], row["updateTime"])


def order_event(o: Json) -> OrderReport:
    request = _request(o["c"], o["s"], o["o"], o["S"], o["ps"], o["R"] or o.get("cp", False), o["q"], o["p"], o["f"])
    code = str(o.get("er") or 0)
    reason = "" if code == "0" else f"{o['X']} with reason {code}: {_EXPIRIES.get(code, 'not documented')}"
    return _report(request, o["X"], o["z"], o["i"], o["T"], reason)


def algo(row: Json) -> OrderReport:
    request = _request(
        row["clientAlgoId"],
        row["symbol"],
        row["orderType"],
        row["side"],
        row["positionSide"],
        row["reduceOnly"] or row.get("closePosition", False),
        row["quantity"],
        row["triggerPrice"],
    )
    return _report(request, row["algoStatus"], row.get("actualQty"), row.get("actualOrderId"), row["updateTime"])


def algo_event(o: Json, time: int) -> OrderReport:
    request = _request(o["caid"], o["s"], o["o"], o["S"], o["ps"], o["R"] or o.get("cp", False), o["q"], o["tp"])
    return _report(request, o["X"], o.get("aq"), o.get("ai"), time, o.get("rm", ""))


def trade(row: Json) -> Trade:
    fill = Fill(
        symbol=row["symbol"],
        trade_id=str(row["id"]),
        order_id=str(row["orderId"]),
        client_id=None,
        side=_SIDES[row["side"]],
        leg=_LEGS[row["positionSide"]],
        quantity=Decimal(row["qty"]),
        price=Decimal(row["price"]),
        fee=Decimal(row["commission"]),
        time=row["time"],
    )
    return Trade(fill, row["commissionAsset"])


def trade_event(o: Json, client_id: str | None) -> Trade:
    fill = Fill(
        symbol=o["s"],
        trade_id=str(o["t"]),
        order_id=str(o["i"]),
        client_id=client_id,
        side=_SIDES[o["S"]],
        leg=_LEGS[o["ps"]],
        quantity=Decimal(o["l"]),
        price=Decimal(o["L"]),
        fee=Decimal(o.get("n") or 0),
        time=o["T"],
        forced=forced(o["c"]),
    )
    if fill.quantity > (total := Decimal(o["z"])):
        raise ImpossibleValue(f"a fill of {fill.quantity} on an order that has filled {total}")
    if fill.quantity == total and (average := Decimal(o.get("ap") or 0)):
        agree("a fill's price", fill.price, average)
    return Trade(fill, o.get("N"))


def forced(client_id: str) -> Forced | None:
    for prefix, kind in _FORCED.items():
        if client_id.startswith(prefix):
            return kind
    return None


def position(row: Json) -> PositionReport:
    quantity, entry_price = Decimal(row["positionAmt"]), Decimal(row["entryPrice"])
    return PositionReport(row["symbol"], _LEGS[row["positionSide"]], quantity, entry_price, row["updateTime"])


def margin(account: Json, settle: str, *, multi_assets: bool) -> Margin:
    """The account's totals are all collateral in USD under Multi-Assets Mode, and otherwise the USDT alone."""
    if multi_assets:
        return Margin(SHARED_POOL, Decimal(account["totalWalletBalance"]), Decimal(account["availableBalance"]))
    assets = {row["asset"]: row for row in rows(account["assets"])}
    # No recording shows that an account of credits reports Multi-Assets Mode, so they count even if it does not.
    if CREDITS in assets and Decimal(assets[CREDITS]["walletBalance"]):
        balance = sum((Decimal(assets[name]["walletBalance"]) for name in {CREDITS, settle} & set(assets)), ZERO)
        return Margin(SHARED_POOL, balance, Decimal(assets[CREDITS]["availableBalance"]))
    return Margin(settle, Decimal(assets[settle]["walletBalance"]), Decimal(assets[settle]["availableBalance"]))


def _request(
    client_id: str,
    symbol: str,
    order_type: str,
    side: str,
    position_side: str,
    reduce_only: bool,
    quantity: str,
    price: str,
    time_in_force: str = "",
) -> OrderRequest:
    buys = _SIDES[side] == "buy"
    leg = _LEGS[position_side] or ("long" if buys != reduce_only else "short")
    kind = _KINDS.get(order_type, "market")
    level = None if kind == "market" else Decimal(price or 0)
    reduces = (leg == "long") != buys
    return OrderRequest(client_id, symbol, kind, leg, reduces, Decimal(quantity or 0), level, time_in_force == "GTX")


def _report(
    request: OrderRequest, status: str, filled: str | None, order_id: int | str | None, time: int, reason: str = ""
) -> OrderReport:
    if not reason and status in ("EXPIRED", "EXPIRED_IN_MATCH", "REJECTED"):
        reason = status
    amount = Decimal(filled) if filled else ZERO
    return OrderReport(request, _STATUSES.get(status, "open"), amount, str(order_id or ""), time, reason)
