"""Hyperliquid's list of coins. An action names a coin by its place in the list, and everything else by its name."""

from decimal import ROUND_DOWN, Context, Decimal

from msgspec.structs import replace

from ports.exchange.adapter.events import Market
from ports.exchange.adapter.parsing import rows
from ports.exchange.connection.messages import Json
from ports.exchange.connection.rate_budget import Priority
from ports.exchange.unified.markets import UnifiedMarkets
from ports.exchange.venues.hyperliquid import rest
from ports.rules import MarketRules

LEAST_VALUE = Decimal(10)  # of an order, at its own limit price
_LEAST_ENTRY = Decimal(11)  # so that a market sell, whose limit lies under the price, is still worth enough
_MARKET_CAPS = ((25, 30_000_000), (20, 5_000_000), (10, 2_000_000), (0, 500_000))  # by the highest leverage
_ONE_FIGURE = Context(prec=1, rounding=ROUND_DOWN)


def price_rules(symbol: str, row: Json) -> MarketRules:
    """Caps are by value. As sizes they leave room for the price to double, and change only when it moves far."""
    step = Decimal(1).scaleb(-int(row["szDecimals"]))
    value = next(cap for least, cap in _MARKET_CAPS if row["maxLeverage"] >= least)
    cap = max(_ONE_FIGURE.divide(value // 2, Decimal(row["markPx"] or 0) or 1), step)
    return MarketRules(
        symbol=symbol,
        tick=Decimal("1e-6") / step,
        price_figures=5,
        step=step,
        min_quantity=step,
        min_notional=_LEAST_ENTRY,
        max_limit_quantity=cap,  # which cap holds for an immediate order is not known
        max_market_quantity=cap,
        settle=symbol.partition(":")[2],
        highest_buy=1.8,
        lowest_sell=0.2,
    )


class HyperliquidMarkets(UnifiedMarkets):
    """Only the venue's own perpetuals. Those that builders deploy have other lists, margin and fees."""

    id_field = "name"

    async def rows(self) -> list[Json]:
        meta, contexts = await rest.info(self.client, "metaAndAssetCtxs", Priority.URGENT)
        shared = {"collateralTokenName": await self._token_name(meta.get("collateralToken", 0))}
        tables = dict(rows(meta["marginTables"]))
        pairs = enumerate(zip(rows(meta["universe"]), rows(contexts), strict=True))
        return [
            context | row | shared | {"baseId": str(index), "marginTable": tables.get(row.get("marginTableId"))}
            for index, (row, context) in pairs
        ]

    async def parse(self, row: Json) -> Json:
        return await super().parse(row) | {"id": row["name"]}

    def refine(self, market: Market, row: Json) -> Market:
        rules = price_rules(market.rules.symbol, row)
        if row.get("isDelisted"):
            return replace(market, rules=replace(rules, closed_because="it is no longer listed"), departed=True)
        return replace(market, rules=rules)

    async def _token_name(self, index: int) -> str:
        if index == 0:
            return "USDC"
        tokens = rows((await rest.info(self.client, "spotMeta", Priority.URGENT))["tokens"])
        return str({token["index"]: token["name"] for token in tokens}[index])
