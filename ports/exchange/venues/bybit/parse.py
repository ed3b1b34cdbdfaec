"""What ccxt leaves in the raw rows of Bybit's orders, fills, positions and wallet."""

from decimal import Decimal
from typing import Literal

from msgspec.structs import replace

from ports.exchange.adapter.events import Trade
from ports.exchange.adapter.parsing import ImpossibleValue, rows
from ports.exchange.connection.ccxt_bridge import Ccxt
from ports.exchange.connection.messages import Json
from ports.exchange.unified import parsing
from ports.execution import Forced, Margin, OrderReport, PositionReport, ReadFailed, Side
from ports.rules import ZERO

_RISING = 1
_LEGS: dict[int, Side | None] = {0: None, 1: "long", 2: "short"}
_NO_REASON = ("", "UNKNOWN", "EC_NoError", "CancelByUser", "EC_PerCancelRequest")
_FORCED: dict[str, Forced] = {"BustTrade": "liquidation", "AdlTrade": "adl", "Delivery": "settlement"}


def order(ccxt: Ccxt, row: Json) -> OrderReport:
    conditional: Literal["stop", "take_profit"] | None = None
    if Decimal(row["triggerPrice"] or 0):
        conditional = "stop" if (row["side"] == "Buy") == (row["triggerDirection"] == _RISING) else "take_profit"
    status = row["orderStatus"]
    reasons = [row[field] for field in ("rejectReason", "cancelType") if row[field] not in _NO_REASON]
    report = parsing.order_report(
        ccxt,
        row,
        {"amount": "qty", "filled": "cumExecQty"},
        leg=_LEGS[row["positionIdx"]],
        conditional=conditional,
        reason=" ".join(["Rejected", *reasons] if status == "Rejected" else reasons),
    )
    fired = conditional and report.status == "open" and status != "Untriggered"
    return replace(report, status="firing") if fired else report


def is_fill(row: Json) -> bool:
    return row["execType"] not in ("Funding", "Settle")  # both move money, and neither moves the position


def trade(ccxt: Ccxt, row: Json, *, hedge: bool) -> Trade:
    # A fill names no leg. In hedge mode it opens or closes one whole, so its side and whether it closes tell which.
    leg: Side = "long" if (row["side"] == "Buy") != bool(Decimal(row["closedSize"] or 0)) else "short"
    found = parsing.trade(
        ccxt,
        row,
        {"amount": "execQty", "price": "execPrice", "fee": "execFee"},
        client_id=row["orderLinkId"],
        leg=leg if hedge else None,
        forced=_FORCED.get(row["execType"]),
    )
    return replace(found, fee_asset=row.get("feeCurrency"))


def position(ccxt: Ccxt, row: Json) -> PositionReport:
    leg = _LEGS[row["positionIdx"]]
    if row["side"] not in ("Buy", "Sell") and not Decimal(row["size"] or 0):  # only a flat leg may lack either
        return PositionReport(row["symbol"], leg, ZERO, ZERO, int(row["updatedTime"] or 0))
    found = parsing.position(ccxt, row, {"contracts": "size"})
    # ccxt drops the size's sign, and in hedge mode does not look at the side.
    if (size := Decimal(row["size"])) and (size < 0 or row["side"] != ("Buy" if found.quantity > 0 else "Sell")):
        raise ImpossibleValue(f"{row['side']} {size} as a position")
    return found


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
