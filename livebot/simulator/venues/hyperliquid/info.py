"""`POST /info`: every read. None is signed, and an address that the venue does not know reads as an empty account."""

from decimal import Decimal
from functools import partial
from typing import NamedTuple

from msgspec import structs

from livebot.simulator.dialect.errors import ApiError
from livebot.simulator.dialect.params import Params
from livebot.simulator.dialect.routing import Router
from livebot.simulator.engine.instrument import places
from livebot.simulator.engine.market import Market
from livebot.simulator.engine.records import ZERO, Fill, Order, Payment
from livebot.simulator.engine.rules import DAY
from livebot.simulator.engine.tape import bar_start
from livebot.simulator.venues.hyperliquid import errors, shapes
from livebot.simulator.venues.hyperliquid.exchange import named_orders
from livebot.simulator.venues.hyperliquid.shapes import number
from livebot.simulator.venues.hyperliquid.venue import HyperliquidVenue
from livebot.simulator.venues.hyperliquid.wallets import OWNER
from livebot.simulator.wire.messages import Json

_TOKENS = ("USDC", "USDT")
_FIRST_TABLE = 50
_BARS_KEPT, _FILLS_KEPT, _FILL_PAGE, _PAGE = 5_000, 10_000, 2_000, 500
_FUNDING_LATENESS = 41  # ms after the hour


class Terms(NamedTuple):
    weight: int = 20
    rows_per_weight: int = 0  # of the reply


route = Router(Terms, (0, "Not Found"))
market_read = partial(route, operation="read_market")
account_read = partial(route, operation="read_account")


def _market(venue: HyperliquidVenue, params: Params) -> Market:
    if market := venue.market_named(params.text("coin")):
        return market
    raise ApiError(0, "null", 500)


def _owns(venue: HyperliquidVenue, params: Params) -> bool:
    if len(params.text("user")) != len(OWNER):
        raise errors.malformed()
    return venue.is_account(params.text("user"))


def _quote(venue: HyperliquidVenue) -> str:
    return next(iter(venue.engine.markets.values())).instrument.quote


def _span(venue: HyperliquidVenue, params: Params) -> tuple[int, int]:
    return params.integer("startTime"), params.integer("endTime", venue.clock.now() + _FUNDING_LATENESS)


@market_read("exchangeStatus", weight=2)
def exchange_status(venue: HyperliquidVenue, params: Params) -> Json:
    return {"specialStatuses": None, "time": venue.clock.wall()}


@market_read("meta")
def meta(venue: HyperliquidVenue, params: Params) -> Json:
    universe, tables = [], []
    for table, market in enumerate(venue.engine.markets.values(), _FIRST_TABLE):
        rules = market.instrument
        row = {"szDecimals": places(rules.step), "name": shapes.coin(market.symbol), "marginTableId": table}
        row["maxLeverage"] = rules.brackets[0].leverage
        universe.append(row | ({"isDelisted": True} if rules.status == "delisted" else {}))
        floors = [0, *(bracket.cap for bracket in rules.brackets)]
        pairs = zip(floors, rules.brackets, strict=False)
        tiers = [{"lowerBound": f"{floor}.0", "maxLeverage": bracket.leverage} for floor, bracket in pairs]
        tables.append([table, {"description": "", "marginTiers": tiers}])
    return {"universe": universe, "marginTables": tables, "collateralToken": _TOKENS.index(_quote(venue))}


@market_read("metaAndAssetCtxs")
def meta_and_contexts(venue: HyperliquidVenue, params: Params) -> list[object]:
    def context(market: Market) -> Json:
        _, first, _, _, last, volume = venue.last_day(market)
        listed = market.instrument.status != "delisted"
        return {
            **dict.fromkeys(("markPx", "oraclePx"), number(market.mark)),
            "midPx": number(market.price) if listed else None,
            "impactPxs": [number(market.price)] * 2 if listed else None,
            "premium": "0.0" if listed else None,
            "prevDayPx": f"{first:.{market.price_places}f}",
            "funding": number(market.funding_rate),
            "openInterest": f"{market.open_interest(venue.clock.now()):.1f}",
            "dayNtlVlm": f"{volume * last:.4f}",
            "dayBaseVlm": f"{volume:.3f}",
        }

    return [meta(venue, params), [context(market) for market in venue.engine.markets.values()]]


@market_read("spotMeta")
def spot_meta(venue: HyperliquidVenue, params: Params) -> Json:
    tokens = [{"name": name, "index": index, "szDecimals": 8, "weiDecimals": 8} for index, name in enumerate(_TOKENS)]
    return {"universe": [], "tokens": tokens}


@market_read("perpDexs")
def dexes(venue: HyperliquidVenue, params: Params) -> list[None]:
    return [None]


