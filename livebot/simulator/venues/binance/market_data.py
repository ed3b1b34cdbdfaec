"""Public endpoints."""

from collections.abc import Callable
from functools import partial

from livebot.simulator.dialect.errors import ApiError
from livebot.simulator.dialect.paging import first_or_last
from livebot.simulator.dialect.params import Params
from livebot.simulator.engine.market import Market
from livebot.simulator.engine.rules import DAY
from livebot.simulator.engine.tape import PERIODS
from livebot.simulator.venues.binance.routes import by_symbol, limit_of, route
from livebot.simulator.venues.binance.venue import BinanceVenue
from livebot.simulator.wire.messages import INTEGER, Json, plain

NEVER_DELIVERED = 4_133_404_800_000
ONBOARDED = 1_569_398_400_000
STATUSES = {"trading": "TRADING", "exits_only": "TRADING", "halted": "PENDING_TRADING", "delisted": "SETTLING"}
_SERIES_PERIODS = {name: PERIODS[name] for name in ("5m", "15m", "30m", "1h", "2h", "4h", "6h", "12h", "1d")}

public = partial(route, operation="read_market", access="public")


@public("GET /fapi/v1/ping")
def ping(venue: BinanceVenue, params: Params) -> Json:
    return {}


@public("GET /fapi/v1/time")
def server_time(venue: BinanceVenue, params: Params) -> Json:
    return {"serverTime": venue.clock.wall()}


@public("GET /fapi/v1/exchangeInfo")
def exchange_info(venue: BinanceVenue, params: Params) -> Json:
    now = venue.clock.wall()
    return {
        "timezone": "UTC",
        "serverTime": now - now % DAY,  # Binance serves a cached value
        "rateLimits": [limit for limit, _ in venue.limits],
        "exchangeFilters": [],
        "assets": [
            {"asset": coin, "marginAvailable": True, "autoAssetExchange": "0"}
            for coin in ("USDT", *venue.engine.account.coins)
        ],
        "symbols": [_symbol(venue, market) for market in venue.engine.markets.values()],
    }


def _symbol(venue: BinanceVenue, market: Market) -> Json:
    rules = market.instrument
    lots, market_lots = (
        dict(zip(("minQty", "stepSize"), map(plain, rules.lot(at_market=at_market)), strict=True))
        for at_market in (False, True)
    )
    prices = {"minPrice": f"{rules.lowest_price:f}", "maxPrice": plain(rules.max_price), "tickSize": f"{rules.tick:f}"}
    return {
        "symbol": rules.symbol,
        "pair": rules.symbol,
        "contractType": "TRADIFI_PERPETUAL" if rules.tradfi else "PERPETUAL",
        "deliveryDate": rules.delists_at or NEVER_DELIVERED,
        "onboardDate": ONBOARDED,
        "status": STATUSES[rules.status],
        "maintMarginPercent": "2.5000",
        "requiredMarginPercent": "5.0000",
        "baseAsset": rules.base,
        "quoteAsset": "USDT",
        "marginAsset": "USDT",
        "pricePrecision": market.price_places,
        "quantityPrecision": market.quantity_places,
        "baseAssetPrecision": 8,
        "quotePrecision": 8,
        "underlyingType": "EQUITY" if rules.tradfi else "COIN",
        "underlyingSubType": ["TradFi" if rules.tradfi else "Layer-1"],
        "maxMoveOrderLimit": 10_000,
        "triggerProtect": f"{rules.band:.4f}",
        "liquidationFee": f"{venue.engine.rules.liquidation_fee:.6f}",
        "marketTakeBound": plain(rules.band),
        "filters": [
            {"filterType": "PRICE_FILTER", **prices},
            {"filterType": "LOT_SIZE", "maxQty": plain(rules.max_limit_quantity), **lots},
            {"filterType": "MARKET_LOT_SIZE", "maxQty": plain(rules.max_market_quantity), **market_lots},
            {"filterType": "MAX_NUM_ORDERS", "limit": rules.max_orders or venue.engine.rules.max_orders},
            {"filterType": "MIN_NOTIONAL", "notional": plain(rules.min_notional)},
            {
                "filterType": "PERCENT_PRICE",
                "multiplierUp": f"{1 + rules.band:.4f}",
                "multiplierDown": f"{1 - rules.band:.4f}",
                "multiplierDecimal": "4",
            },
            {"filterType": "POSITION_RISK_CONTROL", "positionControlSide": "NONE"},
        ],
        "orderTypes": ["LIMIT", "MARKET", "STOP", "STOP_MARKET", "TAKE_PROFIT", "TAKE_PROFIT_MARKET"],
        "timeInForce": ["GTC", "IOC", "FOK", "GTX", "GTD"],
        "permissionSets": ["GRID", "COPY"],
    }


