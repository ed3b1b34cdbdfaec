"""Orders, executions, positions and the wallet as Bybit writes them."""

import re
from decimal import Decimal

from livebot.simulator.engine.account import MarginAccount
from livebot.simulator.engine.market import Market
from livebot.simulator.engine.records import ZERO, Fill, Order, Payment, Position
from livebot.simulator.quirks import Quirks
from livebot.simulator.wire.messages import Json, plain

POSITION_INDEX = {"net": 0, "long": 1, "short": 2}
_SEQUENCE = 7_000_000
_ORDER_ID = re.compile(r"[0-9a-f]{8}-0001-4d11-8c42-([0-9a-f]{12})")
_TIME_IN_FORCE = {"gtc": "GTC", "ioc": "IOC", "fok": "FOK", "post_only": "PostOnly"}
_EXECUTION_TYPES = {"liquidation": "BustTrade", "adl": "AdlTrade", "delisting": "Delivery"}
_CREATE_TYPES = {
    "liquidation": "CreateByTakeOver_PassThrough",
    "adl": "CreateByAdl_PassThrough",
    "delisting": "CreateBySettle",
}
_CANCEL_TYPES = {
    "client": "CancelByUser",
    "manual": "CancelByUser",
    "venue": "CancelByAdmin",
    "reduce_only": "CancelByReduceOnly",
    "nothing_to_reduce": "CancelByReduceOnly",
    "liquidation": "CancelAllBeforeLiq",
    "adl": "CancelAllBeforeAdl",
    "delisting": "CancelBySettle",
}
_REJECT_REASONS = {
    "post_only": "EC_PostOnlyWillTakeLiquidity",
    "no_liquidity": "EC_NoImmediateQtyToFill",
    "duplicate_id": "EC_DuplicatedClOrdID",
}
_UNUSED_IN_ORDERS = dict.fromkeys(
    ("parentOrderLinkId", "blockTradeId", "isLeverage", "orderIv", "marketUnit", "takeProfit", "stopLoss", "tpslMode"),
    "",
) | dict.fromkeys(("tpLimitPrice", "slLimitPrice", "tpTriggerBy", "slTriggerBy", "placeType", "smpOrderId"), "")
_UNUSED_IN_EXECUTIONS = dict.fromkeys(
    ("tradeIv", "markIv", "blockTradeId", "indexPrice", "underlyingPrice", "extraFees"), ""
)


def _uuid(kind: int, number: int) -> str:
    """Ids do not sort by age."""
    return f"{number * 2_654_435_761 % 2**32:08x}-{kind:04d}-4d11-8c42-{number:012x}"


def order_id(order: Order) -> str:
    return _uuid(1, order.id)


def engine_id(text: str) -> int:
    match = _ORDER_ID.fullmatch(text)
    return int(match[1], 16) if match else 0


def ids(order: Order) -> Json:
    return {"orderId": order_id(order), "orderLinkId": order.client_id}


def status(order: Order, quirks: Quirks) -> str:
    if order.status == "open":
        return "Untriggered" if order.waiting else "PartiallyFilled" if order.filled else "New"
    if order.status == "filled":
        return "Filled"
    if order.triggered and order.ended_by == "nothing_to_reduce":
        return "Cancelled"
    if order.ended_by not in _CANCEL_TYPES:
        return quirks.late_failure_status
    return "Deactivated" if order.trigger is not None and not order.number else "Cancelled"


def _create_type(order: Order) -> str:
    return _CREATE_TYPES.get(order.origin, "CreateByUser" if order.trigger is None else "CreateByStopOrder")


def _price(market: Market, order: Order) -> str:
    """A market order shows the edge of the band within which it may fill."""
    if order.price is not None or not order.number:
        return plain(order.price or ZERO)
    band = market.instrument.band if order.side == "buy" else -market.instrument.band
    return plain(market.instrument.on_tick((order.trigger or order.last_price) * (1 + band)))


def _order_type(order: Order) -> str:
    return "Market" if order.price is None or order.origin in _CREATE_TYPES else "Limit"


