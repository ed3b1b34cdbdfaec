"""Ranks a venue's markets. Tickers only say which markets are looked at; checked, closed bars decide."""

import asyncio
from collections.abc import Collection, Sequence
from math import isclose

from msgspec import Struct

from livebot.config.universe import UniverseConfig
from livebot.universe.ranking import (
    Measures,
    allowed,
    best_first,
    daily_funding,
    listed_before,
    measure,
    rank,
    shortlist,
)
from ports.durations import DAY_MS
from ports.exchange import Exchange
from ports.exchange.records import Ticker
from ports.execution import ReadFailed
from ports.market import TIMEFRAME_MS, bar_open

_MARKETS_AT_ONCE = 4  # the rate budget paces them too, behind orders
_PAUSES = (0.0, 1.0, 4.0)  # before each round of reads: REST may show a closed bar late
_AGE_WINDOW_MS = 30 * DAY_MS
_OPEN_INTEREST_TOLERANCE = 0.1


class Ranking(Struct, frozen=True):
    time: int  # nothing later was used
    symbols: list[str]  # all that pass the filters, best first
    unread: dict[str, str]  # why, by candidate


async def most_traded(exchange: Exchange, markets: Collection[str]) -> dict[str, Ticker]:
    """By the last 24 hours' turnover. A reply that is mostly empty is a failed read."""
    tickers = await exchange.data.tickers()
    turnover = {each: tickers[each].quote_volume for each in markets if each in tickers and tickers[each].quote_volume}
    if len(turnover) * 2 < len(markets):
        raise ReadFailed(f"The exchange's tickers show trades on only {len(turnover)} of {len(markets)} markets")
    return {symbol: tickers[symbol] for symbol in best_first(turnover)}


class VenueRanker:
    def __init__(self, config: UniverseConfig, timeframe: str, exchange: Exchange) -> None:
        self._config, self._exchange = config, exchange
        self._timeframe = config.measured_on(timeframe)
        self._old_enough: set[str] = set()
        self._turns = asyncio.Semaphore(_MARKETS_AT_ONCE)

    def markets(self, fixed: Sequence[str]) -> list[str]:
        return allowed(self._config, self._exchange.symbols(), fixed)

    async def rank(self, fixed: Sequence[str], members: Collection[str]) -> Ranking:
        """As of the last close. Raises `ReadFailed` unless most of the candidates can be read."""
        time = bar_open(self._exchange.now(), TIMEFRAME_MS[self._timeframe])
        markets = self.markets(fixed)
        tickers = await most_traded(self._exchange, markets)
        turnover = {symbol: ticker.quote_volume for symbol, ticker in tickers.items()}
        candidates = shortlist(self._config, turnover, (symbol for symbol in markets if symbol in members))
        found: dict[str, Measures] = {}
        unread = dict.fromkeys(candidates, "")

        async def read(symbol: str) -> None:
            try:
                async with self._turns:
                    if measures := await self._measure(symbol, time):
                        found[symbol] = measures
                del unread[symbol]
            except ReadFailed as error:
                unread[symbol] = str(error).rstrip(".")

        for pause in _PAUSES:
            if unread:
                await asyncio.sleep(pause)
                await asyncio.gather(*map(read, list(unread)))
        if len(unread) * 2 > len(candidates):
            symbol, reason = next(iter(unread.items()))
            raise ReadFailed(f"{len(unread)} of {len(candidates)} candidates cannot be read, as {symbol}: {reason}")
        return Ranking(time, rank(self._config, found), unread)

    async def _measure(self, symbol: str, time: int) -> Measures | None:
        """None for a market that is too new."""
        config, data = self._config, self._exchange.data
        start, step = time - config.lookback_ms, TIMEFRAME_MS[self._timeframe]
        if config.min_age_days and not await self._is_old_enough(symbol, time):
            return None
        bars = await data.candles(symbol, self._timeframe, start, time)
        if not bars and (first := await data.newest_rows(symbol, self._timeframe, 2)) and first[0].time >= time:
            return None
        if not bars or bars[-1].time != time - step:
            raise ReadFailed(f"its last {self._timeframe} bar is missing")
        high, low, close, volume = zip(*((bar.high, bar.low, bar.close, bar.volume) for bar in bars), strict=True)
        measures = measure(high, low, close, volume, config.lookback_days)
        if config.needs_open_interest:
            measures.open_interest = await self._open_interest(symbol) * measures.price
        if config.rank_by == "funding":
            rates = await data.series("funding", symbol, self._timeframe, start, time)
            if not rates and bars[0].time == start:
                raise ReadFailed("it has no funding rates")
            measures.funding = daily_funding([rate for _, rate in rates], config.lookback_days)
        return measures

    async def _is_old_enough(self, symbol: str, time: int) -> bool:
        """By its bars, as in a backtest, since not every venue says when it listed a market."""
        end = listed_before(self._config, time)
        if symbol in self._old_enough or await self._exchange.data.candles(symbol, "1d", end - _AGE_WINDOW_MS, end):
            self._old_enough.add(symbol)
        return symbol in self._old_enough

    async def _open_interest(self, symbol: str) -> float:
        first, second = [await self._exchange.data.open_interest(symbol) for _ in range(2)]
        if not isclose(first, second, rel_tol=_OPEN_INTEREST_TOLERANCE):
            raise ReadFailed("two readings of its open interest disagree")
        return second
