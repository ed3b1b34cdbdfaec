"""Public reads, in pages and at the lowest priority. Ranges are `start <= time < end`, and results oldest first."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import TypeVar

from msgspec.structs import replace
from tenacity import AsyncRetrying, retry_if_exception, stop_after_attempt, wait_exponential

from ports.durations import DAY_MS, HOUR_MS
from ports.exchange.client import READ_TIMEOUT
from ports.exchange.markets import Markets
from ports.exchange.records import Point, Ticker
from ports.exchange.venue import PublicApi
from ports.exchange.wire import Market, RequestFailed, Trouble, parsing
from ports.execution import ReadFailed
from ports.market import TIMEFRAME_MS, Bar

T = TypeVar("T")

SETTLE_MS = 2_000  # for which a row that has just closed may still change
ABANDONED_MS = HOUR_MS  # after which a row is final though none follows it, as at a delisting
_FUNDING_SPAN = 240 * DAY_MS
_SHORT_PAGE = 99  # the most rows that cost the least


class PublicData:
    def __init__(self, api: PublicApi, markets: Markets) -> None:
        self.api = api
        self.markets = markets
        self.clock = api.client.clock
        self._venue = api.client.venue

    async def candle_pages(self, symbol: str, timeframe: str, start: int, end: int) -> AsyncIterator[list[Bar]]:
        """Closed bars only: a row is passed on once the venue has shown a later one."""
        newest: list[Bar] = []
        async for page in self._row_pages(symbol, timeframe, start, end, _persistently):
            *closed, last = _joined(newest, page)
            newest = [last]
            if closed := [bar for bar in closed if bar.time < end]:
                yield closed
        abandoned = self.clock.endpoint() - TIMEFRAME_MS[timeframe] - ABANDONED_MS
        if newest and newest[0].time < min(end, abandoned):
            yield newest

    async def candles(self, symbol: str, timeframe: str, start: int, end: int) -> list[Bar]:
        return [bar async for page in self.candle_pages(symbol, timeframe, start, end) for bar in page]

    async def last_candles(self, symbol: str, timeframe: str, count: int) -> list[Bar]:
        """The newest closed bars."""
        return (await self.newest_rows(symbol, timeframe, count + 1))[:-1]

    async def rows_since(self, symbol: str, timeframe: str, start: int) -> list[Bar]:
        """Up to the present. All but the last are final."""
        found: list[Bar] = []
        async for page in self._row_pages(symbol, timeframe, start, None, _once):
            _joined(found, page)
        return found

    async def newest_rows(self, symbol: str, timeframe: str, count: int) -> list[Bar]:
        """All but the last are final."""
        market = self.markets[symbol]
        found: list[Bar] = []
        while len(found) < count:
            limit = min(count - len(found), self.api.candle_page)
            page = await self._rows(market, timeframe, None, found[0].time - 1 if found else None, limit)
            found[:0] = page
            if len(page) < limit:
                break
        return found

    async def series_pages(
        self, name: str, symbol: str, timeframe: str, start: int, end: int
    ) -> AsyncIterator[list[Point]]:
        """The "funding" rates by time of settlement, or "oi" or "lsr" by the open of the bar at whose close each
        was measured. Open interest is one side's, in the base coin. The ratio is long accounts to short ones.
        """
        async for page in self._series_pages(name, symbol, timeframe, start, end, _persistently):
            yield page

    async def series(self, name: str, symbol: str, timeframe: str, start: int, end: int) -> list[Point]:
        """Unlike `series_pages`, it gives up at the first failure."""
        pages = self._series_pages(name, symbol, timeframe, start, end, _once)
        return [point async for page in pages for point in page]

    async def tickers(self) -> dict[str, Ticker]:
        with parsing():
            tickers = await self.api.tickers(None)
        named = ((self.markets.unit(market_id)[0], ticker) for market_id, ticker in tickers.items())
        return {symbol: ticker for symbol, ticker in named if symbol in self.markets}

    async def last_price(self, symbol: str) -> float:
        market_id = self.markets[symbol].id
        with parsing():
            return (await self.api.tickers(market_id))[market_id].last

    async def open_interest(self, symbol: str) -> float:
        """One side's, in the base coin."""
        market = self.markets[symbol]
        with parsing():
            return await self.api.open_interest(market.id) * float(market.contract_size)

    async def funding_rate(self, symbol: str) -> float:
        """The rate that the next settlement would use."""
        market_id = self.markets[symbol].id
        with parsing():
            return await self.api.funding_rate(market_id)

    async def _row_pages(
        self, symbol: str, timeframe: str, start: int, last: int | None, attempt: "_Attempt[list[Bar]]"
    ) -> AsyncIterator[list[Bar]]:
        """Windows of no more rows than a page holds, since venues differ on which end of a longer one they keep.

        A row at a window's end is read again in the next, because it may have been forming.
        """
        market, step = self.markets[symbol], TIMEFRAME_MS[timeframe]
        start += -start % step
        while last is None or start < last:
            now = self.clock.now()
            limit = min(max(((last or now) - start) // step + 2, _SHORT_PAGE), self.api.candle_page)
            following = start + limit * step
            page = await attempt(partial(self._rows, market, timeframe, start, following - 1, limit))
            if page := [bar for bar in page if start <= bar.time < following]:
                yield page
            if page and page[-1].time == following - step:
                start = page[-1].time
            elif following + step > now:
                return
            else:
                start = following if page else max(following, market.listed - market.listed % step)

    async def _rows(self, market: Market, timeframe: str, start: int | None, end: int | None, limit: int) -> list[Bar]:
        while True:
            called = self.clock.endpoint()
            with parsing():
                page = await self.api.candles(market.id, timeframe, start, end, limit)
            answered = self.clock.endpoint()
            sent = max(called, answered - READ_TIMEOUT * 1000)  # at the earliest: it may have waited for budget
            # The newest row's open is the close of the one before it.
            if not page or not sent - SETTLE_MS < page[-1].time < answered + SETTLE_MS:
                break
            await asyncio.sleep((page[-1].time + SETTLE_MS + 1 - answered) / 1000)
        if page:
            self.clock.observe(page[-1].time)
        return page if market.contract_size == 1 else [in_base_coin(bar, market) for bar in page]

    async def _series_pages(
        self, name: str, symbol: str, timeframe: str, start: int, end: int, attempt: "_Attempt[list[Point]]"
    ) -> AsyncIterator[list[Point]]:
        market = self.markets[symbol]
        if name == "funding":
            read, shift, span = partial(self.api.funding_history, market.id), 0, _FUNDING_SPAN
        else:
            if name not in self._venue.series:
                raise ValueError(f"{self._venue.name} keeps no history of {name!r}.")
            if reason := self._venue.lacks(name, timeframe):
                raise ValueError(reason)
            facts, shift = self._venue.series[name], TIMEFRAME_MS[timeframe]
            read, span = partial(self.api.series, name, market.id, timeframe), facts.page * shift
            if facts.history_ms:
                start = max(start, self.clock.now() - facts.history_ms)
        scale = float(market.contract_size) if name == "oi" else 1.0
        while start < end:
            following = min(start + span, end)
            with parsing():
                points = await attempt(partial(read, start + shift, following + shift - 1))
            # Settlements are stamped a few milliseconds late.
            page = sorted({time - time % 60_000 - shift: value * scale for time, value in points}.items())
            if page := [point for point in page if start <= point[0] < following]:
                yield page
            elif following > self.clock.now():
                return
            start = following if page else max(following, market.listed - shift)


def _joined(rows: list[Bar], page: list[Bar]) -> list[Bar]:
    """Extend the rows in place. Where they overlap, the later reading stands."""
    if rows and rows[-1].time == page[0].time:
        rows.pop()
    rows += page
    return rows


def in_base_coin(bar: Bar, market: Market) -> Bar:
    return replace(bar, volume=bar.volume * float(market.contract_size))


_Attempt = Callable[[Callable[[], Awaitable[T]]], Awaitable[T]]


async def _once(read: Callable[[], Awaitable[T]]) -> T:
    return await read()


async def _persistently(read: Callable[[], Awaitable[T]]) -> T:
    """One dropped connection should not end a long download."""
    retrying = AsyncRetrying(
        retry=retry_if_exception(_may_pass), stop=stop_after_attempt(4), wait=wait_exponential(0.25), reraise=True
    )
    return await retrying(_once, read)


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, RequestFailed):
        return error.kind in (Trouble.UNKNOWN, Trouble.UNAVAILABLE)
    return isinstance(error, ReadFailed)
