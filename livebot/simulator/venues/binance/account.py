"""Endpoints that read and configure the account."""

from decimal import Decimal

from livebot.simulator.dialect.errors import ApiError
from livebot.simulator.dialect.paging import first_or_last
from livebot.simulator.dialect.params import Params
from livebot.simulator.engine import settings
from livebot.simulator.engine.account import MarginAccount
from livebot.simulator.engine.market import Market
from livebot.simulator.engine.records import ZERO, Position
from livebot.simulator.engine.refusals import Refused
from livebot.simulator.engine.rules import DAY
from livebot.simulator.venues.binance import shapes
from livebot.simulator.venues.binance.routes import limit_of, route
from livebot.simulator.venues.binance.venue import BinanceVenue
from livebot.simulator.wire.messages import Json, plain

_INCOME_TYPES = {
    "profit": "REALIZED_PNL",
    "fee": "COMMISSION",
    "funding": "FUNDING_FEE",
    "insurance": "INSURANCE_CLEAR",
    "transfer": "TRANSFER",
}
_DONE = {"code": 200, "msg": "success"}


def _fixed(amount: Decimal) -> str:
    return f"{amount:z.8f}"


def _hedged(venue: BinanceVenue) -> bool:
    return any(market.hedge for market in venue.engine.markets.values())


def _cap(market: Market) -> str:
    return str(market.instrument.notional_cap(market.leverage))


def _position(account: MarginAccount, market: Market, position: Position) -> Json:
    notional = position.size * market.mark
    margin = abs(notional) / market.leverage
    bids, asks = market.resting_value(position.leg)
    order_margin = max(bids, asks) / market.leverage
    isolated = market.isolated_margin(position)
    return {
        "symbol": market.symbol,
        "positionSide": shapes.POSITION_SIDES[position.leg],
        "positionAmt": f"{position.size:z.{market.quantity_places}f}",
        "entryPrice": plain(position.entry_price),
        "breakEvenPrice": plain(account.break_even(position)),
        "markPrice": _fixed(market.mark),
        "unRealizedProfit": _fixed(market.unrealised(position)),
        "liquidationPrice": plain(account.liquidation_price(market, position)),
        "isolatedMargin": plain(isolated + market.unrealised(position) if isolated else ZERO),
        "notional": _fixed(notional),
        "marginAsset": "USDT",
        "isolatedWallet": plain(isolated),
        "initialMargin": _fixed(margin + order_margin),
        "maintMargin": _fixed(market.maintenance(position)),
        "positionInitialMargin": _fixed(margin),
        "openOrderInitialMargin": _fixed(order_margin),
        "adl": 1 if position.size else 0,
        "bidNotional": plain(bids),
        "askNotional": plain(asks),
        "updateTime": position.updated,
    }


def _positions(venue: BinanceVenue, params: Params, *, flat_too: bool) -> list[tuple[Market, Json]]:
    markets = [market for market in venue.markets_of(params) if flat_too or market.positions]
    return [
        (market, _position(venue.engine.account, market, position))
        for market, position in venue.history.read_positions(markets, venue.faults.lag_of("positions"))
        if flat_too or position.size or market.orders
    ]


@route("GET /fapi/v3/positionRisk", "v2/account.position", operation="read_positions", weight=5)
def positions(venue: BinanceVenue, params: Params) -> list[Json]:
    return [row for _, row in _positions(venue, params, flat_too=False)]


@route("GET /fapi/v2/positionRisk", "account.position", operation="read_positions", weight=5)
def positions_with_settings(venue: BinanceVenue, params: Params) -> list[Json]:
    return [
        row
        | {
            "leverage": str(market.leverage),
            "maxNotionalValue": _cap(market),
            "marginType": "isolated" if market.isolated else "cross",
            "isAutoAddMargin": "false",
        }
        for market, row in _positions(venue, params, flat_too=True)
    ]


def _balance(account: MarginAccount, coin: str) -> Json:
    """In Multi-Assets Mode, each row shows all that the account has free, in its own coin."""
    held, free = account.balance(coin), max(ZERO, account.available)
    if coin != "USDT":
        free = free / account.coins[coin].price if account.pooled else held
    return {
        "asset": coin,
        "crossWalletBalance": _fixed(account.cross_wallet if coin == "USDT" else held),
        "crossUnPnl": _fixed(account.cross_profit if coin == "USDT" else ZERO),
        "availableBalance": _fixed(free),
        "maxWithdrawAmount": _fixed(max(ZERO, min(free, held))),
        "marginAvailable": True,
        "updateTime": account.payments[-1].time if account.payments else 0,
    }


