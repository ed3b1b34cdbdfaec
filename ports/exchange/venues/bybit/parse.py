"""Bybit's orders, fills and positions, which have one shape in REST and on the stream."""

from decimal import Decimal

from ports.exchange.adapter.events import Trade
from ports.exchange.adapter.parsing import ImpossibleValue, rows
from ports.exchange.connection.messages import Json
from ports.execution import (
    Fill,
    Forced,
    Margin,
    OrderKind,
    OrderReport,
    OrderRequest,
    OrderSide,
    PositionReport,
    ReadFailed,
    Side,
)
from ports.rules import ZERO

RISING, FALLING = 1, 2
_LEGS: dict[int, Side | None] = {0: None, 1: "long", 2: "short"}
_SIDES: dict[str, OrderSide] = {"Buy": "buy", "Sell": "sell"}
_FINAL = ("Filled", "Cancelled", "PartiallyFilledCanceled", "Rejected", "Deactivated")
_NO_REASON = ("", "UNKNOWN", "EC_NoError", "CancelByUser", "EC_PerCancelRequest")
_FORCED: dict[str, Forced] = {
    "BustTrade": "liquidation",
    "AdlTrade": "adl",
    "Delivery": "settlement",
}


def order(row: Json) -> OrderReport:
    buys = _SIDES[row["side"]] == "buy"
    leg = _LEGS[row["positionIdx"]] or ("long" if buys != row["reduceOnly"] else "short")
    kind: OrderKind
    if trigger := Decimal(row["triggerPrice"] or 0):
        kind, price = "stop" if buys == (row["triggerDirection"] == RISING) else "take_profit", trigger
    elif row["orderType"] == "Limit":
        kind, price = "limit", Decimal(row["price"])
    else:
        kind, price = "market", None  # its price is only the edge of the band
    reduces, post_only = (leg == "long") != buys, row["timeInForce"] == "PostOnly"
    request = OrderRequest(row["orderLinkId"], row["symbol"], kind, leg, reduces, Decimal(row["qty"]), price, post_only)
    status = row["orderStatus"]
    reasons = [row[field] for field in ("rejectReason", "cancelType") if row[field] not in _NO_REASON]
    return OrderReport(
        request,
        "done" if status in _FINAL else "firing" if trigger and status != "Untriggered" else "open",
        Decimal(row["cumExecQty"] or 0),
        row["orderId"],
        int(row["updatedTime"]),
        " ".join(["Rejected", *reasons] if status == "Rejected" else reasons),
    )


def is_fill(row: Json) -> bool:
    return row["execType"] not in ("Funding", "Settle")  # both move money, and neither moves the position


def trade(row: Json, *, hedge: bool) -> Trade:
    side = _SIDES[row["side"]]
    # A fill names no leg. In hedge mode it opens or closes one whole, so its side and whether it closes tell which.
    closes = bool(Decimal(row["closedSize"] or 0))
    fill = Fill(
        symbol=row["symbol"],
        trade_id=row["execId"],
        order_id=row["orderId"],
        client_id=row["orderLinkId"],
        side=side,
        leg=("long" if (side == "buy") != closes else "short") if hedge else None,
        quantity=Decimal(row["execQty"]),
        price=Decimal(row["execPrice"]),
        fee=Decimal(row["execFee"] or 0),
        time=int(row["execTime"]),
        forced=_FORCED.get(row["execType"]),
    )
    return Trade(fill, row.get("feeCurrency"))


def position(row: Json) -> PositionReport:
    size = Decimal(row["size"] if row["side"] in _SIDES else row["size"] or 0)  # only a flat leg may lack either
    if size < 0:
        raise ImpossibleValue(f"{size} as a position's size")
    quantity = -size if size and _SIDES[row["side"]] == "sell" else size
    entry_price = Decimal(row["avgPrice"] or 0)
    return PositionReport(row["symbol"], _LEGS[row["positionIdx"]], quantity, entry_price, int(row["updatedTime"] or 0))


def shared_balance(account: Json) -> Decimal:
    """In USD, under cross or portfolio margin. Unlike the wallet's total, the margin balance discounts collateral."""
    if account.get("totalMarginBalance") and account.get("totalPerpUPL"):
        return Decimal(account["totalMarginBalance"]) - Decimal(account["totalPerpUPL"])
    return Decimal(account["totalWalletBalance"])


def isolated_margin(account: Json, settle: str) -> Margin:
    """Only the settlement coin counts, and the account's totals are empty."""
    coin = {row["coin"]: row for row in rows(account["coin"])}.get(settle)
    if coin is None:
        raise ReadFailed(f"Bybit shows no {settle} in the wallet, and under isolated margin no other coin counts")
    balance = Decimal(coin["walletBalance"])
    tied_up = (Decimal(coin.get(field) or 0) for field in ("totalPositionIM", "totalOrderIM", "locked", "bonus"))
    return Margin(settle, balance, balance - sum(tied_up, ZERO))