def order_row(market: Market, order: Order, quirks: Quirks) -> Json:
    left = order.remaining if order.status == "open" else ZERO
    conditional = order.trigger is not None
    ended_by = order.ended_by or "fill"
    failed = ended_by != "fill" and ended_by not in _CANCEL_TYPES
    return {
        **_UNUSED_IN_ORDERS,
        **ids(order),
        "symbol": order.symbol,
        "avgPrice": plain(order.average_price) if order.filled else "",
        "stopOrderType": "Stop" if conditional else "",
        "triggerPrice": plain(order.trigger) if order.trigger else "",
        "triggerBy": ("MarkPrice" if order.by_mark else "LastPrice") if conditional else "",
        "triggerDirection": (1 if order.rising else 2) if conditional else 0,
        "price": _price(market, order),
        "qty": plain(order.quantity),
        "side": order.side.title(),
        "positionIdx": POSITION_INDEX[order.leg],
        "orderStatus": status(order, quirks),
        "createType": _create_type(order),
        "cancelType": _CANCEL_TYPES.get(ended_by, "UNKNOWN"),
        "rejectReason": _REJECT_REASONS.get(ended_by, "EC_Others") if failed else "EC_NoError",
        "leavesQty": plain(left),
        "leavesValue": plain(left * (order.price or ZERO)),
        "cumExecQty": plain(order.filled),
        "cumExecValue": plain(order.value),
        "cumExecFee": plain(order.fee),
        "timeInForce": "IOC" if order.price is None else _TIME_IN_FORCE[order.time_in_force],
        "orderType": _order_type(order),
        "lastPriceOnCreated": plain(order.last_price),
        "reduceOnly": order.reducing,
        "closeOnTrigger": order.close_on_trigger,
        "smpType": "None",
        "smpGroup": 0,
        "createdTime": str(order.created),
        "updatedTime": str(order.updated),
        "cumFeeDetail": {"USDT": plain(order.fee)} if order.filled else {},
    }


def order_update(market: Market, order: Order, quirks: Quirks) -> Json:
    return order_row(market, order, quirks) | {
        "category": "linear",
        "closedPnl": plain(order.profit - order.fee if order.reducing else ZERO),
        "feeCurrency": "",
        "slippageToleranceType": "UNKNOWN",
        "slippageTolerance": "0",
        "rpiTakerAccess": False,
        "rpiMatchedQty": "0",
    }


def execution_type(fill: Fill) -> str:
    return _EXECUTION_TYPES.get(fill.order.origin, "Trade")


def execution_row(market: Market, fill: Fill) -> Json:
    order, value = fill.order, fill.price * fill.quantity
    return {
        **_UNUSED_IN_EXECUTIONS,
        **ids(order),
        "symbol": order.symbol,
        "closedSize": plain(fill.closed),
        "execFee": plain(fill.fee),
        "execId": _uuid(2, fill.id),
        "execPrice": plain(fill.price),
        "execQty": plain(fill.quantity),
        "execType": execution_type(fill),
        "execValue": plain(value),
        "feeRate": plain(fill.fee / value),
        "markPrice": plain(fill.price),
        "leavesQty": plain(order.remaining),
        "orderPrice": _price(market, order),
        "orderQty": plain(order.quantity),
        "orderType": _order_type(order),
        "stopOrderType": "UNKNOWN" if order.trigger is None else "Stop",
        "side": order.side.title(),
        "execTime": str(fill.time),
        "isMaker": fill.maker,
        "seq": _SEQUENCE + fill.id,
        "createType": _create_type(order),
        "feeCurrency": "USDT",
    }


def funding_row(payment: Payment) -> Json:
    """Funding is listed among the executions, with a side and a quantity, although nothing was traded."""
    size = abs(payment.size)
    return {
        **_UNUSED_IN_EXECUTIONS,
        **dict.fromkeys(("closedSize", "leavesQty", "orderPrice", "orderQty"), "0"),
        "orderId": _uuid(3, payment.id),
        "orderLinkId": "",
        "symbol": payment.symbol,
        "execFee": plain(-payment.amount),
        "execId": _uuid(4, payment.id),
        "execPrice": plain(payment.price),
        "execQty": plain(size),
        "execType": "Funding",
        "execValue": plain(size * payment.price),
        "feeRate": plain(payment.rate),
        "markPrice": plain(payment.price),
        "orderType": "UNKNOWN",
        "stopOrderType": "UNKNOWN",
        "side": "Buy" if payment.size > 0 else "Sell",
        "execTime": str(payment.time),
        "isMaker": False,
        "seq": _SEQUENCE,
        "createType": "",
        "feeCurrency": "USDT",
    }


