"""Public reads, in pages and at the lowest priority. Ranges are `start <= time < end`, and results oldest first."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from functools import partial
from math import inf
from typing import TypeVar

from msgspec.structs import replace

from ports.durations import DAY_MS, HOUR_MS
from ports.exchange.adapter.api import PublicApi
from ports.exchange.adapter.events import Market
from ports.exchange.adapter.parsing import WrongData, parsing
from ports.exchange.connection.messages import FailureKind, RequestFailed
from ports.exchange.market_data.checked_reads import CheckedReads
from ports.exchange.market_data.markets import Markets
from ports.exchange.market_data.plausibility import check_value, is_price
from ports.exchange.records import Point, Ticker
from ports.execution import ReadFailed
from ports.market import TIMEFRAME_MS, Bar, bar_open, next_bar_open
from ports.retry import retry
from ports.shared_reads import Cached

T = TypeVar("T")

ABANDONED_MS = HOUR_MS  # after which a row is final though none follows it, as at a delisting
_FUNDING_SPAN = 240 * DAY_MS
_SYMBOLS_ASKED_FOR_TIME = 3
_MARKET_TIME_SECONDS = 15.0
_SYMBOLS_LOADING = 12
_SHORT_PAGE = 99  # the most rows that cost the least


class PublicData:
    def __init__(self, api: PublicApi, markets: Markets) -> None:
        self.api = api
        self.markets = markets
        self.clock = api.client.clock
        self.reads = CheckedReads(api)
        # A few symbols load at a time, or the second page of each would queue behind the first page of all the others.
        self.history_turn = asyncio.Semaphore(_SYMBOLS_LOADING)
        self._venue = api.client.venue
        self._unserved: set[str] = set()
        self._market_time = Cached(partial(self.find_market_time, asked=1), _MARKET_TIME_SECONDS)

    async def check_time(self, time: int, symbol: str | None = None) -> None:
        """Before a reply's time is bounded: if the clock does not allow it, see whether the clock is behind."""
        with suppress(ReadFailed):  # a fill that is dated early does less harm than one that is not read
            if not (self.clock.allows(time) or self.clock.runs_ahead):
                await self.api.client.read_clock()
            if not self.clock.allows(time):
                await self.find_market_time(symbol)

    async def find_market_time(self, symbol: str | None = None, asked: int = _SYMBOLS_ASKED_FOR_TIME) -> None:
        """Only its bars show how far a simulator's market has run ahead. A real venue is asked nothing."""
        if self.reads.may_run_ahead:
            symbols = self.markets.trading()
            for each in [symbol] if symbol in symbols else symbols[:asked]:
                await self._read_newest_bar(self.markets[each])

    async def is_forming(self, opened: int, step: int) -> bool:
        """Whether that bar is known to be the one still open. The clock cannot tell where a market runs ahead of it."""
        with suppress(ReadFailed):
            if not self.clock.runs_ahead and opened == bar_open(self.clock.now(), step):
                await self._market_time.get()
                return not self.clock.runs_ahead and opened == bar_open(self.clock.now(), step)
        return False

    async def _read_newest_bar(self, market: Market) -> None:
        for timeframe in (each for each in self._venue.timeframes if each not in self._unserved):
            try:
                newest = await self.reads.witness(market, timeframe, None, None, 1)
            except RequestFailed as error:
                if "interval" not in str(error):  # a simulator serves none finer than its own bars
                    raise
                self._unserved.add(timeframe)
                continue
            if newest and newest[-1].time > self.clock.now():
                await self.reads.rows(market, timeframe, None, None, 1, settled=False)
            return

    async def candle_pages(self, symbol: str, timeframe: str, start: int, end: int) -> AsyncIterator[list[Bar]]:
        """Closed bars only: a row is passed on once the venue has shown a later one."""
        newest: list[Bar] = []
        async for page in self._row_pages(symbol, timeframe, start, end, _with_retries):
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
        async for page in self._series_pages(name, symbol, timeframe, start, end, _with_retries):
            yield page

    def keeps(self, name: str, timeframe: str) -> bool:
        """Whether the venue has a history of this series."""
        return self._venue.lacks(name, timeframe) is None

    async def series(self, name: str, symbol: str, timeframe: str, start: int, end: int) -> list[Point]:
        """Unlike `series_pages`, it gives up at the first failure."""
        pages = self._series_pages(name, symbol, timeframe, start, end, _once)
        return [point async for page in pages for point in page]

    async def tickers(self) -> dict[str, Ticker]:
        """One reading, without the impossible ones. Whatever sizes an order uses `last_price`."""
        with parsing():
            tickers = await self.api.tickers(None)
        named = ((self.markets.unit(market_id)[0], ticker) for market_id, ticker in tickers.items())
        return {
            symbol: ticker
            for symbol, ticker in named
            if symbol in self.markets and is_price(ticker.last) and 0 <= ticker.quote_volume < inf
        }

    async def last_price(self, symbol: str) -> float:
        return await self.reads.last_price(self.markets[symbol])

    async def open_interest(self, symbol: str) -> float:
        """One side's, in the base coin."""
        market = self.markets[symbol]
        with parsing():
            return check_value("oi", await self.api.open_interest(market.id)) * float(market.contract_size)

    async def funding_rate(self, symbol: str) -> float:
        """The rate that the next settlement would use."""
        market_id = self.markets[symbol].id
        with parsing():
            return check_value("funding", await self.api.funding_rate(market_id))

    async def _row_pages(
        self, symbol: str, timeframe: str, start: int, last: int | None, attempt: "_Attempt[list[Bar]]"
    ) -> AsyncIterator[list[Bar]]:
        """Windows of no more rows than a page holds, since venues differ on which end of a longer one they keep.

        A row at a window's end is read again in the next, because it may have been forming.
        """
        market, step = self.markets[symbol], TIMEFRAME_MS[timeframe]
        start = next_bar_open(start, step)
        while last is None or start < last:
            now = self.clock.now()
            limit = min(max(((last or now) - start) // step + 2, _SHORT_PAGE), self.api.candle_page)
            following = start + limit * step
            page = await attempt(partial(self._rows, market, timeframe, start, following - 1, limit))
            if page:
                yield page
            if page and page[-1].time == following - step:
                start = page[-1].time
            elif following + step > now:
                return
            else:
                start = following if page else max(following, bar_open(market.listed, step))

    async def _rows(self, market: Market, timeframe: str, start: int | None, end: int | None, limit: int) -> list[Bar]:
        page = await self.reads.rows(market, timeframe, start, end, limit)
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
            if kept := facts.history_ms or (facts.history_points or 0) * shift:
                start = max(start, self.clock.now() - kept)
        scale = float(market.contract_size) if name == "oi" else 1.0
        while start < end:
            following = min(start + span, end)
            window = partial(_within, read, start + shift, following + shift - 1, shift or HOUR_MS)
            points = await attempt(partial(self.reads.points, market, name, window))
            if not points and attempt is _with_retries:  # a download would keep the hole for good
                points = await attempt(partial(self.reads.points, market, name, window))
            # Settlements are stamped a few milliseconds late.
            page = sorted({time - time % 60_000 - shift: value * scale for time, value in points}.items())
            if page := [point for point in page if start <= point[0] < following]:
                yield page
            elif following > self.clock.now():
                return
            start = following if page else max(following, market.listed - shift)


async def _within(read: Callable[[int, int], Awaitable[list[Point]]], start: int, end: int, slack: int) -> list[Point]:
    """A point that is dated far outside the window would otherwise be left out, and never asked for again."""
    points = await read(start, end)
    if not all(start - slack <= time <= end + slack for time, _ in points):
        raise WrongData("The exchange sent a value for a time that was not asked for")
    return points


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


async def _with_retries(read: Callable[[], Awaitable[T]]) -> T:
    """One dropped connection should not end a long download."""
    return await retry(read, on=ReadFailed, when=_is_transient, first=0.25, attempts=4)


def _is_transient(error: ReadFailed) -> bool:
    return not isinstance(error, RequestFailed) or error.kind in (FailureKind.UNKNOWN, FailureKind.UNAVAILABLE)
