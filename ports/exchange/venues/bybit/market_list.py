"""Bybit's list of contracts, and the filters on each."""

from decimal import Decimal

from ports.exchange.adapter.events import Listing, Market, UnusableMarket
from ports.exchange.adapter.parsing import delisting, listing
from ports.exchange.connection.messages import Json
from ports.exchange.connection.rate_budget import Priority
from ports.exchange.connection.rest_client import RestClient
from ports.exchange.venues.bybit import rest
from ports.rules import MarketRules

_NOT_CRYPTO = ("stock", "commodity", "forex")
_MAX_OPEN_ORDERS = 500  # for every symbol, so the list does not state it


async def read_markets(client: RestClient) -> Listing:
    request = rest.public("instruments-info", limit=1_000)
    return listing(await rest.read_pages(client, request, Priority.URGENT), _market)


def _market(row: Json) -> Market | UnusableMarket:
    symbol = f"{row['baseCoin']}/{row['quoteCoin']}:{row['settleCoin']}"
    if row["contractType"] != "LinearPerpetual":
        return UnusableMarket(row["symbol"], "it is not a perpetual, and such contracts are not supported")
    if row["settleCoin"] != "USDT":
        return UnusableMarket(
            row["symbol"], f"it settles in {row['settleCoin']}, and such contracts are not supported", symbol
        )
    if (kind := row.get("symbolType")) in _NOT_CRYPTO:
        return UnusableMarket(
            row["symbol"], f"it is a TradFi perpetual ({kind}), and such contracts are not supported", symbol
        )
    prices, lot = row["priceFilter"], row["lotSizeFilter"]
    # The band moves with the index, between ratios X and Y of the mark price. Nothing passes beyond Y.
    band = float((row.get("riskParameters") or {}).get("priceLimitRatioY") or 0)
    closed_because = None
    if row["status"] != "Trading":
        closed_because = f"its status is {row['status']}"
    elif delivery := int(row["deliveryTime"] or 0):
        closed_because = delisting(delivery)
    rules = MarketRules(
        symbol=symbol,
        tick=Decimal(prices["tickSize"]),
        step=Decimal(lot["qtyStep"]),
        min_quantity=Decimal(lot["minOrderQty"]),
        min_notional=Decimal(lot["minNotionalValue"] or 0),
        max_limit_quantity=Decimal(lot["maxOrderQty"]),
        max_market_quantity=Decimal(lot["maxMktOrderQty"]),
        settle=row["settleCoin"],
        closed_because=closed_because,
        min_price=Decimal(prices.get("minPrice") or 0),
        max_price=Decimal(prices.get("maxPrice") or 0) or None,
        highest_buy=1 + band if band else None,
        lowest_sell=1 - band if 0 < band < 1 else None,
        max_open_orders=_MAX_OPEN_ORDERS,
    )
    return Market(row["symbol"], rules, int(row["launchTime"]))
