"""Public endpoints."""

from collections.abc import Callable
from decimal import Decimal
from functools import partial

from livebot.simulator.dialect.params import Params
from livebot.simulator.engine.market import Market
from livebot.simulator.engine.refusals import Refused
from livebot.simulator.engine.rules import DAY
from livebot.simulator.engine.tape import PERIODS, Candle, bar_start
from livebot.simulator.venues.okx import errors
from livebot.simulator.venues.okx.contracts import contract_value, contracts, engine_symbol, family, instrument_id
from livebot.simulator.venues.okx.order_rows import blank
from livebot.simulator.venues.okx.routes import limit_of, page, route, swaps_asked_for
from livebot.simulator.venues.okx.venue import OkxVenue
from livebot.simulator.wire.messages import Json, plain

# Without "utc", bars of 6 hours and more open on UTC+8. Those are not simulated, and so are refused.
INTERVALS = {name: PERIODS[name.lower()] for name in ("1m", "3m", "5m", "15m", "30m", "1H", "2H", "4H")}
INTERVALS |= {f"{name}utc": PERIODS[name.lower()] for name in ("6H", "12H", "1D", "1W")}
_SERIES_PERIODS = {name: period for name, period in INTERVALS.items() if period >= PERIODS["5m"]}
_RECENT = 1_440  # bars, or points of a series
_INSTRUMENT = blank("auctionEndTime baseCcy quoteCcy contTdSwTime maxMktAmt maxPlatOILmt maxPlatOICoinLmt optType")
_INSTRUMENT |= blank("openType preMktSwTime stk") | {"tradeQuoteCcyList": [], "futureSettlement": False, "upcChg": []}
_INSTRUMENT |= {"instType": "SWAP", "ctType": "linear", "ctMult": "1", "settleCcy": "USDT", "ruleType": "normal"}
_INSTRUMENT |= {"groupId": "4", "posLmtPct": "30", "posLmtAmt": "250000"}

public = partial(route, operation="read_market", private=False)


def _listed(venue: OkxVenue, params: Params) -> list[Market]:
    """A delisted instrument is simply gone."""
    markets = [market for market in venue.markets_of(params) if market.instrument.status != "delisted"]
    if "instId" in params and not markets:
        raise Refused("unknown_symbol")
    return markets


def _named(venue: OkxVenue, params: Params) -> Market:
    params.text("instId")
    return _listed(venue, params)[0]


@public("GET /api/v5/public/time", limit=10)
def server_time(venue: OkxVenue, params: Params) -> list[Json]:
    return [{"ts": str(venue.clock.wall())}]


@public("GET /api/v5/public/instruments", limit=20)
def instruments(venue: OkxVenue, params: Params) -> list[Json]:
    markets = _listed(venue, params) if swaps_asked_for(params, required=True) else []
    return [_instrument(place, market) for place, market in enumerate(markets)]


def _instrument(place: int, market: Market) -> Json:
    rules = market.instrument
    most, most_at_market = contracts(market, rules.max_limit_quantity), contracts(market, rules.max_market_quantity)
    return {
        **_INSTRUMENT,
        **dict.fromkeys(("instFamily", "uly"), family(rules.symbol)),
        **dict.fromkeys(("maxLmtSz", "maxIcebergSz", "maxTwapSz", "maxTriggerSz"), most),
        **dict.fromkeys(("maxMktSz", "maxStopSz"), most_at_market),
        **dict.fromkeys(("initPxLmtPct", "floatPxLmtPct", "maxPxLmtPct"), plain(rules.band)),
        "instId": instrument_id(rules.symbol),
        "listTime": str(market.tape.listed),
        "instIdCode": 10_001 + place,
        "instCategory": "3" if rules.tradfi else "1",
        "state": "suspend" if rules.status == "halted" else "live",
        "expTime": str(rules.delists_at or ""),
        "ctVal": plain(contract_value(market)),
        "ctValCcy": rules.base,
        "lever": str(rules.brackets[0].leverage),
        "tickSz": plain(rules.tick),
        "lotSz": contracts(market, rules.step),
        "minSz": contracts(market, rules.min_quantity),
        "maxLmtAmt": "1000000000",
    }


def candle_row(market: Market, candle: Candle, *, closed: bool) -> list[str]:
    time, *prices, volume = candle
    volumes = (volume / float(contract_value(market)), volume, volume * prices[3])
    figures = [f"{price:.{market.price_places}f}" for price in prices] + [f"{each:.4f}" for each in volumes]
    return [str(time), *figures, str(int(closed))]


def _candles(venue: OkxVenue, params: Params, *, recent: bool) -> list[list[str]]:
    market, period = _named(venue, params), params.choice("bar", INTERVALS, "1m")
    if not market.tape.serves(period):
        raise errors.not_simulated("interval finer than its own bars")
    forming = bar_start(market.tape.start, period)
    start = max(params.integer("before", 0) + 1, forming - (_RECENT - 1) * period if recent else 0)
    end = max(params.integer("after") - 1, 1) if "after" in params else None
    candles = venue.read_candles(market, period, start, end, limit_of(params, 300), newest=True)
    unsettled = venue.clock.seconds() - market.tape.closed_at < venue.faults.provisional_seconds
    open_from = market.tape.start - period if unsettled and forming == market.tape.start else forming
    return [candle_row(market, candle, closed=candle[0] < open_from) for candle in reversed(candles)]