@market_read("allMids", weight=2)
def mids(venue: HyperliquidVenue, params: Params) -> Json:
    return {shapes.coin(market.symbol): number(market.price) for market in venue.engine.markets.values()}


@route("candleSnapshot", operation="read_bars", rows_per_weight=60)
def candles(venue: HyperliquidVenue, params: Params) -> list[Json]:
    market, period = _market(venue, params), params.choice("interval", shapes.INTERVALS)
    if not market.tape.serves(period):
        raise ApiError(0, "The simulator has no bars of this interval", 422)
    forming = bar_start(market.tape.start, period)
    start = max(bar_start(params.integer("startTime"), period), forming - (_BARS_KEPT - 1) * period)
    found = venue.read_candles(market, period, start, params.optional_integer("endTime"), _BARS_KEPT, newest=False)
    quirks = venue.quirks
    return [
        shapes.candle_row(market, params.text("interval"), candle)
        for candle in found
        if candle[5] or (quirks.bar_opens_without_trade and (candle[0] >= forming or quirks.empty_bars_pushed))
    ]


@market_read("fundingHistory", rows_per_weight=20)
def funding_history(venue: HyperliquidVenue, params: Params) -> list[Json]:
    market, (start, end) = _market(venue, params), _span(venue, params)
    name = shapes.coin(market.symbol)
    return [
        {"coin": name, "fundingRate": number(rate), "premium": "0.0", "time": time + _FUNDING_LATENESS}
        for time, rate in market.funding_history(start - _FUNDING_LATENESS, end - _FUNDING_LATENESS)[:_PAGE]
    ]


def _unified(venue: HyperliquidVenue) -> bool:
    return venue.abstraction in ("unifiedAccount", "portfolioMargin")


@route("clearinghouseState", operation="read_positions", weight=2)
def state(venue: HyperliquidVenue, params: Params) -> Json:
    account, owns = venue.engine.account, _owns(venue, params)
    markets = [market for market in venue.engine.markets.values() if owns and market.positions]
    held = [(m, p) for m, p in venue.history.read_positions(markets, venue.faults.lag_of("positions")) if p.size]
    counted = owns and not _unified(venue)  # a unified account's money shows in its spot state
    value = account.wallet + sum((market.unrealised(position) for market, position in held), ZERO) if counted else ZERO
    summary = {
        "accountValue": number(value),
        "totalNtlPos": number(sum((abs(position.size) * market.mark for market, position in held), ZERO)),
        "totalRawUsd": number(value - sum((position.size * market.mark for market, position in held), ZERO)),
        "totalMarginUsed": number(account.margin if counted else ZERO),
    }
    return {
        "marginSummary": summary,
        "crossMarginSummary": summary,
        "crossMaintenanceMarginUsed": number(account.cross_maintenance if counted else ZERO),
        "withdrawable": number(max(account.available, ZERO) if counted else ZERO),
        "assetPositions": [shapes.position_row(account, *each) for each in held],
        "time": venue.clock.now(),
    }


@account_read("spotClearinghouseState", weight=2)
def spot_state(venue: HyperliquidVenue, params: Params) -> Json:
    account, quote = venue.engine.account, _quote(venue)
    if not (_owns(venue, params) and _unified(venue)):
        return {"balances": []}
    total = account.wallet + (account.unrealised if venue.quirks.spot_total_includes_profit else ZERO)
    amounts = {"total": number(total), "hold": number(account.margin), "entryNtl": "0.0"}
    return {"balances": [{"coin": quote, "token": _TOKENS.index(quote), **amounts}]}


@account_read("userAbstraction")
def abstraction(venue: HyperliquidVenue, params: Params) -> str:
    return venue.abstraction if _owns(venue, params) else "default"


