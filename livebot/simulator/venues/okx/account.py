"""Endpoints that read and configure the account."""

from livebot.simulator.dialect.params import Params
from livebot.simulator.engine import settings
from livebot.simulator.engine.market import Market
from livebot.simulator.engine.refusals import Refused
from livebot.simulator.engine.rules import DAY
from livebot.simulator.venues.okx import errors
from livebot.simulator.venues.okx.account_rows import balance_row, bill_id, bill_row, position_row
from livebot.simulator.venues.okx.contracts import engine_symbol, instrument_id
from livebot.simulator.venues.okx.filing import margin_mode
from livebot.simulator.venues.okx.order_requests import ISOLATED
from livebot.simulator.venues.okx.private_stream import USER_ID
from livebot.simulator.venues.okx.routes import page, route, swaps_asked_for
from livebot.simulator.venues.okx.venue import FUTURES_MODE, MULTI_CURRENCY_MODE, OkxVenue
from livebot.simulator.wire.messages import Json, plain

_BILL_TYPES = {"funding": "8", "transfer": "1"}


def _named_markets(venue: OkxVenue, params: Params) -> list[Market]:
    return [venue.engine.market(engine_symbol(name) or "") for name in params.text("instId").split(",")]


@route("GET /api/v5/account/positions", operation="read_positions", limit=10)
def positions(venue: OkxVenue, params: Params) -> list[Json]:
    """A flat position is listed only if its instrument is named, and it has once been open."""
    named = "instId" in params
    markets = _named_markets(venue, params) if named else [m for m in venue.engine.markets.values() if m.positions]
    legs = venue.history.read_positions(markets if swaps_asked_for(params) else [], venue.faults.lag_of("positions"))
    return [position_row(venue.engine, market, held) for market, held in legs if held.size or (named and held.updated)]


@route("GET /api/v5/account/balance", operation="read_account", limit=10)
def balance(venue: OkxVenue, params: Params) -> list[Json]:
    row = balance_row(venue.engine.account, venue.clock.now())
    if "ccy" in params:
        row["details"] = [coin for coin in row["details"] if coin["ccy"] in params.text("ccy").split(",")]
    return [row]


def _bills(venue: OkxVenue, params: Params, days: int) -> list[Json]:
    now = venue.clock.now()
    start, end = max(params.integer("begin", 0), now - days * DAY), params.integer("end", now)
    found = [
        payment
        for payment in venue.engine.account.payments_between(start, end)
        if payment.kind in _BILL_TYPES
        and params.text("type", "") in ("", _BILL_TYPES[payment.kind])
        and params.symbol in (None, payment.symbol)
    ]
    return [bill_row(venue.engine, payment) for payment in page(params, found, bill_id)]


route("GET /api/v5/account/bills", operation="read_account", limit=10)(lambda v, p: _bills(v, p, 7))
route("GET /api/v5/account/bills-archive", operation="read_account", limit=5)(lambda v, p: _bills(v, p, 90))


@route("GET /api/v5/account/config", operation="read_account", limit=5)
def config(venue: OkxVenue, params: Params) -> list[Json]:
    hedge = any(market.hedge for market in venue.engine.markets.values())
    modes = {"acctLv": venue.account_mode, "posMode": "long_short_mode" if hedge else "net_mode"}
    return [modes | {"uid": USER_ID, "mainUid": USER_ID, "perm": "read_only,trade", "acctStpMode": "cancel_maker"}]


@route("GET /api/v5/account/trade-fee", operation="read_account", limit=5)
def fee_rates(venue: OkxVenue, params: Params) -> list[Json]:
    account = venue.engine.account
    return [{"instType": "SWAP", "makerU": plain(-account.maker_rate), "takerU": plain(-account.taker_rate)}]


def _leverage_rows(venue: OkxVenue, market: Market, isolated: bool) -> list[Json]:
    row = {"instId": instrument_id(market.symbol), "mgnMode": margin_mode(isolated)}
    return [row | {"posSide": leg, "lever": str(venue.leverage(market, isolated=isolated))} for leg in market.legs]


@route("GET /api/v5/account/leverage-info", operation="read_account", limit=20)
def leverage(venue: OkxVenue, params: Params) -> list[Json]:
    isolated = params.choice("mgnMode", ISOLATED)
    return [row for market in _named_markets(venue, params) for row in _leverage_rows(venue, market, isolated)]


@route("POST /api/v5/account/set-leverage", operation="configure", limit=20)
def set_leverage(venue: OkxVenue, params: Params) -> list[Json]:
    """OKX sets it for each leg of an isolated hedge. Here the legs share one."""
    market, isolated, wanted = venue.market_of(params), params.choice("mgnMode", ISOLATED), params.integer("lever")
    if isolated and market.hedge:
        params.choice("posSide", {"long": None, "short": None})
    if isolated == market.isolated:
        settings.set_leverage(venue.engine.account, market, wanted)
    elif wanted < 1 or not market.instrument.notional_cap(wanted):
        raise Refused("bad_leverage")
    else:
        venue.idle_leverage[market.symbol] = wanted
    return _leverage_rows(venue, market, isolated)[:1]


@route("POST /api/v5/account/set-position-mode", operation="configure", limit=5)
def set_position_mode(venue: OkxVenue, params: Params) -> list[Json]:
    hedge = params.choice("posMode", {"net_mode": False, "long_short_mode": True})
    if hedge and venue.account_mode not in (FUTURES_MODE, MULTI_CURRENCY_MODE):
        raise errors.refusal(51010, "You can't complete this request under your current account mode.")
    settings.set_hedge(venue.engine.markets.values(), hedge)
    return [{"posMode": params.text("posMode")}]
