"""ccxt's markets as livebot's."""

from contextlib import suppress
from decimal import Decimal

from ports.exchange.adapter.events import Listing, Market, UnusableMarket
from ports.exchange.connection.ccxt_bridge import learn_market, parse, word
from ports.exchange.connection.messages import MALFORMED, Json
from ports.exchange.connection.rate_budget import Priority
from ports.exchange.connection.rest_client import RestClient
from ports.exchange.unified.lists import in_turns, read_pages
from ports.rules import MarketRules, exact

NO_CAP = Decimal("1e15")


class UnifiedMarkets:
    """Reads the market list. Each row is parsed by itself, so that a bad one spoils no other."""

    id_field = "symbol"  # of a raw row

    def __init__(self, client: RestClient) -> None:
        self.client = client
        self.ccxt = client.ccxt

    async def read(self) -> Listing:
        found: Listing = []
        async for row in in_turns(await self.rows()):
            try:
                parsed = await self.parse(row)
                learn_market(self.ccxt, parsed)
                found.append(self._market(parsed))
            except MALFORMED as error:
                with suppress(*MALFORMED):
                    found.append(UnusableMarket(str(row[self.id_field]), f"its rules cannot be read ({error!r})"))
        return found

    async def rows(self) -> list[Json]:
        """The raw rows. Override this where `fetch_markets` makes its requests in parallel, as most do."""
        return await read_pages(self.client, word(self.ccxt.fetch_markets()), Priority.URGENT)

    async def parse(self, row: Json) -> Json:
        return parse(self.ccxt.parse_market, row)

    def unsupported(self, row: Json) -> str | None:
        """Why livebot does not trade a linear perpetual, as in "it is a TradFi perpetual"."""
        return None

    def refine(self, market: Market, row: Json) -> Market:
        """Add what only the raw row has, such as the cap on market orders and the time of a delisting."""
        return market

    def step(self, precision: float) -> Decimal:
        return exact(precision)

    def _market(self, parsed: Json) -> Market | UnusableMarket:
        if not (parsed["swap"] and parsed["linear"]):
            kind = "an inverse contract" if parsed["swap"] else "not a perpetual"
            return UnusableMarket(parsed["id"], f"it is {kind}, and such contracts are not supported")
        if reason := self.unsupported(parsed["info"]):
            return UnusableMarket(parsed["id"], f"{reason}, and such contracts are not supported", parsed["symbol"])

        def limit(name: str, end: str) -> Decimal:
            """A bound of 0 is one that the venue has switched off."""
            return exact((parsed["limits"].get(name) or {}).get(end) or 0)

        cap = limit("amount", "max") or NO_CAP
        rules = MarketRules(
            symbol=parsed["symbol"],
            tick=self.step(parsed["precision"]["price"]),
            step=self.step(parsed["precision"]["amount"]),
            min_quantity=max(limit("amount", "min"), limit("market", "min")),
            min_notional=limit("cost", "min"),
            max_limit_quantity=cap,
            max_market_quantity=limit("market", "max") or cap,
            settle=parsed["settle"],
            closed_because="it is not trading" if parsed["active"] is False else None,
            min_price=limit("price", "min"),
            max_price=limit("price", "max") or None,
        )
        market = Market(parsed["id"], rules, parsed.get("created") or 0, exact(parsed["contractSize"]))
        return self.refine(market, parsed["info"])
