"""Candles, tickers, funding and statistics through ccxt's unified calls."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from operator import attrgetter
from typing import ClassVar

from ports.exchange.adapter.api import PublicApi
from ports.exchange.adapter.parsing import ImpossibleValue, WrongData, row_bar, rows
from ports.exchange.connection.ccxt_bridge import Call, CcxtError, carry_out, ccxt_market, parse, venue_id, word
from ports.exchange.connection.messages import Json, Request
from ports.exchange.connection.rate_budget import Priority
from ports.exchange.connection.rest_client import RestClient
from ports.exchange.records import Point, Ticker
from ports.exchange.unified.lists import in_turns, read_page
from ports.market import Bar
from ports.terms import MarginTier


class UnifiedPublic(PublicApi):
    """A profile adds the streams."""

    funding_page: ClassVar[int]
    last_price_field: ClassVar[str] = ""  # of a raw ticker. Where it is zero or absent, ccxt makes up a price

    def __init__(self, client: RestClient) -> None:
        super().__init__(client)
        self.ccxt = client.ccxt

    def symbol(self, market_id: str) -> str:
        return str(ccxt_market(self.ccxt, market_id)["symbol"])

    def former_id(self, base: str, quote: str) -> str:
        return base + quote

    async def candles(self, symbol: str, timeframe: str, start: int | None, end: int | None, limit: int) -> list[Bar]:
        market = ccxt_market(self.ccxt, symbol)
        call = self.ccxt.fetch_ohlcv(market["symbol"], timeframe, start, limit, {} if end is None else {"until": end})
        page = await self.parsed_rows(call, lambda row: self.parse_candle(row, market))
        return sorted(map(row_bar, page), key=attrgetter("time"))

    def parse_candle(self, row: Json, market: Json) -> Json:
        """ccxt would read a text as a row, a character for each figure."""
        return self.ccxt.parse_ohlcv(row if isinstance(row, dict) else rows(row), market)

    async def series(self, name: str, symbol: str, timeframe: str, start: int, end: int) -> list[Point]:
        history = self.ccxt.fetch_open_interest_history if name == "oi" else self.ccxt.fetch_long_short_ratio_history
        page = self.client.venue.series[name].page
        points = await self.listed_since(
            start, lambda since: history(self.symbol(symbol), timeframe, since, page, {"until": end})
        )
        value = self.one_side if name == "oi" else lambda point: float(point["longShortRatio"])
        return [(int(point["timestamp"]), value(point)) for point in points]

    async def open_interest(self, symbol: str) -> float:
        return self.one_side(await self.call(self.ccxt.fetch_open_interest(self.symbol(symbol))))

    def one_side(self, interest: Json) -> float:
        """From ccxt's record of open interest, in the venue's unit."""
        return float(interest["openInterestAmount"])

    async def funding_history(self, symbol: str, start: int, end: int) -> list[Point]:
        """Venues differ on which end of a long range they keep, so after a full page both sides of it are read."""
        history = partial(self.ccxt.fetch_funding_rate_history, self.symbol(symbol))
        rates = await self.listed_since(start, lambda since: history(since, self.funding_page, {"until": end}))
        points = sorted((int(rate["timestamp"]), float(rate["fundingRate"])) for rate in rates)
        if len(points) < self.funding_page:
            return points
        first, last = points[0][0], points[-1][0]
        if first > end or last < start:
            raise ImpossibleValue("the same page of funding rates again")
        earlier = await self.funding_history(symbol, start, first - 1) if start < first else []
        later = await self.funding_history(symbol, last + 1, end) if last < end else []
        return earlier + points + later

    async def funding_rate(self, symbol: str) -> float:
        return float((await self.call(self.ccxt.fetch_funding_rate(self.symbol(symbol))))["fundingRate"])

    async def tickers(self, symbol: str | None) -> dict[str, Ticker]:
        if symbol is None:
            tickers = await self.parsed_rows(self.ccxt.fetch_tickers(), self._parse_ticker)
        else:
            try:
                tickers = [await self.call(self.ccxt.fetch_ticker(self.symbol(symbol)))]
            except CcxtError as error:
                raise WrongData(f"The exchange's ticker cannot be read ({error})") from None
        return {venue_id(self.ccxt, each["symbol"]): self.ticker(each) for each in tickers if each}

    def _parse_ticker(self, row: Json) -> Json:
        with suppress(CcxtError):  # one bad row spoils no other
            return parse(self.ccxt.parse_ticker, row)
        return None

    def ticker(self, ticker: Json) -> Ticker:
        last = ticker["info"][self.last_price_field] if self.last_price_field else ticker["last"]
        return Ticker(float(last or 0), float(ticker["quoteVolume"] or 0))

    async def margin_tiers(self, symbol: str) -> list[MarginTier]:
        return [
            MarginTier(float(tier["maxNotional"]), float(tier["maxLeverage"]), float(tier["maintenanceMarginRate"]))
            for tier in await self.leverage_tiers(symbol)
        ]

    async def leverage_tiers(self, symbol: str) -> list[Json]:
        """ccxt's records."""
        return rows(await self.call(self.ccxt.fetch_market_leverage_tiers(self.symbol(symbol))))

    async def parsed_rows(self, call: Call, parser: Callable[[Json], Json]) -> list[Json]:
        page = await read_page(self.client, word(call), Priority.BULK)
        return [parse(parser, row) async for row in in_turns(page)]

    async def listed(self, call: Call) -> list[Json]:
        """For a list whose rows ccxt parses inside the call."""
        return await self._all_parsed(call, None)

    async def listed_since(self, start: int, call: Callable[[int | None], Call]) -> list[Json]:
        """ccxt would drop a row that is dated before `since`, which the caller must see to judge the reply."""
        request = word(call(start))
        return await self._all_parsed(call(None), request)

    async def _all_parsed(self, call: Call, instead: Request | None) -> list[Json]:
        sent = 0

        async def fetch(request: Request) -> Json:
            nonlocal sent
            reply = await self._read(instead or request)
            sent += len(rows(self.client.venue.rows(request, reply)))
            return reply

        parsed = rows(await carry_out(call, fetch))
        if len(parsed) < sent:
            raise WrongData("The exchange sent values that were not asked for")
        return parsed

    async def call(self, call: Call) -> Json:
        return await carry_out(call, self._read)

    async def _read(self, request: Request) -> Json:
        return await self.client.read(request, Priority.BULK)
