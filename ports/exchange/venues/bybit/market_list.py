"""What ccxt leaves out of Bybit's list of contracts."""

from decimal import Decimal

from msgspec.structs import replace

from ports.exchange.adapter.events import Market
from ports.exchange.adapter.parsing import delisting
from ports.exchange.connection.ccxt_bridge import answer, word
from ports.exchange.connection.messages import Json
from ports.exchange.connection.rate_budget import Priority
from ports.exchange.unified.lists import read_pages
from ports.exchange.unified.markets import UnifiedMarkets

_NOT_CRYPTO = ("stock", "commodity", "forex")
_MAX_OPEN_ORDERS = 500  # for every symbol, so the list does not state it


class BybitMarkets(UnifiedMarkets):
    async def rows(self) -> list[Json]:
        call = self.ccxt.publicGetV5MarketInstrumentsInfo({"category": "linear", "limit": 1_000})
        return await read_pages(self.client, word(call), Priority.URGENT)

    async def parse(self, row: Json) -> Json:
        """ccxt has no parser for one row, so it is given a list of one, and no contracts that await their launch."""
        [market] = await answer(self.ccxt.fetch_markets(), {"result": {"category": "linear", "list": [row]}}, {})
        return market

    def unsupported(self, row: Json) -> str | None:
        if row["settleCoin"] != "USDT":
            return f"it settles in {row['settleCoin']}"
        return f"it is a TradFi perpetual ({row['symbolType']})" if row.get("symbolType") in _NOT_CRYPTO else None

    def refine(self, market: Market, row: Json) -> Market:
        # The band moves with the index, between ratios X and Y of the mark price. Nothing passes beyond Y.
        band = float((row.get("riskParameters") or {}).get("priceLimitRatioY") or 0)
        closed_because = None
        if row["status"] != "Trading":
            closed_because = f"its status is {row['status']}"
        elif delivery := int(row["deliveryTime"] or 0):
            closed_because = delisting(delivery)
        rules = replace(
            market.rules,
            min_quantity=Decimal(row["lotSizeFilter"]["minOrderQty"]),  # ccxt reads a bad bound as none
            max_limit_quantity=Decimal(row["lotSizeFilter"]["maxOrderQty"]),
            max_market_quantity=Decimal(row["lotSizeFilter"]["maxMktOrderQty"]),
            closed_because=closed_because,
            highest_buy=1 + band if band else None,
            lowest_sell=1 - band if 0 < band < 1 else None,
            max_open_orders=_MAX_OPEN_ORDERS,
        )
        return replace(market, rules=rules)
