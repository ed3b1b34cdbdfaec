"""Orders, algo orders and fills as OKX writes them. Every number is a string, and a fee that was paid is negative."""

from decimal import Decimal

from livebot.simulator.engine.matching import Engine
from livebot.simulator.engine.records import Fill, Order
from livebot.simulator.venues.okx import errors
from livebot.simulator.venues.okx.contracts import contracts, instrument_id
from livebot.simulator.venues.okx.filing import OrderFile, PlainOrder, algo_id, has_children, plain_type
from livebot.simulator.wire.messages import Json, plain

_BILL_IDS = 4_300_000_000_000_000_000
_CATEGORIES = {"liquidation": "full_liquidation", "adl": "adl", "delisting": "delivery"}
_CANCEL_SOURCES = {
    "client": "1",
    "manual": "1",
    "liquidation": "3",
    "adl": "6",
    "fill_or_kill": "13",
    "no_liquidity": "14",
    "price_band": "15",
    "sell_price_band": "15",
    "countdown": "20",
    "reduce_only": "22",
    "nothing_to_reduce": "22",
    "exits_in_the_way": "23",
    "post_only": "31",
    "self_trade": "32",
}
_FORCED_SUB_TYPES = {"liquidation": 104, "adl": 125, "delisting": 112}  # closing a long; a short's is the next


def blank(names: str) -> Json:
    return dict.fromkeys(names.split(), "")


_TRIGGERS = blank("slOrdPx slTriggerPx slTriggerPxType tpOrdPx tpTriggerPx tpTriggerPxType")
_ORDER = _TRIGGERS | blank("algoClOrdId algoId attachAlgoClOrdId pxType pxUsd pxVol quickMgnType source stpId")
_ORDER |= blank("tgtCcy tradeQuoteCcy fillPx fillTime tradeId") | {"fillSz": "0", "isTpLimit": "false"}
_ORDER |= {"ccy": "USDT", "feeCcy": "USDT", "rebate": "0", "rebateCcy": "USDT", "stpMode": "cancel_maker"}
_ORDER |= {"attachAlgoOrds": [], "linkedAlgoOrd": {"algoId": ""}}
_OPTIONS = blank("fillPxVol fillPxUsd fillMarkVol fillFwdPx")
_UPDATE = _OPTIONS | blank("amendResult amendSource reqId msg execType fillFeeCcy fillNotionalUsd fillMarkPx fillIdxPx")
_UPDATE |= blank("fillPx fillTime tradeId") | {"code": "0", "fillSz": "0", "fillFee": "0", "fillPnl": "0"}
_ALGO = _TRIGGERS | blank("actualPx actualSide ccy clOrdId ordPx quickMgnType tgtCcy triggerPx tradeQuoteCcy")
_ALGO |= {"isTradeBorrowMode": "", "attachAlgoOrds": [], "amendPxOnTriggerType": "0", "linkedOrd": {"ordId": ""}}
_ALGO_ON_REST = blank("activePx callbackRatio callbackSpread chaseType chaseVal maxChaseType maxChaseVal")
_ALGO_ON_REST |= blank("moveTriggerPx pxLimit pxSpread pxVar szLimit timeInterval triggerPxType")


def state(order: Order) -> str:
    if order.status == "open":
        return "partially_filled" if order.filled else "live"
    return "filled" if order.status == "filled" else "canceled"


def algo_state(order: Order) -> str:
    if has_children(order):
        return "effective"
    return {"open": "live", "rejected": "order_failed"}.get(order.status, "canceled")


def bill_id(fill: Fill) -> int:
    return _BILL_IDS + fill.id


def is_forced(order: Order) -> bool:
    return order.origin in _CATEGORIES