def _kline_weight(params: Params) -> int:
    text = str(params.values.get("limit"))
    limit = int(text) if INTEGER.fullmatch(text) else 500
    return 1 if limit < 100 else 2 if limit < 500 else 5 if limit <= 1000 else 10


@public("GET /fapi/v1/klines", "GET /fapi/v1/markPriceKlines", operation="read_bars", weight=_kline_weight)
def klines(venue: BinanceVenue, params: Params) -> list[list[object]]:
    market, period = venue.market_of(params), PERIODS.get(params.text("interval"))
    if period is None or not market.tape.serves(period):
        raise ApiError(-1120, "Invalid interval.")
    start, end = params.optional_integer("startTime"), params.optional_integer("endTime")
    candles = venue.read_candles(market, period, start, end, limit_of(params, 500, 1500), newest=start is None)
    price = f".{market.price_places}f"
    return [
        [
            time,
            f"{first:{price}}",
            f"{high:{price}}",
            f"{low:{price}}",
            f"{last:{price}}",
            f"{volume:.3f}",
            time + period - 1,
            f"{volume * last:.5f}",
            int(volume) + 1 if volume else 0,
            f"{volume / 2:.3f}",
            f"{volume * last / 2:.5f}",
            "0",
        ]
        for time, first, high, low, last, volume in candles
    ]


def _per_symbol(
    write: Callable[[BinanceVenue, Market], Json], venue: BinanceVenue, params: Params
) -> Json | list[Json]:
    rows = [write(venue, market) for market in venue.markets_of(params)]
    return rows[0] if "symbol" in params else rows


def _premium_index(venue: BinanceVenue, market: Market) -> Json:
    mark = f"{market.mark:.8f}"
    return {
        "symbol": market.symbol,
        "markPrice": mark,
        "indexPrice": mark,
        "estimatedSettlePrice": mark,
        "lastFundingRate": f"{market.funding_rate:.8f}",
        "interestRate": "0.00010000",
        "nextFundingTime": market.next_funding,
        "time": venue.clock.now(),
    }


def _day_ticker(venue: BinanceVenue, market: Market) -> Json:
    start, first, high, low, last, volume = venue.last_day(market)
    prices = {"priceChange": last - first, "weightedAvgPrice": (high + low) / 2, "lastPrice": last}
    prices |= {"openPrice": first, "highPrice": high, "lowPrice": low}
    return {name: f"{price:.{market.price_places}f}" for name, price in prices.items()} | {
        "symbol": market.symbol,
        "priceChangePercent": f"{(last / first - 1) * 100:.3f}",
        "lastQty": "1",
        "volume": f"{volume:.3f}",
        "quoteVolume": f"{volume * last:.2f}",
        "openTime": start,
        "closeTime": venue.clock.now(),
        "firstId": 1,
        "lastId": int(volume),
        "count": int(volume),
    }


def _price_ticker(venue: BinanceVenue, market: Market) -> Json:
    return {"symbol": market.symbol, "price": f"{market.price:f}", "time": venue.clock.now()}


def _book_ticker(venue: BinanceVenue, market: Market) -> Json:
    size = plain(market.depth or market.instrument.max_market_quantity)
    bid, ask = f"{market.price:f}", f"{market.price + market.instrument.tick:f}"
    top = {"bidPrice": bid, "bidQty": size, "askPrice": ask, "askQty": size}
    return {"symbol": market.symbol, **top, "time": venue.clock.now()}


public("GET /fapi/v1/premiumIndex", weight=by_symbol(1, 10))(partial(_per_symbol, _premium_index))
public("GET /fapi/v1/ticker/24hr", weight=by_symbol(1, 40))(partial(_per_symbol, _day_ticker))
public("GET /fapi/v1/ticker/bookTicker", weight=by_symbol(2, 5))(partial(_per_symbol, _book_ticker))
public("GET /fapi/v1/ticker/price", "GET /fapi/v2/ticker/price", weight=by_symbol(1, 2))(
    partial(_per_symbol, _price_ticker)
)


