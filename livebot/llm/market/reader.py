"""Reads what the model is shown of each coin. A read that fails or is out of date is missing, never zero."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from statistics import fmean
from typing import Any, TypeVar

import structlog
from msgspec import Struct

from livebot.config.llm import LlmConfig
from livebot.llm.market.indicators import Line, bars_needed, indicators
from livebot.llm.names import base_of
from ports.coin_feeds import CoinFeeds, FeedFailed, Quant
from ports.durations import HOUR_MS, MINUTE_MS
from ports.exchange import Exchange
from ports.execution import ReadFailed
from ports.market import TIMEFRAME_MS, Bar, bar_open
from ports.rules import MarketRules

log = structlog.get_logger()

T = TypeVar("T")

_READS_AT_ONCE = 10
_READ_SECONDS = 15
_QUEUED_SECONDS = 30  # with the wait for a turn, so that an outage holds up many coins no longer than a few
_LAG_WAITS = (0.3, 1.0)  # REST may show a closed bar a moment after the stream
_OI_TIMEFRAME = "5m"
_OI_OLDEST_MS = 20 * MINUTE_MS


class TimeframeData(Struct, frozen=True):
    bars: list[Bar]
    lines: dict[str, Line]


class OiTrend(Struct, frozen=True):
    """From the venue's history of open interest, in the base coin."""

    latest: float
    average_4h: float
    change_1h_pct: float | None


class CoinData(Struct, frozen=True):
    rules: MarketRules
    price: float | None
    charts: dict[str, TimeframeData | None]
    open_interest: float | None
    oi_trend: OiTrend | None  # optional, since not every venue keeps a history
    funding_rate: float | None
    quant: Quant | None
    missing: list[str]


class MarketReader:
    """Keeps what cannot have changed since the last cycle, to spare the rate budget."""

    def __init__(self, config: LlmConfig, timeframe: str, exchange: Exchange, feeds: CoinFeeds) -> None:
        self._context = config.context
        self._needs_oi = config.context.open_interest or config.coins.min_open_interest_usd > 0
        self._timeframes = config.context.shown_timeframes(timeframe)
        self._exchange = exchange
        self._feeds = feeds
        self._slots = asyncio.Semaphore(_READS_AT_ONCE)
        self._charts: dict[tuple[str, str], TimeframeData] = {}
        self._oi_trends: dict[str, tuple[int, OiTrend]] = {}

    async def coins(self, symbols: Collection[str], time: int) -> dict[str, CoinData]:
        """As of `time`, which a bar must have closed by to be shown."""
        self._charts = {key: chart for key, chart in self._charts.items() if key[0] in symbols}
        return dict(zip(symbols, await asyncio.gather(*(self._coin(symbol, time) for symbol in symbols)), strict=True))

    async def oi_trend(self, symbol: str, time: int) -> OiTrend | None:
        if not self._exchange.data.keeps("oi", _OI_TIMEFRAME):
            return None
        period = TIMEFRAME_MS[_OI_TIMEFRAME]
        end = bar_open(time, period)
        if (kept := self._oi_trends.get(symbol)) and kept[0] == end:
            return kept[1]
        points = await self.attempt(self._exchange.data.series, "oi", symbol, _OI_TIMEFRAME, end - 4 * HOUR_MS, end)
        if not points or end - (points[-1][0] + period) > _OI_OLDEST_MS:
            return None
        newest, latest = points[-1]
        before = next((value for when, value in reversed(points) if when <= newest - HOUR_MS), None)
        found = OiTrend(latest, fmean(v for _, v in points), (latest / before - 1) * 100 if before else None)
        self._oi_trends[symbol] = end, found
        return found

    async def attempt(self, read: Callable[..., Awaitable[T]], *arguments: Any) -> T | None:
        try:
            async with asyncio.timeout(_QUEUED_SECONDS), self._slots, asyncio.timeout(_READ_SECONDS):
                return await read(*arguments)
        except (ReadFailed, FeedFailed, TimeoutError) as error:
            log.warning("llm_read_failed", read=read.__name__, error=str(error) or "timed out")
            return None

    async def _coin(self, symbol: str, time: int) -> CoinData:
        context, data = self._context, self._exchange.data
        reads: dict[str, Awaitable[Any]] = {
            f"{name} bars": self._chart(symbol, name, time) for name in self._timeframes
        }
        reads["price"] = self.attempt(data.last_price, symbol)
        if self._needs_oi:
            reads["open interest"] = self.attempt(data.open_interest, symbol)
        if context.open_interest:
            reads["trend"] = self.oi_trend(symbol, time)
        if context.funding:
            reads["funding"] = self.attempt(data.funding_rate, symbol)
        if context.quant_url:
            reads["quant feed"] = self.attempt(self._feeds.quant, context.quant_url, base_of(symbol))
        found = dict(zip(reads, await asyncio.gather(*reads.values()), strict=True))
        return CoinData(
            self._exchange.rules(symbol),
            found["price"],
            {name: found[f"{name} bars"] for name in self._timeframes},
            found.get("open interest"),
            found.pop("trend", None),
            found.get("funding"),
            found.get("quant feed"),
            missing=[name for name, value in found.items() if value is None],
        )

    async def _chart(self, symbol: str, timeframe: str, time: int) -> TimeframeData | None:
        period, count = TIMEFRAME_MS[timeframe], bars_needed(self._context)
        end = bar_open(time, period)
        kept = self._charts.get((symbol, timeframe))
        if kept and kept.bars[-1].time == end - period:
            return kept
        first = end - count * period
        known = [bar for bar in kept.bars if first <= bar.time < end] if kept else []
        start = known[-1].time + period if known else first
        for wait in (0, *_LAG_WAITS):
            await asyncio.sleep(wait)
            fresh = await self.attempt(self._exchange.data.candles, symbol, timeframe, start, end)
            if fresh is None:
                break
            if fresh and fresh[-1].time == end - period:
                bars = known + fresh
                chart = self._charts[symbol, timeframe] = TimeframeData(bars, indicators(bars, self._context))
                return chart
        return None