public("GET /api/v5/market/candles", operation="read_bars", limit=40)(partial(_candles, recent=True))
public("GET /api/v5/market/history-candles", operation="read_bars", limit=20)(partial(_candles, recent=False))


def ticker_row(venue: OkxVenue, market: Market) -> Json:
    _, first, high, low, last, volume = venue.last_day(market)
    prices = {"last": last, "open24h": first, "high24h": high, "low24h": low, "bidPx": last}
    prices["askPx"] = last + float(market.instrument.tick)
    return {
        **{name: f"{price:.{market.price_places}f}" for name, price in prices.items()},
        **dict.fromkeys(("bidSz", "askSz"), contracts(market, market.depth or market.instrument.max_market_quantity)),
        "instType": "SWAP",
        "instId": instrument_id(market.symbol),
        "vol24h": f"{volume / float(contract_value(market)):.4f}",
        "volCcy24h": f"{volume:.4f}",  # in the base coin
        "ts": str(venue.clock.now()),
    }


@public("GET /api/v5/market/ticker", limit=20)
def ticker(venue: OkxVenue, params: Params) -> list[Json]:
    return [ticker_row(venue, _named(venue, params))]


@public("GET /api/v5/market/tickers", limit=20)
def tickers(venue: OkxVenue, params: Params) -> list[Json]:
    return [ticker_row(venue, market) for market in _listed(venue, params) if swaps_asked_for(params, required=True)]


@public("GET /api/v5/public/position-tiers", limit=10)
def position_tiers(venue: OkxVenue, params: Params) -> list[Json]:
    """Their bounds are in contracts."""
    params.choice("tdMode", {"cross": None, "isolated": None})
    market, rows = venue.engine.market(engine_symbol(f"{params.text('instFamily')}-SWAP") or ""), []
    floor = "0"
    for tier, bracket in enumerate(market.instrument.brackets, 1):
        cap = contracts(market, bracket.cap / market.mark)
        rates = {"mmr": plain(bracket.maintenance_rate), "imr": plain(Decimal(1) / bracket.leverage)}
        bounds = {"minSz": floor, "maxSz": cap, "maxLever": str(bracket.leverage)}
        rows.append({"instId": "", "instFamily": family(market.symbol), "tier": str(tier)} | rates | bounds)
        floor = cap
    return rows


@public("GET /api/v5/public/funding-rate", limit=10, per_instrument=True)
def funding_rate(venue: OkxVenue, params: Params) -> list[Json]:
    market = _named(venue, params)
    due = {"fundingTime": str(market.next_funding), "nextFundingTime": str(market.next_funding + market.funding_period)}
    return [_funding(market, market.funding_rate) | due | {"nextFundingRate": "", "ts": str(venue.clock.now())}]


@public("GET /api/v5/public/funding-rate-history", limit=10, per_instrument=True)
def funding_history(venue: OkxVenue, params: Params) -> list[Json]:
    market, now = _named(venue, params), venue.clock.now()
    rates = page(params, market.funding_history(now - 92 * DAY, now), lambda rate: rate[0], 400)
    return [_funding(market, rate) | {"fundingTime": str(time), "realizedRate": plain(rate)} for time, rate in rates]


def _funding(market: Market, rate: Decimal) -> Json:
    named = {"instType": "SWAP", "instId": instrument_id(market.symbol)}
    return named | {"fundingRate": plain(rate), "formulaType": "withRate", "method": "current_period"}


def _interest(market: Market, time: int) -> list[str]:
    """In contracts, the base coin and USD."""
    coins = Decimal(market.open_interest(time))
    return [contracts(market, coins), plain(coins), plain(coins * market.mark)]


@public("GET /api/v5/public/open-interest", limit=20, per_instrument=True)
def open_interest(venue: OkxVenue, params: Params) -> list[Json]:
    now = venue.clock.now()
    return [
        {"instType": "SWAP", "instId": instrument_id(market.symbol), "ts": str(now)}
        | dict(zip(("oi", "oiCcy", "oiUsd"), _interest(market, now), strict=True))
        for market in _listed(venue, params)
    ]


def _ratio(market: Market, time: int) -> list[str]:
    share = market.long_share(time)
    return [f"{share / (1 - share):.6f}"]


def _series(values: Callable[[Market, int], list[str]], venue: OkxVenue, params: Params) -> list[list[str]]:
    market, period = _named(venue, params), params.choice("period", _SERIES_PERIODS, "5m")
    start = max(params.integer("begin", 0) + 1, venue.clock.now() - _RECENT * period + 1)
    end = max(params.integer("end") - 1, 1) if "end" in params else None
    times = venue.series_times(market, period, start, end)[::-1][: limit_of(params)]
    return [[str(time), *values(market, time)] for time in times]


_STATISTICS = "GET /api/v5/rubik/stat/contracts"
public(f"{_STATISTICS}/open-interest-history", limit=10, per_instrument=True)(partial(_series, _interest))
public(f"{_STATISTICS}/long-short-account-ratio-contract", limit=5, per_instrument=True)(partial(_series, _ratio))
