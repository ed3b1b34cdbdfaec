"""What ccxt leaves out of OKX's list of contracts."""

from decimal import Decimal

from msgspec.structs import replace

from ports.exchange.adapter.events import Market
from ports.exchange.adapter.parsing import ImpossibleValue, delisting
from ports.exchange.connection.ccxt_bridge import word
from ports.exchange.connection.messages import Json
from ports.exchange.connection.rate_budget import Priority
from ports.exchange.unified.lists import read_page
from ports.exchange.unified.markets import UnifiedMarkets

_NOT_CRYPTO = {"3": "stock", "4": "commodity", "5": "forex", "6": "bond"}
_MAX_OPEN_ORDERS = 500  # for every contract, so the list does not state it


class OkxMarkets(UnifiedMarkets):
    id_field = "instId"

    async def rows(self) -> list[Json]:
        return await read_page(self.client, word(self.ccxt.fetch_markets_by_type("swap")), Priority.URGENT)

    def unsupported(self, row: Json) -> str | None:
        if row["settleCcy"] != "USDT":
            return f"it settles in {row['settleCcy']}"
        kind = _NOT_CRYPTO.get(row.get("instCategory"))
        return kind and f"it is a TradFi perpetual ({kind})"

    def refine(self, market: Market, row: Json) -> Market:
        size = market.contract_size * Decimal(row.get("ctMult") or 1)
        if not size > 0:
            raise ImpossibleValue(f"{size} as the size of a contract")
        closed_because = None
        if row["state"] != "live":
            closed_because = f"its status is {row['state']}"
        elif expiry := int(row.get("expTime") or 0):
            closed_because = delisting(expiry)
        # A stop has to fit when it fires, so a cap that is announced counts already.
        coming = [change["newValue"] for change in row.get("upcChg") or () if change["param"] == "maxMktSz"]
        band = float(row.get("maxPxLmtPct") or 0)  # nothing passes beyond this, and the band of the moment is narrower
        rules = replace(
            market.rules,
            max_market_quantity=min(map(Decimal, (row["maxMktSz"], row.get("maxStopSz") or row["maxMktSz"], *coming))),
            closed_because=closed_because,
            highest_buy=1 + band if band else None,
            lowest_sell=1 - band if 0 < band < 1 else None,
            max_open_orders=_MAX_OPEN_ORDERS,
        )
        return replace(market, rules=rules, contract_size=size)
