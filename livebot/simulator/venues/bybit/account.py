"""Endpoints that read and configure the account."""

from livebot.simulator.dialect.params import Params
from livebot.simulator.engine import settings
from livebot.simulator.engine.records import Fill, Payment
from livebot.simulator.venues.bybit import errors, shapes
from livebot.simulator.venues.bybit.routes import limit_of, page, route, scoped_markets
from livebot.simulator.venues.bybit.venue import BybitVenue
from livebot.simulator.wire.messages import API_KEY, Json, plain


@route("GET /v5/position/list", operation="read_positions")
def positions(venue: BybitVenue, params: Params) -> Json:
    """Flat legs are listed only for a symbol that is asked for by name."""
    named = "symbol" in params
    markets = scoped_markets(venue, params)
    places = {market.symbol: place for place, market in enumerate(markets)}
    legs = venue.history.read_positions([m for m in markets if named or m.positions], venue.faults.lag_of("positions"))
    return page(
        params,
        [(market, position) for market, position in legs if named or position.size],
        lambda leg: -3 * places[leg[0].symbol] - shapes.POSITION_INDEX[leg[1].leg],
        lambda leg: shapes.position_row(venue.engine.account, *leg, "avgPrice"),
        limit_of(params, 20, 200),
    )


def _age(item: Fill | Payment) -> int:
    return (item.time << 32) + 2 * item.id + isinstance(item, Fill)


def _funding_payments(venue: BybitVenue, params: Params) -> list[Payment]:
    start, end = venue.week_of(params)
    return [
        payment
        for payment in venue.engine.account.payments_between(start, end)
        if payment.kind == "funding" and params.symbol in (None, payment.symbol)
    ]


@route("GET /v5/execution/list", operation="read_fills")
def executions(venue: BybitVenue, params: Params) -> Json:
    start, end = venue.week_of(params)
    symbol = venue.market_of(params).symbol if "symbol" in params else None
    fills = [fill for fill in venue.history.read_fills(symbol, venue.faults.lag_of("fills"), start) if fill.time <= end]
    kind = params.text("execType", "")
    funding = _funding_payments(venue, params) if kind in ("", "Funding") else []
    if "orderId" in params:
        fills, funding = [fill for fill in fills if shapes.order_id(fill.order) == params.text("orderId")], []
    elif "orderLinkId" in params:
        fills, funding = [fill for fill in fills if fill.order.client_id == params.text("orderLinkId")], []
    items: list[Fill | Payment] = [*(fill for fill in fills if kind in ("", shapes.execution_type(fill))), *funding]

    def write(item: Fill | Payment) -> Json:
        if isinstance(item, Payment):
            return shapes.funding_row(item)
        return shapes.execution_row(venue.engine.markets[item.order.symbol], item)

    return page(params, items, _age, write, limit_of(params, 50, 100))


@route("GET /v5/account/transaction-log", operation="read_account", per_second=25, categorised=False)
def transactions(venue: BybitVenue, params: Params) -> Json:
    start, end = venue.week_of(params)
    items: list[Fill | Payment] = [
        *(fill for fill in venue.history.read_fills(None, 0, start) if fill.time <= end),
        *(paid for paid in venue.engine.account.payments_between(start, end) if paid.kind in ("funding", "transfer")),
    ]
    wanted = {name: params.text(name) for name in ("type", "currency", "category", "symbol") if name in params}
    items = [item for item in items if wanted.get("type") in (None, shapes.transaction_type(item))]
    chosen = [item for item in items if wanted.items() <= shapes.transaction_row(item).items()]
    return page(params, chosen, _age, shapes.transaction_row, limit_of(params, 20, 50))


@route("GET /v5/account/wallet-balance", operation="read_account", categorised=False)
def wallet(venue: BybitVenue, params: Params) -> Json:
    params.choice("accountType", {"UNIFIED": None})
    row = shapes.wallet_row(venue.engine.account, venue.quirks)
    if "coin" in params:
        row["coin"] = [coin for coin in row["coin"] if coin["coin"] in params.text("coin").split(",")]
    return {"list": [row]}


@route("GET /v5/account/info", operation="read_account", categorised=False)
def account_info(venue: BybitVenue, params: Params) -> Json:
    isolated = any(market.isolated for market in venue.engine.markets.values())
    return {
        "unifiedMarginStatus": 6,
        "marginMode": "ISOLATED_MARGIN" if isolated else "REGULAR_MARGIN",
        "isMasterTrader": False,
        "spotHedgingStatus": "OFF",
        "updatedTime": "0",
    }


@route("GET /v5/user/query-api", operation="read_account", per_second=10, categorised=False)
def key_info(venue: BybitVenue, params: Params) -> Json:
    permissions = {"ContractTrade": ["Order", "Position"], "Derivatives": ["DerivativesTrade"], "Wallet": []}
    return {"apiKey": API_KEY, "readOnly": 0, "permissions": permissions, "ips": ["*"], "unified": 0, "uta": 1}


@route("GET /v5/account/fee-rate", operation="read_account", per_second=10)
def fee_rates(venue: BybitVenue, params: Params) -> Json:
    account = venue.engine.account
    rates = {"takerFeeRate": plain(account.taker_rate), "makerFeeRate": plain(account.maker_rate)}
    return {"list": [{"symbol": market.symbol} | rates for market in venue.markets_of(params)]}


@route("POST /v5/position/set-leverage", operation="configure", per_second=10)
def set_leverage(venue: BybitVenue, params: Params) -> Json:
    market, leverage = venue.market_of(params), params.decimal("buyLeverage")
    if leverage != params.decimal("sellLeverage") or leverage % 1:
        raise errors.malformed("leverage")
    if leverage == market.leverage:
        raise errors.refusal(110043, "leverage not modified")
    settings.set_leverage(venue.engine.account, market, int(leverage))
    return {}


@route("POST /v5/position/switch-mode", operation="configure", per_second=10)
def set_position_mode(venue: BybitVenue, params: Params) -> Json:
    hedge = params.choice("mode", {"0": False, "3": True})
    changing = [market for market in scoped_markets(venue, params, "coin") if market.hedge != hedge]
    if not changing:
        raise errors.refusal(110025, "Position mode is not modified")
    settings.set_hedge(changing, hedge)
    return {}


@route("POST /v5/account/set-margin-mode", operation="configure", per_second=10, categorised=False)
def set_margin_mode(venue: BybitVenue, params: Params) -> Json:
    isolated = params.choice("setMarginMode", {"ISOLATED_MARGIN": True, "REGULAR_MARGIN": False})
    settings.set_isolated([market for market in venue.engine.markets.values() if market.isolated != isolated], isolated)
    venue.engine.account.pooled = not isolated
    return {"reasons": []}
