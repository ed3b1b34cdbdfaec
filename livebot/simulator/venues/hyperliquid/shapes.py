"""Orders, fills, positions and candles as Hyperliquid writes them."""

from decimal import Decimal
from math import ceil

from livebot.simulator.engine.account import MarginAccount
from livebot.simulator.engine.market import Market
from livebot.simulator.engine.records import ZERO, Fill, Order, Payment, Position
from livebot.simulator.engine.tape import PERIODS, Candle
from livebot.simulator.quirks import Quirks
from livebot.simulator.venues.hyperliquid import errors
from livebot.simulator.venues.hyperliquid.actions import CLOID
from livebot.simulator.wire.messages import Json, plain

INTERVALS = {name: period for name, period in PERIODS.items() if name != "6h"}
FIRST_OID = 500_000_000_000
_TIME_IN_FORCE = {"gtc": "Gtc", "ioc": "Ioc", "fok": "Ioc", "post_only": "Alo"}
_ENDINGS = {
    "client": "canceled",
    "manual": "canceled",
    "venue": "marginCanceled",
    "reduce_only": "reduceOnlyCanceled",
    "self_trade": "selfTradeCanceled",
    "liquidation": "liquidatedCanceled",
    "delisting": "delistedCanceled",
}


def number(value: Decimal) -> str:
    """Replies write a whole number with one decimal, which requests may not."""
    text = plain(value)
    return text if "." in text else f"{text}.0"


def coin(symbol: str) -> str:
    """1000PEPEUSDC is kPEPE."""
    base = symbol[:-4]
    return f"k{base[4:]}" if base.startswith("1000") else base


def cloid(order: Order) -> str | None:
    return f"0x{order.client_id}" if CLOID.fullmatch(order.client_id) else None


def ids(order: Order) -> Json:
    return {"oid": FIRST_OID + order.id} | ({"cloid": name} if (name := cloid(order)) else {})


def status(order: Order, quirks: Quirks) -> str:
    if order.status == "open":
        return "triggered" if order.triggered else "open"
    if order.status == "filled":
        return "filled"
    if order.ended_by == "no_liquidity" and order.filled:
        return quirks.part_filled_ioc_status
    if order.triggered and order.status == "expired" and order.ended_by == "nothing_to_reduce":
        return "reduceOnlyCanceled"
    return _ENDINGS.get(order.ended_by or "") or errors.STATUSES.get(order.ended_by or "", "rejected")


def short_order(order: Order) -> Json:
    """It tells neither the kind of order, nor its trigger, nor whether it is reduce-only."""
    return {
        "coin": coin(order.symbol),
        "side": "B" if order.side == "buy" else "A",
        "limitPx": number(order.price or order.trigger or order.last_price),
        "sz": number(order.remaining),
        "timestamp": order.created,
        "origSz": number(order.quantity),
        **ids(order),
    }


def full_order(order: Order) -> Json:
    kind, tif, condition = "Limit", _TIME_IN_FORCE[order.time_in_force], "N/A"
    if order.trigger is not None:
        kind = "Stop" if order.rising == (order.side == "buy") else "Take Profit"
        kind += " Market" if order.at_market else " Limit"
        level = f"Price {'above' if order.rising else 'below'} {plain(order.trigger)}"
        tif, condition = "Gtc", level if order.waiting else "Triggered"
    elif order.price is None or order.origin not in ("client", "manual"):
        kind, tif = "Market", "FrontendMarket" if order.origin == "manual" else "LiquidationMarket"
    return short_order(order) | {
        "triggerCondition": condition,
        "isTrigger": order.waiting,
        "triggerPx": number(order.trigger if order.trigger and order.waiting else ZERO),
        "children": [],
        "isPositionTpsl": False,
        "reduceOnly": order.reducing,
        "orderType": kind,
        "tif": None if order.waiting else tif,
        "cloid": cloid(order),
    }


def order_state(order: Order, quirks: Quirks, *, full: bool) -> Json:
    written = full_order(order) if full else short_order(order)
    return {"order": written, "status": status(order, quirks), "statusTimestamp": order.updated}


def _direction(fill: Fill) -> str:
    if fill.order.origin in ("adl", "delisting"):
        return "Auto-Deleveraging" if fill.order.origin == "adl" else "Settlement"
    opened, closed = ("Long", "Short") if fill.order.side == "buy" else ("Short", "Long")
    if not fill.closed:
        return f"Open {opened}"
    return f"Close {closed}" if fill.closed == fill.quantity else f"{closed} > {opened}"


def fill_row(fill: Fill, account: str) -> Json:
    order = fill.order
    row = {
        "coin": coin(order.symbol),
        "px": number(fill.price),
        "sz": number(fill.quantity),
        "side": "B" if order.side == "buy" else "A",
        "time": fill.time,
        "startPosition": number(fill.held),
        "dir": _direction(fill),
        "closedPnl": number(fill.profit),
        "hash": f"0x{fill.id:064x}",
        "crossed": not fill.maker,
        "fee": number(fill.fee),
        "tid": fill.id * 0x9E3779B97F4A7C15 % 2**50,  # a hash, so it does not sort by age
        "feeToken": order.symbol[-4:],
        "twapId": None,
        **ids(order),
    }
    if order.origin == "liquidation":
        row["liquidation"] = {"liquidatedUser": account, "markPx": number(fill.price), "method": "market"}
    return row


def funding_row(payment: Payment, samples: int | None = None) -> Json:
    return {
        "coin": coin(payment.symbol),
        "usdc": number(payment.amount),
        "szi": number(payment.size),
        "fundingRate": number(payment.rate),
        "nSamples": samples,
    }


def transfer_row(payment: Payment) -> Json:
    delta = {"type": "deposit" if payment.amount > 0 else "withdraw", "usdc": number(abs(payment.amount))}
    return {"time": payment.time, "hash": f"0x{payment.id:064x}", "delta": delta}


def leverage(market: Market) -> Json:
    return {"type": "isolated" if market.isolated else "cross", "value": market.leverage}


def position_row(account: MarginAccount, market: Market, position: Position) -> Json:
    value, profit = abs(position.size) * market.mark, market.unrealised(position)
    liquidation = account.liquidation_price(market, position)
    row = {
        "coin": coin(market.symbol),
        "szi": number(position.size),
        "leverage": leverage(market),
        "entryPx": number(position.entry_price),
        "positionValue": number(value),
        "unrealizedPnl": number(profit),
        "returnOnEquity": number(profit * market.leverage / abs(position.size) / position.entry_price),
        "liquidationPx": number(liquidation) if liquidation else None,
        "marginUsed": number(value / market.leverage),
        "maxLeverage": market.instrument.brackets[0].leverage,
        "cumFunding": dict.fromkeys(("allTime", "sinceOpen", "sinceChange"), "0.0"),
    }
    return {"type": "oneWay", "position": row}


def candle_row(market: Market, interval: str, candle: Candle) -> Json:
    time, *prices, volume = candle
    return {
        "t": time,
        "T": time + INTERVALS[interval] - 1,
        "s": coin(market.symbol),
        "i": interval,
        **{name: f"{price:.{market.price_places}f}" for name, price in zip("ohlc", prices, strict=True)},
        "v": f"{volume:.3f}",
        "n": ceil(volume),
    }