def position_row(account: MarginAccount, market: Market, position: Position, entry_price_name: str) -> Json:
    value = abs(position.size) * position.entry_price
    liquidation = account.liquidation_price(market, position)
    return {
        **dict.fromkeys(("bustPrice", "leverageSysUpdatedTime", "sessionAvgPrice", "mmrSysUpdatedTime"), ""),
        **dict.fromkeys(("takeProfit", "stopLoss", "trailingStop"), "0"),
        **dict.fromkeys(("positionIM", "positionIMByMp"), plain(value / market.leverage)),
        **dict.fromkeys(("positionMM", "positionMMByMp"), plain(market.maintenance(position))),
        **dict.fromkeys(("curRealisedPnl", "cumRealisedPnl"), plain(position.realised)),
        entry_price_name: plain(position.entry_price),
        "positionIdx": POSITION_INDEX[position.leg],
        "tradeMode": 0,
        "riskId": 1,
        "riskLimitValue": str(market.instrument.notional_cap(market.leverage)),
        "symbol": market.symbol,
        "side": "Buy" if position.size > 0 else "Sell" if position.size else "",
        "size": plain(abs(position.size)),
        "leverage": str(market.leverage),
        "breakEvenPrice": plain(account.break_even(position)),
        "positionValue": plain(value),
        "positionBalance": plain(market.isolated_margin(position)),
        "markPrice": plain(market.mark),
        "unrealisedPnl": plain(market.unrealised(position)),
        "createdTime": str(market.tape.listed),
        "updatedTime": str(position.updated),
        "openTime": position.opened,
        "tpslMode": "Full",
        "liqPrice": plain(liquidation) if liquidation else "",
        "positionStatus": "Normal",
        "adlRankIndicator": 2 if position.size else 0,
        "autoAddMargin": 0,
        "seq": _SEQUENCE + position.last_fill if position.last_fill else -1,
        "isReduceOnly": False,
    }


def _coin_row(coin: str, balance: Decimal, profit: Decimal, price: Decimal) -> Json:
    return {
        **dict.fromkeys(("locked", "bonus", "accruedInterest", "spotBorrow"), "0"),
        **dict.fromkeys(("totalOrderIM", "totalPositionIM", "totalPositionMM"), "0"),
        "coin": coin,
        "equity": plain(balance + profit),
        "usdValue": plain((balance + profit) * price),
        "walletBalance": plain(balance),
        "borrowAmount": plain(max(ZERO, -balance - profit)),
        "availableToWithdraw": "",
        "unrealisedPnl": plain(profit),
        "marginCollateral": True,
        "collateralSwitch": True,
    }


def wallet_row(account: MarginAccount, quirks: Quirks) -> Json:
    """Equity counts each coin in full, and the margin balance only by its collateral ratio."""
    margin, maintenance = plain(account.margin), plain(account.cross_maintenance)
    usdt = _coin_row("USDT", account.wallet, account.unrealised, Decimal(1))
    usdt |= {"totalPositionIM": margin, "totalPositionMM": maintenance}
    others = [_coin_row(name, coin.amount, ZERO, coin.price) for name, coin in account.coins.items() if coin.amount]
    wallet = account.wallet + sum(coin.worth for coin in account.coins.values())
    totals = {
        "totalEquity": plain(wallet + account.unrealised),
        "totalWalletBalance": plain(wallet),
        "totalPerpUPL": plain(account.unrealised),
    }
    margins = {
        "totalMarginBalance": plain(account.equity),
        "totalAvailableBalance": plain(max(ZERO, account.available)),
        "totalInitialMargin": margin,
        "totalMaintenanceMargin": maintenance,
    }
    blank = [] if account.pooled else [*margins, *(totals if quirks.isolated_totals_blank == "all" else ())]
    coins = [usdt, *others] if account.wallet or account.margin else others  # a coin with nothing in it has no row
    return {"accountType": "UNIFIED", **totals, **margins, **dict.fromkeys(blank, ""), "coin": coins}


def transaction_row(item: Fill | Payment) -> Json:
    """A line of the transaction log: a fill, a funding settlement or a transfer."""
    row = dict.fromkeys(("symbol", "category", "tradeId", "orderId", "orderLinkId", "funding", "feeRate"), "")
    row |= dict.fromkeys(("fee", "cashFlow", "qty", "size", "tradePrice"), "0")
    row |= {"transactionTime": str(item.time), "type": transaction_type(item), "currency": "USDT", "side": "None"}
    if isinstance(item, Fill):
        return (
            row
            | ids(item.order)
            | {
                "id": f"trade-{item.id}",
                "symbol": item.order.symbol,
                "category": "linear",
                "side": item.order.side.title(),
                "tradeId": _uuid(2, item.id),
                "qty": plain(item.quantity),
                "tradePrice": plain(item.price),
                "fee": plain(item.fee),
                "cashFlow": plain(item.profit),
                "change": plain(item.profit - item.fee),
            }
        )
    row |= {"id": str(item.id), "change": plain(item.amount), "currency": item.coin}
    if item.kind == "transfer":
        return row | {"cashFlow": plain(item.amount)}
    return row | {
        "symbol": item.symbol,
        "category": "linear",
        "side": "Buy" if item.size > 0 else "Sell",
        "funding": plain(item.amount),
        "qty": plain(abs(item.size)),
        "size": plain(item.size),
        "tradePrice": plain(item.price),
        "feeRate": plain(item.rate),
    }


def transaction_type(item: Fill | Payment) -> str:
    if isinstance(item, Fill):
        return "TRADE"
    return "SETTLEMENT" if item.kind == "funding" else "TRANSFER_IN" if item.amount > 0 else "TRANSFER_OUT"
