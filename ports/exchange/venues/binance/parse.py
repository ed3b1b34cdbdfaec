"""What ccxt leaves in the raw rows of Binance's orders, fills, positions and wallet."""

from decimal import Decimal
from typing import Literal

from msgspec.structs import replace

from ports.exchange.adapter.events import Trade
from ports.exchange.adapter.parsing import ImpossibleValue, rows
from ports.exchange.connection.ccxt_bridge import Ccxt
from ports.exchange.connection.messages import Json
from ports.exchange.unified import parsing
from ports.execution import SHARED_POOL, Forced, Margin, OrderReport, PositionReport, Side
from ports.rules import ZERO

CREDITS = "BNFCR"  # what European accounts hold in place of stablecoins, at a dollar each

LEGS: dict[str, Side | None] = {"LONG": "long", "SHORT": "short", "BOTH": None}
CONDITIONAL_KINDS: dict[str, Literal["stop", "take_profit"]] = {
    **dict.fromkeys(("STOP", "STOP_MARKET", "TRAILING_STOP_MARKET"), "stop"),
    **dict.fromkeys(("TAKE_PROFIT", "TAKE_PROFIT_MARKET"), "take_profit"),
}
FIRING = ("TRIGGERING", "TRIGGERED")
EARLY_ENDS = ("EXPIRED", "EXPIRED_IN_MATCH", "REJECTED")
_FORCED: dict[str, Forced] = {
    "autoclose-": "liquidation",
    "adl_autoclose": "adl",
    "settlement_autoclose-": "settlement",
}


def order(ccxt: Ccxt, row: Json) -> OrderReport:
    """A plain order, or one of the algo service."""
    algo = "algoStatus" in row
    status = row["algoStatus" if algo else "status"]
    report = parsing.order_report(
        ccxt,
        row | {"reduceOnly": row["reduceOnly"] or row.get("closePosition", False)},
        {"amount": "quantity"} if algo else {"amount": "origQty", "filled": "executedQty"},
        leg=LEGS[row["positionSide"]],
        conditional=CONDITIONAL_KINDS.get(row["orderType" if algo else "type"]),
        firing=status in FIRING,
        reason=status if status in EARLY_ENDS else "",
    )
    # ccxt gives a stop's own id, but its fills carry the id of the order that it fired.
    return replace(report, order_id=str(row.get("actualOrderId") or "")) if algo else report


def trade(ccxt: Ccxt, row: Json) -> Trade:
    fields = {"amount": "qty", "price": "price", "fee": "commission"}
    return parsing.trade(ccxt, row, fields, client_id=None, leg=LEGS[row["positionSide"]])


def position(ccxt: Ccxt, row: Json) -> PositionReport:
    leg, size = LEGS[row["positionSide"]], Decimal(row["positionAmt"])
    if not size:
        return PositionReport(row["symbol"], leg, ZERO, ZERO, row["updateTime"])
    found = parsing.position(ccxt, row, {"contracts": "positionAmt"}, ccxt.parse_position_risk)
    if found.quantity != size:  # ccxt takes the side from the position's value
        raise ImpossibleValue(f"{size} as the size of a position worth {row['notional']}")
    return replace(found, leg=leg)


def forced(client_id: str) -> Forced | None:
    for prefix, kind in _FORCED.items():
        if client_id.startswith(prefix):
            return kind
    return None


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
