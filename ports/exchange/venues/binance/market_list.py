"""What ccxt leaves out of Binance's list of contracts."""

from decimal import Decimal

from msgspec.structs import replace

from ports.exchange.adapter.events import Market
from ports.exchange.adapter.parsing import delisting, rows
from ports.exchange.connection.ccxt_bridge import word
from ports.exchange.connection.messages import Json
from ports.exchange.connection.rate_budget import Priority
from ports.exchange.unified.markets import UnifiedMarkets
from ports.exchange.venues.binance import rest

_NEVER_DELIVERED = 4_133_404_800_000
_DELISTED = ("SETTLING", "DELIVERED", "CLOSE")


class BinanceMarkets(UnifiedMarkets):
    async def rows(self) -> list[Json]:
        reply = await self.client.read(word(self.ccxt.fapiPublicGetExchangeInfo()), Priority.URGENT)
        self.client.count(rest.listed_usage(reply.get("rateLimits")))
        return rows(reply["symbols"])

    def unsupported(self, row: Json) -> str | None:
        if row["contractType"] != "PERPETUAL":
            return "it is a TradFi perpetual" if row["contractType"] == "TRADIFI_PERPETUAL" else "it is not a perpetual"
        # Sizes and limits are in USD, and would be read as bitcoin.
        return "it is priced in BTC" if row["marginAsset"] == "BTC" else None

    def refine(self, market: Market, row: Json) -> Market:
        filters = {each["filterType"]: each for each in row["filters"]}
        band, market_lot = filters.get("PERCENT_PRICE", {}), filters["MARKET_LOT_SIZE"]
        closed_because = None
        if row["status"] != "TRADING":
            closed_because = f"its status is {row['status']}"
        elif 0 < row["deliveryDate"] < _NEVER_DELIVERED:
            closed_because = delisting(row["deliveryDate"])
        rules = replace(
            market.rules,
            # For a filter that is missing, ccxt falls back on a count of decimals or on no bound at all.
            tick=Decimal(filters["PRICE_FILTER"]["tickSize"]),
            step=max(Decimal(filters["LOT_SIZE"]["stepSize"]), Decimal(market_lot["stepSize"])),
            min_quantity=max(Decimal(filters["LOT_SIZE"]["minQty"]), Decimal(market_lot["minQty"])),
            min_notional=Decimal(filters["MIN_NOTIONAL"]["notional"]),
            max_limit_quantity=Decimal(filters["LOT_SIZE"]["maxQty"]),
            max_market_quantity=Decimal(market_lot["maxQty"]),
            closed_because=closed_because,
            highest_buy=float(band.get("multiplierUp", 0)) or None,
            lowest_sell=float(band.get("multiplierDown", 0)) or None,
            max_open_orders=int(filters.get("MAX_NUM_ORDERS", {}).get("limit", 0)) or None,
        )
        return replace(market, rules=rules, departed=row["status"] in _DELISTED)
