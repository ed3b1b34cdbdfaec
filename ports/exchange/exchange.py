"""One open venue: its markets, public data, feeds and, given keys, its port."""

import asyncio
from contextlib import suppress
from operator import attrgetter
from typing import Self

from ports.exchange.account.port import ExchangePort
from ports.exchange.adapter.api import Venue
from ports.exchange.adapter.parsing import parsing
from ports.exchange.adapter.validation import valid_tier
from ports.exchange.connection.ccxt_bridge import fee_rates
from ports.exchange.connection.rest_client import RestClient
from ports.exchange.market_data.feed import ExchangeFeed
from ports.exchange.market_data.markets import Markets
from ports.exchange.market_data.public_data import PublicData
from ports.exchange.records import Needs
from ports.execution import ReadFailed
from ports.market import MarketFeed, canonical_timeframe
from ports.rules import MarketRules
from ports.terms import BASE_FEES, FeeRates, MarginTier

CLOCK_SECONDS = 45.0  # between readings, which also keep a REST connection warm


class Exchange:
    def __init__(self, venue: Venue, client: RestClient) -> None:
        self._client = client
        public = venue.public(client)
        self._markets = Markets(public, venue.markets(client).read)
        self.data = PublicData(public, self._markets)
        self._port = None
        if client.credentials and venue.account:
            self._port = ExchangePort(venue.account(client), self._markets, self.data, self.keep_fresh)

    async def __aenter__(self) -> Self:
        # One after the other: the first reply shows how much of the address's budget is already spent.
        await self._client.read_clock()
        await self._markets.refresh()
        with suppress(ReadFailed):  # stops must not wait for bars
            await self.data.find_market_time()
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._port:
            await self._port.close()

    @property
    def port(self) -> ExchangePort:
        if self._port is None:
            raise RuntimeError("This exchange was opened without credentials.")
        return self._port

    def resolve(self, name: str) -> str:
        """The ccxt symbol for that or the venue's id. Raises `UnknownSymbol`."""
        return self._markets[name].rules.symbol

    def recall(self, symbol: str) -> None:
        """Know a ccxt symbol that was traded before, even if the venue has dropped it since. It then takes no entry."""
        self._markets.recall(symbol)

    def symbols(self) -> list[str]:
        """The perpetual contracts that take new positions."""
        return self._markets.trading()

    def rules(self, symbol: str) -> MarketRules:
        return self._markets[symbol].rules

    async def margin_tiers(self, symbol: str) -> list[MarginTier]:
        """The smallest position, which may use the most leverage, comes first. Empty if they cannot be known."""
        market_id = self._markets[symbol].id
        with parsing():
            return sorted(map(valid_tier, await self.data.api.margin_tiers(market_id)), key=attrgetter("notional_cap"))

    def base_fees(self, symbol: str) -> FeeRates | None:
        """What a new account pays, as far as livebot or ccxt knows."""
        if known := BASE_FEES.get(self._client.venue.ccxt_id):
            return known
        rates = fee_rates(self._client.ccxt, self._markets[symbol].id)
        return FeeRates(*rates) if rates else None

    def now(self) -> int:
        return self._client.clock.now()

    def feed(self, timeframe: str, needs: Needs | None = None) -> MarketFeed:
        """Raises `ValueError` for a series that the venue does not publish."""
        needs = needs or Needs()
        if reasons := self._client.venue.unavailable(needs, timeframe):
            raise ValueError(" ".join(reasons))
        return ExchangeFeed(self.data, canonical_timeframe(timeframe), needs)

    def budget_usage(self) -> dict[str, float]:
        """The share of each rate limit that is spent; 1 while the venue has ordered a pause."""
        return self._client.budget.usage()

    async def keep_fresh(self) -> None:
        """Follow the clock and the rules until cancelled. The port's `run` does this itself."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._markets.keep_fresh())
            while True:
                await asyncio.sleep(CLOCK_SECONDS)
                with suppress(ReadFailed):
                    await self._client.read_clock()
