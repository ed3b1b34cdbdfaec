"""The stream's order events, which carry the fills. A stop waits on these, so they are parsed here and not by ccxt."""

from decimal import Decimal
from typing import Literal

from ports.exchange.adapter.events import Trade
from ports.exchange.adapter.parsing import ImpossibleValue
from ports.exchange.adapter.validation import agree
from ports.exchange.connection.messages import Json
from ports.exchange.venues.binance.parse import CONDITIONAL_KINDS, EARLY_ENDS, FIRING, LEGS, forced
from ports.execution import Fill, OrderKind, OrderReport, OrderRequest, OrderSide
from ports.rules import ZERO

_SIDES: dict[str, OrderSide] = {"BUY": "buy", "SELL": "sell"}
_KINDS: dict[str, OrderKind] = {"LIMIT": "limit", **CONDITIONAL_KINDS}
_STATUSES: dict[str, Literal["open", "firing", "done"]] = {
    **dict.fromkeys(FIRING, "firing"),
    **dict.fromkeys(("FILLED", "FINISHED", "CANCELED", *EARLY_ENDS), "done"),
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


def order_event(o: Json) -> OrderReport:
    request = _request(o["c"], o["s"], o["o"], o["S"], o["ps"], o["R"] or o.get("cp", False), o["q"], o["p"], o["f"])
    code = str(o.get("er") or 0)
    reason = "" if code == "0" else f"{o['X']} with reason {code}: {_EXPIRIES.get(code, 'not documented')}"
    return _report(request, o["X"], o["z"], o["i"], o["T"], reason)


def algo_event(o: Json, time: int) -> OrderReport:
    request = _request(o["caid"], o["s"], o["o"], o["S"], o["ps"], o["R"] or o.get("cp", False), o["q"], o["tp"])
    return _report(request, o["X"], o.get("aq"), o.get("ai"), time, o.get("rm", ""))


def trade_event(o: Json, client_id: str | None) -> Trade:
    fill = Fill(
        symbol=o["s"],
        trade_id=str(o["t"]),
        order_id=str(o["i"]),
        client_id=client_id,
        side=_SIDES[o["S"]],
        leg=LEGS[o["ps"]],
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
    leg = LEGS[position_side] or ("long" if buys != reduce_only else "short")
    kind = _KINDS.get(order_type, "market")
    level = None if kind == "market" else Decimal(price or 0)
    reduces = (leg == "long") != buys
    post_only, immediate = time_in_force == "GTX", kind == "limit" and time_in_force == "IOC"
    return OrderRequest(client_id, symbol, kind, leg, reduces, Decimal(quantity or 0), level, post_only, immediate)


def _report(
    request: OrderRequest, status: str, filled: str | None, order_id: int | str | None, time: int, reason: str = ""
) -> OrderReport:
    if not reason and status in EARLY_ENDS:
        reason = status
    amount = Decimal(filled) if filled else ZERO
    return OrderReport(request, _STATUSES.get(status, "open"), amount, str(order_id or ""), time, reason)