@route("GET /fapi/v3/balance", "GET /fapi/v2/balance", "v2/account.balance", operation="read_account", weight=5)
def balance(venue: BinanceVenue, params: Params) -> list[Json]:
    account = venue.engine.account
    return [
        {"accountAlias": "simulator", "balance": _fixed(account.balance(coin))} | _balance(account, coin)
        for coin in ("USDT", *account.coins)
    ]


def _account(venue: BinanceVenue, rows: list[Json]) -> Json:
    """The totals are of USDT alone or, in Multi-Assets Mode, of every coin in USD."""
    account = venue.engine.account
    summed = ("initialMargin", "maintMargin", "positionInitialMargin", "openOrderInitialMargin", "unrealizedProfit")
    for row in rows:
        row["unrealizedProfit"] = row.pop("unRealizedProfit")
    sums = {name: sum((Decimal(row[name]) for row in rows), ZERO) for name in summed}

    def figures(wallet: Decimal, sums: dict[str, Decimal]) -> Json:
        amounts = sums | {"walletBalance": wallet, "marginBalance": wallet + sums["unrealizedProfit"]}
        return {name: _fixed(amount) for name, amount in amounts.items()}

    assets = [
        _balance(account, coin) | figures(account.balance(coin), sums if coin == "USDT" else dict.fromkeys(sums, ZERO))
        for coin in ("USDT", *account.coins)
    ]
    whole = figures(account.wallet + account.collateral, sums)
    whole["crossWalletBalance"] = _fixed(account.cross_wallet + account.collateral)
    whole["crossUnPnl"] = _fixed(account.cross_profit)
    totals = {f"total{name[0].upper()}{name[1:]}": amount for name, amount in whole.items()}
    free = dict.fromkeys(("availableBalance", "maxWithdrawAmount"), _fixed(max(ZERO, account.available)))
    return totals | free | {"assets": assets, "positions": rows}


@route("GET /fapi/v3/account", "v2/account.status", operation="read_account", weight=5)
def account_status(venue: BinanceVenue, params: Params) -> Json:
    return _account(venue, [row for _, row in _positions(venue, params, flat_too=False)])


@route("GET /fapi/v2/account", "account.status", operation="read_account", weight=5)
def account_with_settings(venue: BinanceVenue, params: Params) -> Json:
    rows = [
        row | {"leverage": str(market.leverage), "isolated": market.isolated, "maxNotional": _cap(market)}
        for market, row in _positions(venue, params, flat_too=True)
    ]
    return _permissions(venue) | _account(venue, rows)


def _permissions(venue: BinanceVenue) -> Json:
    allowed = dict.fromkeys(("canTrade", "canDeposit", "canWithdraw"), True)
    return {
        "feeTier": 0,
        **allowed,
        "updateTime": 0,
        "multiAssetsMargin": venue.engine.account.pooled,
        "tradeGroupId": -1,
    }


@route("GET /fapi/v1/accountConfig", operation="read_account", weight=5)
def account_config(venue: BinanceVenue, params: Params) -> Json:
    return _permissions(venue) | {"dualSidePosition": _hedged(venue)}


@route("GET /fapi/v1/positionSide/dual", operation="read_account", weight=30)
def position_mode(venue: BinanceVenue, params: Params) -> Json:
    return {"dualSidePosition": _hedged(venue)}


@route("GET /fapi/v1/multiAssetsMargin", operation="read_account", weight=30)
def asset_mode(venue: BinanceVenue, params: Params) -> Json:
    return {"multiAssetsMargin": venue.engine.account.pooled}


@route("GET /fapi/v1/symbolConfig", operation="read_account", weight=5)
def symbol_config(venue: BinanceVenue, params: Params) -> list[Json]:
    return [
        {
            "symbol": market.symbol,
            "marginType": "ISOLATED" if market.isolated else "CROSSED",
            "isAutoAddMargin": False,
            "leverage": market.leverage,
            "maxNotionalValue": _cap(market),
        }
        for market in venue.markets_of(params)
    ]


@route("GET /fapi/v1/commissionRate", operation="read_account", weight=20)
def commission_rate(venue: BinanceVenue, params: Params) -> Json:
    account = venue.engine.account
    rates = {"makerCommissionRate": plain(account.maker_rate), "takerCommissionRate": plain(account.taker_rate)}
    return {"symbol": venue.market_of(params).symbol} | rates


@route("GET /fapi/v1/leverageBracket", operation="read_account")
def leverage_brackets(venue: BinanceVenue, params: Params) -> list[Json]:
    return [{"symbol": m.symbol, "notionalCoef": 1.0, "brackets": _brackets(m)} for m in venue.markets_of(params)]


def _brackets(market: Market) -> list[Json]:
    instrument = market.instrument
    return [
        {
            "bracket": index + 1,
            "initialLeverage": bracket.leverage,
            "notionalCap": bracket.cap,
            "notionalFloor": instrument.brackets[index - 1].cap if index else 0,
            "maintMarginRatio": float(bracket.maintenance_rate),
            "cum": float(bracket.cap * bracket.maintenance_rate - instrument.maintenance_margin(Decimal(bracket.cap))),
        }
        for index, bracket in enumerate(instrument.brackets)
    ]


