"""Binance's list of contracts, and the filters on each."""

from decimal import Decimal

from ports.exchange.adapter.events import Listing, Market, UnusableMarket
from ports.exchange.adapter.parsing import delisting, listing, rows
from ports.exchange.connection.messages import Json
from ports.exchange.connection.rate_budget import Priority
from ports.exchange.connection.rest_client import RestClient
from ports.exchange.venues.binance import rest
from ports.rules import MarketRules

_NEVER_DELIVERED = 4_133_404_800_000
_DELISTED = ("SETTLING", "DELIVERED", "CLOSE")


async def read_markets(client: RestClient) -> Listing:
    reply = await client.read(rest.public("exchangeInfo"), Priority.URGENT)
    client.count(rest.listed_usage(reply.get("rateLimits")))
    return listing(rows(reply["symbols"]), _market)


def _market(row: Json) -> Market | UnusableMarket:
    symbol = f"{row['baseAsset']}/{row['quoteAsset']}:{row['marginAsset']}"
    if row["contractType"] == "TRADIFI_PERPETUAL":
        return UnusableMarket(row["symbol"], "it is a TradFi perpetual, and such contracts are not supported", symbol)
    if row["contractType"] != "PERPETUAL":
        return UnusableMarket(row["symbol"], "it is not a perpetual, and such contracts are not supported")
    if row["marginAsset"] == "BTC":  # sizes and limits are in USD, and would be read as bitcoin
        return UnusableMarket(row["symbol"], "it is priced in BTC, and such contracts are not supported", symbol)
    filters = {each["filterType"]: each for each in row["filters"]}
    prices, lot, market_lot = filters["PRICE_FILTER"], filters["LOT_SIZE"], filters["MARKET_LOT_SIZE"]
    band = filters.get("PERCENT_PRICE", {})
    closed_because = None
    if row["status"] != "TRADING":
        closed_because = f"its status is {row['status']}"
    elif 0 < row["deliveryDate"] < _NEVER_DELIVERED:
        closed_because = delisting(row["deliveryDate"])
    rules = MarketRules(
        symbol=symbol,
        tick=Decimal(prices["tickSize"]),
        step=max(Decimal(lot["stepSize"]), Decimal(market_lot["stepSize"])),
        min_quantity=max(Decimal(lot["minQty"]), Decimal(market_lot["minQty"])),
        min_notional=Decimal(filters["MIN_NOTIONAL"]["notional"]),
        max_limit_quantity=Decimal(lot["maxQty"]),
        max_market_quantity=Decimal(market_lot["maxQty"]),
        settle=row["marginAsset"],
        closed_because=closed_because,
        # A bound of 0 is one that Binance has switched off.
        min_price=Decimal(prices.get("minPrice", 0)),
        max_price=Decimal(prices.get("maxPrice", 0)) or None,
        highest_buy=float(band.get("multiplierUp", 0)) or None,
        lowest_sell=float(band.get("multiplierDown", 0)) or None,
        max_open_orders=int(filters.get("MAX_NUM_ORDERS", {}).get("limit", 0)) or None,
    )
    return Market(row["symbol"], rules, int(row["onboardDate"]), departed=row["status"] in _DELISTED)