class OrderRows:
    def __init__(self, engine: Engine, file: OrderFile) -> None:
        self._markets = engine.markets
        self._quirks = engine.quirks
        self._file = file

    def order(self, filed: PlainOrder) -> Json:
        latest = self._last_fill(filed.fills[-1]) if filed.fills else {}
        return self._order(filed) | latest | {"cancelSourceReason": ""}

    def order_update(self, filed: PlainOrder, fill: Fill | None) -> Json:
        order, market = filed.order, self._markets[filed.order.symbol]
        row = self._order(filed) | _UPDATE | {"lastPx": plain(market.price), "notionalUsd": self._worth(order)}
        if fill:
            row |= self._last_fill(fill) | _execution(fill) | {"fillFee": plain(-fill.fee), "fillFeeCcy": "USDT"}
            row["fillNotionalUsd"] = plain(fill.price * fill.quantity)
        return row

    def algo(self, order: Order) -> Json:
        return _ALGO_ON_REST | self._algo(order)

    def algo_update(self, order: Order) -> Json:
        return self._algo(order) | {"amendResult": "", "reqId": "", "notionalUsd": self._worth(order)}

    def fill(self, fill: Fill) -> Json:
        order, ord_id = fill.order, self._file.order_id_of(fill)
        row = _OPTIONS | self._last_fill(fill) | _execution(fill) | blank("feeRate tradeQuoteCcy")
        return row | {
            "instType": "SWAP",
            "instId": instrument_id(order.symbol),
            "tradeId": str(-fill.number if is_forced(order) else fill.number),
            "ordId": str(ord_id),
            "clOrdId": self.client_id(order, ord_id),
            "billId": str(bill_id(fill)),
            "subType": str(_sub_type(order)),
            "tag": self._file.terms_of(order).tag,
            "side": order.side,
            "posSide": order.leg,
            "fee": plain(-fill.fee),
            "feeCcy": "USDT",
            "ts": str(fill.time + 1),  # when it was recorded
        }

    def client_id(self, order: Order, ord_id: int) -> str:
        if order.trigger is None:
            return order.client_id
        return {"generated": f"O{ord_id}", "empty": "", "inherited": order.client_id}[self._quirks.child_client_id]

    def _shared(self, order: Order) -> Json:
        market, terms = self._markets[order.symbol], self._file.terms_of(order)
        return {
            "instType": "SWAP",
            "instId": instrument_id(order.symbol),
            "ordType": terms.order_type,
            "tdMode": terms.margin_mode,
            "tag": terms.tag,
            "side": order.side,
            "posSide": order.leg,
            "reduceOnly": str(order.reducing).lower(),
            "sz": contracts(market, order.quantity),
            "lever": str(market.leverage),
            "cTime": str(order.created),
            "uTime": str(order.updated),
        }

    def _order(self, filed: PlainOrder) -> Json:
        order = filed.order
        row = _ORDER | self._shared(order)
        if order.trigger is not None:
            row |= {"algoId": str(algo_id(order)), "algoClOrdId": order.client_id, "cTime": str(order.triggered)}
            row |= {"source": "6" if row["ordType"] == "trigger" else "7", "ordType": plain_type(order)}
        source = _CANCEL_SOURCES.get(order.ended_by or "", "0") if state(order) == "canceled" else ""
        return row | {
            "ordId": str(filed.id),
            "clOrdId": self.client_id(order, filed.id),
            "state": state(order),
            "category": _CATEGORIES.get(order.origin, "normal"),
            "cancelSource": "13" if source == "14" and order.time_in_force == "fok" else source,
            "px": "" if row["ordType"] == "market" else _optional(order.price),
            "accFillSz": contracts(self._markets[order.symbol], order.filled),
            "avgPx": _optional(order.average_price),
            "fee": plain(-order.fee),
            "pnl": plain(order.profit),
        }

    def _algo(self, order: Order) -> Json:
        row = _ALGO | self._shared(order)
        children = [str(child.id) for child in self._file.plain_orders(order)]
        level, price = _optional(order.trigger), _optional(order.price) or "-1"
        source = "mark" if order.by_mark else "last"
        if row["ordType"] == "trigger":
            row |= {"triggerPx": level, "ordPx": price, "triggerPxType": source}
        else:
            leg = "sl" if order.rising == (order.side == "buy") else "tp"
            row |= {f"{leg}TriggerPx": level, f"{leg}OrdPx": price, f"{leg}TriggerPxType": source}
            row["actualSide"] = leg if order.triggered else ""
        failure = errors.TABLE.codes.get(order.ended_by) if algo_state(order) == "order_failed" else None  # type: ignore[arg-type]
        return row | {
            "algoId": str(algo_id(order)),
            "algoClOrdId": order.client_id,
            "state": algo_state(order),
            "failCode": str(failure[0]) if failure else "",
            "ordId": children[-1] if children else "",
            "ordIdList": children,
            "sz": "" if order.close_all else row["sz"],
            "actualSz": row["sz"] if children else "0",
            "closeFraction": "1" if order.close_all else "",
            "triggerTime": str(order.triggered or ""),
            "last": plain(order.last_price),
        }

    def _last_fill(self, fill: Fill) -> Json:
        return {
            "tradeId": "0" if is_forced(fill.order) else str(fill.number),
            "fillPx": plain(fill.price),
            "fillSz": contracts(self._markets[fill.order.symbol], fill.quantity),
            "fillTime": str(fill.time),
        }

    def _worth(self, order: Order) -> str:
        return plain(order.quantity * (order.price or self._markets[order.symbol].mark))


def _execution(fill: Fill) -> Json:
    liquidity = "" if is_forced(fill.order) else "M" if fill.maker else "T"
    price = plain(fill.price)
    return {"execType": liquidity, "fillPnl": plain(fill.profit), "fillMarkPx": price, "fillIdxPx": price}


def _sub_type(order: Order) -> int:
    buys = order.side == "buy"
    if is_forced(order):
        return _FORCED_SUB_TYPES[order.origin] + buys
    if order.leg == "net":
        return 1 if buys else 2
    return (5 if order.reducing else 3) + (order.leg == "short")


def _optional(value: Decimal | None) -> str:
    return plain(value) if value else ""