@public("GET /fapi/v1/depth", weight=5)
def depth(venue: BinanceVenue, params: Params) -> Json:
    top = _book_ticker(venue, venue.market_of(params))
    levels = {"bids": [[top["bidPrice"], top["bidQty"]]], "asks": [[top["askPrice"], top["askQty"]]]}
    return dict.fromkeys(("lastUpdateId", "E", "T"), top["time"]) | levels


@public("GET /fapi/v1/fundingRate", weight=0)
def funding_history(venue: BinanceVenue, params: Params) -> list[Json]:
    venue.throttle.charge(venue.funding_requests, 1, venue.clock.wall())
    start, end = params.integer("startTime", 0), params.integer("endTime", venue.clock.now())
    limit = limit_of(params, 100, 1000)
    rates = [(market, *rate) for market in venue.markets_of(params) for rate in market.funding_history(start, end)]
    rates.sort(key=lambda rate: rate[1])
    return [
        {
            "symbol": market.symbol,
            "fundingTime": time,
            "fundingRate": f"{rate:.8f}",
            "markPrice": f"{market.tape.price_at(time):.8f}",
            "rateType": "Regular",
        }
        for market, time, rate in first_or_last(rates, limit, from_start="startTime" in params)
    ]


@public("GET /fapi/v1/fundingInfo", weight=0)
def funding_info(venue: BinanceVenue, params: Params) -> list[Json]:
    venue.throttle.charge(venue.funding_requests, 1, venue.clock.wall())
    return [
        {
            "symbol": market.symbol,
            "adjustedFundingRateCap": "0.02000000",
            "adjustedFundingRateFloor": "-0.02000000",
            "fundingIntervalHours": market.instrument.funding_hours,
            "disclaimer": False,
        }
        for market in venue.engine.markets.values()
        if market.instrument.funding_hours != 8
    ]


@public("GET /fapi/v1/openInterest")
def open_interest(venue: BinanceVenue, params: Params) -> Json:
    market, now = venue.market_of(params), venue.clock.now()
    return {"symbol": market.symbol, "openInterest": f"{market.open_interest(now):.3f}", "time": now}


def _series(write: Callable[[Market, int], Json], venue: BinanceVenue, params: Params) -> list[Json]:
    """Statistics reach back 30 days. Of a span too long for one reply, the latest rows come."""
    venue.throttle.charge(venue.series_requests, 1, venue.clock.wall())
    market, period = venue.market_of(params), params.choice("period", _SERIES_PERIODS)
    oldest = venue.clock.now() - 30 * DAY
    start = params.integer("startTime", oldest)
    if start < oldest:
        raise ApiError(-1130, "parameter 'startTime' is invalid.")
    times = venue.series_times(market, period, start, params.optional_integer("endTime"))
    return [write(market, time) | {"timestamp": time} for time in times[-limit_of(params, 30, 500) :]]


def _interest(market: Market, time: int) -> Json:
    size = market.open_interest(time)
    return {
        "symbol": market.symbol,
        "sumOpenInterest": f"{size:.8f}",
        "sumOpenInterestValue": f"{size * market.tape.price_at(time):.8f}",
        "CMCCirculatingSupply": f"{60 * market.open_interest(0):.8f}",
    }


def _long_short(market: Market, time: int) -> Json:
    share = market.long_share(time)
    shares = {"longShortRatio": share / (1 - share), "longAccount": share, "shortAccount": 1 - share}
    return {"symbol": market.symbol} | {name: f"{value:.4f}" for name, value in shares.items()}


def _taker_ratio(market: Market, time: int) -> Json:
    share = market.long_share(time)
    volumes = {"buySellRatio": share / (1 - share), "buyVol": 1000 * share, "sellVol": 1000 * (1 - share)}
    return {name: f"{value:.4f}" for name, value in volumes.items()}


public("GET /futures/data/openInterestHist", weight=0)(partial(_series, _interest))
public("GET /futures/data/takerlongshortRatio", weight=0)(partial(_series, _taker_ratio))
public(
    "GET /futures/data/globalLongShortAccountRatio",
    "GET /futures/data/topLongShortAccountRatio",
    "GET /futures/data/topLongShortPositionRatio",
    weight=0,
)(partial(_series, _long_short))
