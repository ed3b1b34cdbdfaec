"""Positions, balances and bills as OKX writes them."""

from decimal import Decimal
from zlib import crc32

from livebot.simulator.engine.account import MarginAccount
from livebot.simulator.engine.market import Market
from livebot.simulator.engine.matching import Engine
from livebot.simulator.engine.records import ZERO, Payment, Position
from livebot.simulator.venues.okx.contracts import contracts, instrument_id
from livebot.simulator.venues.okx.filing import margin_mode
from livebot.simulator.venues.okx.order_rows import blank, is_forced
from livebot.simulator.wire.messages import Json, plain

_BILL_IDS = 4_400_000_000_000_000_000
_POSITION = blank("baseBal baseBorrowed baseInterest quoteBal quoteBorrowed quoteInterest bizRefId bizRefType posCcy")
_POSITION |= blank("deltaBS deltaPA gammaBS gammaPA thetaBS thetaPA vegaBS vegaPA optVal hedgedPos interest liab")
_POSITION |= blank("liabCcy pendingCloseOrdLiabVal spotInUseAmt spotInUseCcy clSpotInUseAmt maxSpotInUseAmt")
_POSITION |= blank("nonSettleAvgPx settledPnl") | dict.fromkeys(("fee", "fundingFee", "liqPenalty"), "0")
_POSITION |= {"instType": "SWAP", "ccy": "USDT", "usdPx": "1", "adl": "1", "closeOrderAlgo": []}


def position_row(engine: Engine, market: Market, position: Position) -> Json:
    account, size = engine.account, abs(position.size)
    worth, profit, maintenance = size * market.mark, market.unrealised(position), market.maintenance(position)
    margin = market.isolated_margin(position) if market.isolated else worth / market.leverage
    held = {
        "avgPx": position.entry_price,
        "bePx": account.break_even(position),
        "liqPx": account.liquidation_price(market, position),
        "margin" if market.isolated else "imr": margin,
        "mgnRatio": account.margin_buffer(market, position) / maintenance + 1 if size else ZERO,
    }
    last = engine.history.fills[position.last_fill - 1] if position.last_fill else None
    return {
        **_POSITION,
        **blank("margin imr"),
        **{name: plain(value) if value and size else "" for name, value in held.items()},
        **dict.fromkeys(("markPx", "idxPx", "last"), plain(market.mark)),
        **dict.fromkeys(("upl", "uplLastPx"), plain(profit)),
        **dict.fromkeys(("uplRatio", "uplRatioLastPx"), plain(profit / margin) if size else ""),
        **dict.fromkeys(("pnl", "realizedPnl"), plain(position.realised)),
        "instId": instrument_id(market.symbol),
        "posId": str(crc32(f"{market.symbol}{position.leg}{market.isolated}".encode())),
        "posSide": position.leg,
        "mgnMode": margin_mode(market.isolated),
        "pos": contracts(market, position.size if position.leg == "net" else size),
        "availPos": contracts(market, size),
        "lever": str(market.leverage),
        "mmr": plain(maintenance),
        "notionalUsd": plain(worth),
        "tradeId": "0" if last is None or is_forced(last.order) else str(last.number),
        "cTime": str(position.opened or position.updated),
        "uTime": str(position.updated),
    }


def balance_row(account: MarginAccount, now: int) -> Json:
    """An isolated position's margin has left the cash balance. Most totals exist only where coins are pooled."""
    isolated = account.isolated + account.isolated_profit
    usdt = _coin_row("USDT", account.cross_wallet, account.wallet + account.unrealised, Decimal(1), now)
    free = plain(max(ZERO, account.available - account.collateral))
    usdt |= {"availEq": free, "availBal": free, "frozenBal": plain(account.margin - account.isolated)}
    usdt |= {"upl": plain(account.unrealised), "isoEq": plain(isolated), "isoUpl": plain(account.isolated_profit)}
    coins = [_coin_row(name, coin.amount, coin.amount, coin.price, now) for name, coin in account.coins.items()]
    pooled = {
        "adjEq": account.equity,
        "availEq": account.equity,
        "imr": account.margin,
        "mmr": account.cross_maintenance,
        "upl": account.cross_profit,
    }
    return {
        **{name: plain(value) if account.pooled else "" for name, value in pooled.items()},
        "totalEq": plain(account.wallet + account.unrealised + sum(coin.worth for coin in account.coins.values())),
        "isoEq": plain(isolated),
        "uTime": str(now),
        "details": [row for row in (usdt, *coins) if (row["eq"], row["cashBal"]) != ("0", "0")],
    }


def _coin_row(name: str, cash: Decimal, equity: Decimal, price: Decimal, now: int) -> Json:
    row = {"ccy": name, "cashBal": plain(cash), "eq": plain(equity), "eqUsd": plain(equity * price), "uTime": str(now)}
    row |= dict.fromkeys(("availBal", "availEq"), plain(cash))
    return row | dict.fromkeys(("frozenBal", "upl", "isoEq", "isoUpl"), "0")


def bill_id(payment: Payment) -> int:
    return _BILL_IDS + payment.id


def bill_row(engine: Engine, payment: Payment) -> Json:
    """Funding or a transfer. An isolated position pays its funding from its own margin."""
    row = {"billId": str(bill_id(payment)), "ccy": payment.coin, "ts": str(payment.time), "fee": "0"}
    row |= {"balChg": plain(payment.amount), "posBalChg": "0"}
    if payment.kind == "transfer":
        return row | blank("instType instId mgnMode") | {"type": "1", "subType": "11" if payment.amount > 0 else "12"}
    market = engine.markets[payment.symbol]
    if market.isolated:
        row |= {"balChg": "0", "posBalChg": plain(payment.amount)}
    return row | {
        "type": "8",
        "subType": "174" if payment.amount > 0 else "173",
        "instType": "SWAP",
        "instId": instrument_id(payment.symbol),
        "mgnMode": margin_mode(market.isolated),
        "sz": contracts(market, abs(payment.size)),
        "px": plain(payment.price),
        "pnl": plain(payment.amount),
    }
