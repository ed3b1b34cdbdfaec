"""Single public reads that return only data that passes the checks in `plausibility`."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from ports.exchange.adapter.api import PublicApi
from ports.exchange.adapter.events import Market
from ports.exchange.adapter.parsing import WrongData, parsing
from ports.exchange.connection.rest_client import READ_TIMEOUT
from ports.exchange.market_data.plausibility import (
    check_page,
    check_value,
    first_surprise,
    is_price,
    is_surprising,
    near,
    pages_agree,
)
from ports.exchange.records import Point, Ticker
from ports.execution import ReadFailed
from ports.market import TIMEFRAME_MS, Bar
from ports.shared_reads import Cached

T = TypeVar("T")

SETTLE_MS = 2_000  # for which a row that has just closed may still change
_TRIES = 3
_TICKERS_SECONDS = 60.0


class CheckedReads:
    """Each raises `ReadFailed` if the venue's replies go on being wrong. Quantities are in the venue's own unit."""

    def __init__(self, api: PublicApi) -> None:
        client = api.client
        self.prices = client.prices
        # The venue's own hosts keep real time, whatever their bars say.
        self.may_run_ahead = bool(client.base_url)
        self.asking_time = asyncio.Lock()  # one symbol's answer serves all whose bars came early
        self._api = api
        self._tickers = Cached(self._read_tickers, _TICKERS_SECONDS)
        self._clock = client.clock
        self._values: dict[tuple[str, str], float] = {}  # the last of each series, by market id and name

    async def rows(
        self, market: Market, timeframe: str, start: int | None, end: int | None, limit: int, *, settled: bool = True
    ) -> list[Bar]:
        """See `PublicApi.candles`. With `settled`, all but the last are final."""
        return await _until_believed(partial(self._confirmed_rows, market, timeframe, start, end, limit, settled))

    async def witness(self, market: Market, timeframe: str, start: int | None, end: int | None, n: int) -> list[Bar]:
        """One unconfirmed reading. Use it only to compare with another."""
        with parsing():
            page = await self._api.candles(market.id, timeframe, start, end, n)
        check_page(page, TIMEFRAME_MS[timeframe], start, end)
        return page

    async def last_price(self, market: Market) -> float:
        return await _until_believed(partial(self._confirmed_price, market))

    async def listed_price(self, market: Market) -> float | None:
        """From one recent list of all tickers. It is unconfirmed, so use it only to compare with another reading."""
        with suppress(ReadFailed, KeyError):
            return price if is_price(price := (await self._tickers.get())[market.id].last) else None
        return None

    async def points(self, market: Market, series: str, read: Callable[[], Awaitable[list[Point]]]) -> list[Point]:
        """Oldest first."""
        return await _until_believed(partial(self._confirmed_points, market, series, read))

    async def admit_bar(self, opened: int, step: int) -> bool:
        """Two readings show that a bar has opened. Says whether that can be, and if so moves the clock."""
        if not (self._clock.allows(opened) or self._clock.runs_ahead):
            await self._api.client.read_clock()  # the venue's clock may have stepped, or the host slept
        if possible := self._clock.allows(opened) or self.may_run_ahead:
            self._clock.reach_bar(opened, step)
        return possible

    async def _confirmed_rows(
        self, market: Market, timeframe: str, start: int | None, end: int | None, limit: int, settled: bool
    ) -> list[Bar]:
        step = TIMEFRAME_MS[timeframe]
        read = partial(self.witness, market, timeframe)
        page = await (self._settled(partial(read, start, end, limit)) if settled else read(start, end, limit))
        if not page:
            if await read(start, end, limit):
                raise WrongData("The exchange sent no bars, though it has some")
            return page
        newest = page[-1]
        forming = newest.time + step > self._clock.now() and (end is None or newest.time + step <= end)
        expected = await self._is_expected(market, newest.close, forming=forming)
        first = first_surprise(page, step)
        if first is None and not (expected and newest.time <= self._clock.now() + SETTLE_MS):
            first = len(page) - 1
        if len(page) < limit if start is None else page[0].time > start:  # its oldest rows may be missing
            agreed = pages_agree(page, await read(start, newest.time, limit))
        elif first is not None:
            count = (newest.time - page[first].time) // step + 1
            agreed = pages_agree(page[first:], await read(page[first].time, newest.time, min(count, limit)))
        else:
            agreed = True
        if agreed and end is not None and newest.time + step <= min(end, self._clock.now() - step):  # or its newest
            agreed = len(await read(newest.time, end, limit)) == 1
        if not agreed:
            raise WrongData("Two readings of the exchange's bars disagree")
        if forming and not expected and not near(newest.close, await self._ticker_price(market)):
            raise WrongData(f"The exchange's ticker does not bear out its newest bar: {newest}")
        if not await self.admit_bar(newest.time, step):
            raise WrongData(f"The exchange sent a bar that is dated in the future: {newest}")
        if forming:
            self.prices[market.id] = newest.close
        return page

    async def _is_expected(self, market: Market, price: float, *, forming: bool) -> bool:
        """At a start no price is believed yet, and one list of tickers is the second reading for every symbol."""
        if forming and market.id not in self.prices:
            return near(price, await self.listed_price(market) or 0.0)
        return near(price, self.prices.get(market.id, 0.0))

    async def _read_tickers(self) -> dict[str, Ticker]:
        with parsing():
            return await self._api.tickers(None)

    async def _ticker_price(self, market: Market) -> float:
        with parsing():
            return (await self._api.tickers(market.id))[market.id].last

    async def _settled(self, read: Callable[[], Awaitable[list[Bar]]]) -> list[Bar]:
        while True:
            called = self._clock.endpoint()
            page = await read()
            answered = self._clock.endpoint()
            sent = max(called, answered - READ_TIMEOUT * 1000)  # at the earliest: it may have waited for budget
            # The newest row's open is the close of the one before it.
            if not page or not sent - SETTLE_MS < page[-1].time < answered + SETTLE_MS:
                return page
            await asyncio.sleep((page[-1].time + SETTLE_MS + 1 - answered) / 1000)

    async def _confirmed_price(self, market: Market) -> float:
        price = await self._ticker_price(market)
        if not is_price(price):
            raise WrongData(f"The exchange sent an impossible price for {market.rules.symbol}: {price}")
        if not near(price, self.prices.get(market.id, 0.0)):
            today = await self.witness(market, "1d", None, None, 1)
            if not (today and near(price, today[-1].close)):
                raise WrongData(f"The exchange's bars do not bear out its price of {price} for {market.rules.symbol}")
        self.prices[market.id] = price
        return price

    async def _confirmed_points(
        self, market: Market, series: str, read: Callable[[], Awaitable[list[Point]]]
    ) -> list[Point]:
        with parsing():
            points = sorted((time, check_value(series, value)) for time, value in await read())
            surprising = is_surprising(series, points, self._values.get((market.id, series)))
            if surprising and not set(points) <= set(await read()):
                raise WrongData(f"Two readings of the exchange's {series} values disagree")
        if points:
            if not (self.may_run_ahead or self._clock.allows(points[-1][0])):
                raise WrongData(f"The exchange sent a {series} value that is dated in the future")
            self._values[market.id, series] = points[-1][1]
        return points


async def _until_believed(read: Callable[[], Awaitable[T]]) -> T:
    for _ in range(_TRIES - 1):
        with suppress(WrongData):
            return await read()
    return await read()
