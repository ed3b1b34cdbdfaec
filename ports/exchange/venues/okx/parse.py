"""What ccxt leaves in the raw rows of OKX's orders, fills, positions and balances."""

from decimal import Decimal
from typing import Literal

from msgspec.structs import replace

from ports.exchange.adapter.events import Trade
from ports.exchange.adapter.parsing import ImpossibleValue
from ports.exchange.adapter.validation import agree
from ports.exchange.connection.ccxt_bridge import Ccxt, ccxt_market
from ports.exchange.connection.messages import Json
from ports.exchange.unified import parsing
from ports.exchange.venues.okx.errors import KINDS
from ports.execution import Cause, Forced, FundingPayment, OrderOrigin, OrderReport, PositionReport, Side
from ports.rules import exact

_LEGS: dict[str, Side | None] = {"net": None, "long": "long", "short": "short"}
_CANCEL_SOURCES = {
    "0": "cancelled by the system",
    "3": "cancelled for a liquidation",
    "6": "cancelled for ADL",
    "13": "it could not fill whole",
    "14": "it could not fill at once",
    "15": "its price is outside the band",
    "20": "the countdown ran out",
    "22": "a better-priced exit took its place",
    "23": "other exits cover the position",
    "31": "a post-only order would have taken liquidity",
    "32": "it would have traded with this account",
    "33": "it matched too many orders",
}
_LATE_REFUSALS = {"31": Cause.CROSSED, "14": Cause.BUSY} | dict.fromkeys(("22", "23"), Cause.NOTHING_TO_REDUCE)
_LATE_REFUSALS |= dict.fromkeys(("0", "15"), Cause.INVALID)
_ALGO_STATUSES: dict[str, Literal["open", "firing", "done"]] = {
    "live": "open",
    "pause": "open",
    "effective": "firing",
    "partially_effective": "firing",
    "partially_failed": "firing",
    "canceled": "done",
    "order_failed": "done",
}
_FORCED_ORDERS: dict[str, Forced] = {
    "full_liquidation": "liquidation",
    "partial_liquidation": "liquidation",
    "adl": "adl",
    "delivery": "settlement",
}
_FORCED_FILLS: dict[range, Forced] = {
    range(100, 108): "liquidation",
    range(112, 114): "settlement",
    range(125, 129): "adl",
}


def is_algo(row: Json) -> bool:
    return "accFillSz" not in row


def origin(row: Json) -> OrderOrigin:
    """A stop's child has a client id of OKX's making, so it goes by its parent's."""
    return OrderOrigin(row["algoClOrdId" if row["algoId"] else "clOrdId"], _FORCED_ORDERS.get(row["category"]))


def plain_order(ccxt: Ccxt, row: Json) -> OrderReport:
    source = row["cancelSource"] if row["state"] == "canceled" else ""
    reason = "" if source in ("", "1") else f"cancelSource {source} {_CANCEL_SOURCES.get(source, '')}".strip()
    named = row | {"algoId": "", "clOrdId": origin(row).client_id}  # ccxt would give a child its parent's id
    fields = {"amount": "sz", "filled": "accFillSz"}
    return parsing.order_report(ccxt, named, fields, leg=_LEGS[row["posSide"]], reason=reason)


def algo_order(ccxt: Ccxt, row: Json) -> OrderReport:
    """Without its fills, which only its children tell. ccxt calls it filled as soon as it fires."""
    stops = bool(row["slTriggerPx"])
    if row["ordType"] == "trigger":  # its direction is set by the price at which it was placed
        stops = (Decimal(row["triggerPx"]) > Decimal(row.get("last") or 0)) == (row["side"] == "buy")
    report = parsing.order_report(
        ccxt,
        row | {"clOrdId": row["algoClOrdId"], "state": "live"},
        {"amount": "sz"},
        leg=_LEGS[row["posSide"]],
        conditional="stop" if stops else "take_profit",
        reason=f"failCode {row['failCode']}" if row["state"] == "order_failed" else "",
    )
    return replace(report, status=_ALGO_STATUSES[row["state"]], order_id=next(iter(child_ids(row)), ""))


def child_ids(algo: Json) -> list[str]:
    return [each for each in algo.get("ordIdList") or [algo["ordId"]] if each]


def late_refusal(report: OrderReport) -> Cause | None:
    match report.reason.split():
        case ["cancelSource", source, *_] if not (source == "14" and report.request.immediate):
            return _LATE_REFUSALS.get(source)
        case ["failCode", code]:
            kind = KINDS.get(int(code)) if code.isdigit() else None
            return kind if isinstance(kind, Cause) else Cause.INVALID
    return None


def listed_fill(ccxt: Ccxt, row: Json) -> Trade:
    """Nothing here tells a stop's child from another order, so its client id is left to a look-up."""
    forced = next((kind for types, kind in _FORCED_FILLS.items() if int(row["subType"]) in types), None)
    return _trade(ccxt, row, None, forced)


def pushed_fill(ccxt: Ccxt, row: Json) -> Trade:
    """An order's `fee` is that of all its fills."""
    market = ccxt_market(ccxt, row["instId"])
    if market["info"] and market["linear"] and row.get("fillNotionalUsd"):
        worth = Decimal(row["fillSz"]) * exact(market["contractSize"]) * Decimal(row["fillPx"])
        agree("a fill's value", worth, Decimal(row["fillNotionalUsd"]))
    return _trade(ccxt, row | {"fee": row["fillFee"], "feeCcy": row["fillFeeCcy"]}, origin(row).client_id, None)


def _trade(ccxt: Ccxt, row: Json, client_id: str | None, forced: Forced | None) -> Trade:
    timed, fields = row | {"ts": row["fillTime"]}, {"amount": "fillSz", "price": "fillPx", "fee": "fee"}
    return parsing.trade(ccxt, timed, fields, client_id=client_id, leg=_LEGS[row["posSide"]], forced=forced)


def position(ccxt: Ccxt, row: Json) -> PositionReport:
    if _LEGS[row["posSide"]] and Decimal(row["pos"]) < 0:  # ccxt would drop the sign
        raise ImpossibleValue(f"{row['pos']} as a {row['posSide']} position")
    return parsing.position(ccxt, row, {"contracts": "pos"})


def funding_payment(row: Json) -> FundingPayment:
    """An isolated position pays from its own margin."""
    amount = Decimal(row["balChg"]) or Decimal(row["posBalChg"] or 0)
    return FundingPayment(row["billId"], row["instId"], amount, int(row["ts"]))


def coin_balance(coin: Json) -> Decimal:
    """The cash balance would leave out the margin of isolated positions."""
    return Decimal(coin["eq"]) - Decimal(coin["upl"] or 0)


def shared_balance(account: Json) -> Decimal:
    """In USD, with each coin at its discount."""
    return Decimal(account["adjEq"]) - Decimal(account["upl"] or 0)