@route("GET /fapi/v1/userTrades", operation="read_fills", weight=5)
def trades(venue: BinanceVenue, params: Params) -> list[Json]:
    market, limit, lag = venue.market_of(params), limit_of(params, 500, 1000), venue.faults.lag_of("fills")
    timed = "startTime" in params or "endTime" in params
    if "fromId" in params:
        if timed:
            raise ApiError(-1128, "Combination of optional parameters invalid.")
        first = params.integer("fromId") - shapes.TRADE_IDS
        fills = [fill for fill in venue.history.read_fills(market.symbol, lag) if fill.number >= first]
    else:
        start, end = venue.week_of(params)
        fills = [fill for fill in venue.history.read_fills(market.symbol, lag, start) if fill.time <= end]
    if "orderId" in params:
        number = params.integer("orderId") - shapes.ORDER_IDS
        fills = [fill for fill in fills if fill.order.number == number]
    from_start = "fromId" in params or "startTime" in params
    return [shapes.trade_row(market, fill) for fill in first_or_last(fills, limit, from_start=from_start)]


@route("GET /fapi/v1/income", operation="read_account", weight=30)
def income(venue: BinanceVenue, params: Params) -> list[Json]:
    now, kind = venue.clock.now(), params.text("incomeType", "")
    end = params.integer("endTime", now)
    start = max(params.integer("startTime", max(0, end - 7 * DAY)), now - venue.history.fill_retention)
    payments = [
        payment
        for payment in venue.engine.account.payments_between(start, end)
        if params.symbol in (None, payment.symbol) and kind in ("", _INCOME_TYPES[payment.kind])
    ]
    return [
        {
            "symbol": payment.symbol,
            "incomeType": _INCOME_TYPES[payment.kind],
            "income": _fixed(payment.amount),
            "asset": payment.coin,
            "info": _INCOME_TYPES[payment.kind],
            "time": payment.time,
            "tranId": 5_500_000_000 + payment.id,
            "tradeId": str(shapes.TRADE_IDS + payment.fill_number) if payment.fill_number else "",
        }
        for payment in payments[: limit_of(params, 100, 1000)]
    ]


@route("POST /fapi/v1/leverage", operation="configure")
def set_leverage(venue: BinanceVenue, params: Params) -> Json:
    market = venue.market_of(params)
    settings.set_leverage(venue.engine.account, market, params.integer("leverage"))
    venue.account_stream.on_leverage(market)
    return {"symbol": market.symbol, "leverage": market.leverage, "maxNotionalValue": _cap(market)}


@route("POST /fapi/v1/marginType", operation="configure")
def set_margin_type(venue: BinanceVenue, params: Params) -> Json:
    market, isolated = venue.market_of(params), params.choice("marginType", {"ISOLATED": True, "CROSSED": False})
    if isolated == market.isolated:
        raise ApiError(-4046, "No need to change margin type.")
    if isolated and venue.engine.account.pooled:
        raise ApiError(-4168, "Unable to adjust to isolated-margin mode under the Multi-Assets mode.")
    try:
        settings.set_isolated([market], isolated)
    except Refused as refusal:
        code, obstacle = (-4047, "open orders") if refusal.cause == "has_orders" else (-4048, "position")
        raise ApiError(code, f"Margin type cannot be changed if there exists {obstacle}.") from None
    return _DONE


@route("POST /fapi/v1/positionSide/dual", operation="configure")
def set_position_mode(venue: BinanceVenue, params: Params) -> Json:
    params.text("dualSidePosition")
    hedge = params.flag("dualSidePosition")
    if hedge == _hedged(venue):
        raise ApiError(-4059, "No need to change position side.")
    settings.set_hedge(venue.engine.markets.values(), hedge)
    return _DONE


@route("POST /fapi/v1/listenKey", "userDataStream.start", operation="listen_key", access="key")
def start_stream(venue: BinanceVenue, params: Params) -> Json:
    return {"listenKey": venue.account_stream.renew_key()}


@route("PUT /fapi/v1/listenKey", "userDataStream.ping", operation="listen_key", access="key")
def keep_stream(venue: BinanceVenue, params: Params) -> Json:
    if not venue.account_stream.key:
        raise ApiError(-1125, "This listenKey does not exist.")
    return {"listenKey": venue.account_stream.renew_key()}


@route("DELETE /fapi/v1/listenKey", "userDataStream.stop", operation="listen_key", access="key")
def stop_stream(venue: BinanceVenue, params: Params) -> Json:
    venue.account_stream.expire_key(silently=True)
    return {}