@account_read("activeAssetData")
def asset_settings(venue: HyperliquidVenue, params: Params) -> Json:
    market = _market(venue, params)
    free = max(venue.engine.account.available, ZERO) if _owns(venue, params) else ZERO
    step = market.instrument.step
    return {
        "user": params.text("user"),
        "coin": params.text("coin"),
        "leverage": shapes.leverage(market),
        "maxTradeSzs": [number(free * market.leverage / market.mark // step * step)] * 2,
        "availableToTrade": [number(free)] * 2,
        "markPx": number(market.mark),
    }


def _agents(venue: HyperliquidVenue) -> dict[str, int | None]:
    return {} if venue.faults.key_revoked else venue.wallets.live_agents(venue.clock.wall())


@account_read("userRole", weight=60)
def role(venue: HyperliquidVenue, params: Params) -> Json:
    user = params.text("user").lower()
    if user == OWNER:
        return {"role": "user"}
    if user == venue.wallets.account:
        return {"role": "subAccount", "data": {"master": OWNER}}
    return {"role": "agent", "data": {"user": OWNER}} if user in _agents(venue) else {"role": "missing"}


@account_read("extraAgents")
def extra_agents(venue: HyperliquidVenue, params: Params) -> list[Json]:
    agents = _agents(venue) if params.text("user").lower() == OWNER else {}
    return [{"name": "bot", "address": address, "validUntil": until} for address, until in agents.items()]


@account_read("userRateLimit")
def rate_limit(venue: HyperliquidVenue, params: Params) -> Json:
    budget = venue.budget if _owns(venue, params) else type(venue.budget)()
    counts = {"nRequestsUsed": budget.used, "nRequestsCap": budget.cap, "nRequestsSurplus": 0}
    return {"cumVlm": number(budget.volume), **counts}


def _open_orders(venue: HyperliquidVenue, params: Params) -> list[Order]:
    return venue.history.read_open(None, venue.faults.lag_of("open_orders"))[::-1] if _owns(venue, params) else []


@route("openOrders", operation="read_open_orders")
def open_orders(venue: HyperliquidVenue, params: Params) -> list[Json]:
    return [shapes.short_order(order) for order in _open_orders(venue, params)]


@route("frontendOpenOrders", operation="read_open_orders")
def open_orders_in_full(venue: HyperliquidVenue, params: Params) -> list[Json]:
    return [shapes.full_order(order) for order in _open_orders(venue, params)]


@route("orderStatus", operation="read_order", weight=2)
def order_status(venue: HyperliquidVenue, params: Params) -> Json:
    oid = params.values.get("oid")
    if not (isinstance(oid, int) or (isinstance(oid, str) and len(oid) == 34)):
        raise errors.malformed()
    found = venue.history.read(named_orders(venue, oid), venue.faults.lag_of("orders"))
    if not (found and _owns(venue, params)):
        return {"status": "unknownOid"}
    order = found[-1 if venue.quirks.reused_id_finds == "newest" else 0]
    return {"status": "order", "order": shapes.order_state(order, venue.quirks, full=True)}


@route("historicalOrders", operation="read_order", rows_per_weight=20)
def order_history(venue: HyperliquidVenue, params: Params) -> list[Json]:
    """One row for each change of state, newest first."""
    states = []
    for order in venue.history.read(venue.history.orders.values(), 0) if _owns(venue, params) else ():
        if order.status != "open" and order.ended_by not in errors.STATUSES:
            states.append(structs.replace(order, status="open", filled=ZERO, triggered=0, updated=order.created))
        states.append(order)
    states.sort(key=lambda order: -order.updated)
    return [shapes.order_state(order, venue.quirks, full=True) for order in states[:_FILL_PAGE]]


def kept_fills(venue: HyperliquidVenue, start: int = 0) -> list[Fill]:
    oldest = len(venue.history.fills) - _FILLS_KEPT
    fills = venue.history.read_fills(None, venue.faults.lag_of("fills"), start)
    return [fill for fill in fills if fill.id > oldest and venue.shows(fill)]


@route("userFills", operation="read_fills", rows_per_weight=20)
def last_fills(venue: HyperliquidVenue, params: Params) -> list[Json]:
    fills = kept_fills(venue)[::-1][:_FILL_PAGE] if _owns(venue, params) else []
    return [shapes.fill_row(fill, venue.wallets.account) for fill in fills]


@route("userFillsByTime", operation="read_fills", rows_per_weight=20)
def fills_by_time(venue: HyperliquidVenue, params: Params) -> list[Json]:
    start, end = _span(venue, params)
    fills = [fill for fill in kept_fills(venue, start) if fill.time <= end] if _owns(venue, params) else []
    return [shapes.fill_row(fill, venue.wallets.account) for fill in fills[:_FILL_PAGE]]


@account_read("userFunding", rows_per_weight=20)
def user_funding(venue: HyperliquidVenue, params: Params) -> list[Json]:
    """Old payments come summed for each day, stamped at its midnight."""
    start, end = _span(venue, params)
    summed_before = bar_start(venue.clock.now(), DAY) - venue.quirks.funding_summed_after_days * DAY
    groups: dict[tuple[int, str], list[Payment]] = {}
    for paid in venue.engine.account.payments if _owns(venue, params) else ():
        if paid.kind == "funding":
            time = bar_start(paid.time, DAY) if paid.time < summed_before else paid.time
            groups.setdefault((time, paid.symbol), []).append(paid)
    rows = []
    for (time, _), payments in groups.items():
        if start <= time <= end:
            total = structs.replace(payments[0], amount=sum((paid.amount for paid in payments), Decimal(0)))
            delta = {"type": "funding"} | shapes.funding_row(total, len(payments) if time < summed_before else None)
            rows.append({"time": time, "hash": f"0x{0:064x}", "delta": delta})
    return rows[:_PAGE]
