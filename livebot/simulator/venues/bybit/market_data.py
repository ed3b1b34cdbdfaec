"""Public endpoints."""

from collections.abc import Callable
from decimal import Decimal
from functools import partial

from livebot.simulator.dialect.params import Params
from livebot.simulator.engine.market import Market
from livebot.simulator.engine.tape import MINUTE, PERIODS, bar_start
from livebot.simulator.venues.bybit import errors
from livebot.simulator.venues.bybit.routes import limit_of, page, route
from livebot.simulator.venues.bybit.venue import BybitVenue
from livebot.simulator.wire.messages import Json, plain

INTERVALS = {str(minutes): minutes * MINUTE for minutes in (1, 3, 5, 15, 30, 60, 120, 240, 360, 720)}
INTERVALS |= {"D": PERIODS["1d"], "W": PERIODS["1w"]}
_SERIES_PERIODS = {f"{minutes}min": minutes * MINUTE for minutes in (5, 15, 30)}
_SERIES_PERIODS |= {name: PERIODS[name] for name in ("1h", "4h", "1d")}
_STATUSES = {"trading": "Trading", "exits_only": "Trading", "halted": "Delivering", "delisted": "Closed"}

public = partial(route, operation="read_market", per_second=None)


@public("GET /v5/market/time", categorised=False)
def server_time(venue: BybitVenue, params: Params) -> Json:
    now = venue.clock.wall()
    return {"timeSecond": str(now // 1000), "timeNano": str(now * 1_000_000)}


@public("GET /v5/market/instruments-info")
def instruments(venue: BybitVenue, params: Params) -> Json:
    status = params.text("status", "" if "symbol" in params else "Trading")
    listed = [
        (place, market)
        for place, market in enumerate(venue.engine.markets.values())
        if status in ("", _STATUSES[market.instrument.status]) and params.symbol in (None, market.symbol)
    ]
    return page(params, listed, lambda item: -item[0], lambda item: _instrument(*item), limit_of(params, 500, 1000))


def _instrument(place: int, market: Market) -> Json:
    rules = market.instrument
    return {
        "symbol": rules.symbol,
        "symbolId": place + 1,
        "contractType": "LinearPerpetual",
        "status": _STATUSES[rules.status],
        "baseCoin": rules.base,
        "quoteCoin": "USDT",
        "launchTime": "1615766400000",
        "deliveryTime": str(rules.delists_at or 0),
        "deliveryFeeRate": "",
        "priceScale": str(market.price_places),
        "leverageFilter": {"minLeverage": "1", "maxLeverage": f"{rules.brackets[0].leverage}.00", "leverageStep": "1"},
        "priceFilter": {
            "minPrice": f"{rules.lowest_price:f}",
            "maxPrice": plain(rules.max_price),
            "tickSize": f"{rules.tick:f}",
        },
        "lotSizeFilter": {
            "maxOrderQty": plain(rules.max_limit_quantity),
            "minOrderQty": plain(rules.min_quantity),
            "qtyStep": plain(rules.step),
            "postOnlyMaxOrderQty": plain(rules.max_limit_quantity),
            "maxMktOrderQty": plain(rules.max_market_quantity),
            "minNotionalValue": plain(rules.min_notional),
        },
        "unifiedMarginTrade": True,
        "fundingInterval": rules.funding_hours * 60,
        "settleCoin": "USDT",
        "copyTrading": "both",
        "upperFundingRate": "0.005",
        "lowerFundingRate": "-0.005",
        "isPreListing": False,
        "preListingInfo": None,
        "riskParameters": {"priceLimitRatioX": plain(rules.band), "priceLimitRatioY": plain(2 * rules.band)},
        "symbolType": "stock" if rules.tradfi else "",
    }


@public("GET /v5/market/kline", operation="read_bars")
def klines(venue: BybitVenue, params: Params) -> Json:
    market, period = venue.market_of(params), params.choice("interval", INTERVALS)
    if not market.tape.serves(period):
        raise errors.malformed("interval")
    start, end = params.optional_integer("start"), params.optional_integer("end")
    newest = start is None or venue.quirks.long_kline_range_keeps == "newest"
    first = start and bar_start(start, period)
    price = f".{market.price_places}f"
    rows = [
        [str(time), *(f"{value:{price}}" for value in prices), f"{volume:.3f}", f"{volume * prices[3]:.4f}"]
        for time, *prices, volume in venue.read_candles(
            market, period, first, end, limit_of(params, 200, 1000), newest=newest
        )
    ]
    return {"symbol": market.symbol, "category": "linear", "list": rows[::-1]}


def ticker(venue: BybitVenue, market: Market) -> Json:
    _, first, high, low, last, volume = venue.last_day(market)
    interest = market.open_interest(venue.clock.now())
    prices = {"lastPrice": last, "prevPrice24h": first, "highPrice24h": high, "lowPrice24h": low, "bid1Price": last}
    prices["ask1Price"] = last + float(market.instrument.tick)
    return {
        **{name: f"{price:.{market.price_places}f}" for name, price in prices.items()},
        **dict.fromkeys(("markPrice", "indexPrice"), plain(market.mark)),
        **dict.fromkeys(("bid1Size", "ask1Size"), plain(market.depth or market.instrument.max_market_quantity)),
        "symbol": market.symbol,
        "price24hPcnt": f"{last / first - 1:.6f}",
        "openInterest": f"{2 * interest:.0f}",
        "singleOpenInterest": f"{interest:.0f}",
        "openInterestValue": f"{2 * interest * last:.2f}",
        "turnover24h": f"{volume * last:.4f}",
        "volume24h": f"{volume:.3f}",
        "fundingRate": plain(market.funding_rate),
        "fundingIntervalHour": str(market.instrument.funding_hours),
        "nextFundingTime": str(market.next_funding),
        "deliveryTime": str(market.instrument.delists_at or 0),
    }


@public("GET /v5/market/tickers")
def tickers(venue: BybitVenue, params: Params) -> Json:
    return {"category": "linear", "list": [ticker(venue, market) for market in venue.markets_of(params)]}


@public("GET /v5/market/price-limit")
def price_limit(venue: BybitVenue, params: Params) -> Json:
    market = venue.market_of(params)
    reach = market.mark * market.instrument.band
    limits = {"buyLmt": plain(market.mark + reach), "sellLmt": plain(market.mark - reach)}
    return {"symbol": market.symbol, **limits, "ts": str(venue.clock.now())}


@public("GET /v5/market/risk-limit")
def risk_limits(venue: BybitVenue, params: Params) -> Json:
    tiers = [
        {
            "id": index + 1,
            "symbol": market.symbol,
            "riskLimitValue": str(bracket.cap),
            "maintenanceMargin": plain(bracket.maintenance_rate),
            "initialMargin": plain(Decimal(1) / bracket.leverage),
            "isLowestRisk": int(not index),
            "maxLeverage": f"{bracket.leverage}.00",
        }
        for market in venue.markets_of(params)
        for index, bracket in enumerate(market.instrument.brackets)
    ]
    return {"category": "linear", "list": tiers, "nextPageCursor": ""}


@public("GET /v5/market/funding/history")
def funding_history(venue: BybitVenue, params: Params) -> Json:
    market = venue.market_of(params)
    if "startTime" in params and "endTime" not in params:
        raise errors.malformed("endTime")
    rates = market.funding_history(params.integer("startTime", 0), params.integer("endTime", venue.clock.now()))
    rows = [
        {"symbol": market.symbol, "fundingRate": plain(rate), "fundingRateTimestamp": str(time)}
        for time, rate in rates[::-1][: limit_of(params, 200, 200)]
    ]
    return {"category": "linear", "list": rows}


def _series(venue: BybitVenue, params: Params, period_name: str, most: int, write: Callable[[int], Json]) -> Json:
    market, period = venue.market_of(params), params.choice(period_name, _SERIES_PERIODS)
    times = venue.series_times(market, period, params.optional_integer("startTime"), params.optional_integer("endTime"))
    return page(params, times[::-1], int, lambda t: write(t) | {"timestamp": str(t)}, limit_of(params, 50, most))


@public("GET /v5/market/open-interest")
def open_interest(venue: BybitVenue, params: Params) -> Json:
    market = venue.market_of(params)

    def write(time: int) -> Json:
        one_side = market.open_interest(time)
        return {"openInterest": f"{2 * one_side:.8f}", "singleOpenInterest": f"{one_side:.0f}"}

    return {"symbol": market.symbol} | _series(venue, params, "intervalTime", 200, write)


@public("GET /v5/market/account-ratio")
def account_ratio(venue: BybitVenue, params: Params) -> Json:
    market = venue.market_of(params)

    def write(time: int) -> Json:
        share = market.long_share(time)
        return {"symbol": market.symbol, "buyRatio": f"{share:.4f}", "sellRatio": f"{1 - share:.4f}"}

    result = _series(venue, params, "period", 500, write)
    del result["category"]
    return result
