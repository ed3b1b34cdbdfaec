"""Hyperliquid's candles, funding rates and market stream. No bar is flagged as closed, and none lacks a trade."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import orjson
from msgspec import Struct

from ports.exchange.adapter.events import Kline, MarketEvent, SubscriptionReply
from ports.exchange.adapter.parsing import WrongData, rows
from ports.exchange.connection.ccxt_bridge import ccxt_market
from ports.exchange.connection.messages import Json
from ports.exchange.connection.rate_budget import Priority
from ports.exchange.connection.rest_client import RestClient
from ports.exchange.records import Point, Ticker
from ports.exchange.unified.markets import NO_CAP
from ports.exchange.unified.public import UnifiedPublic
from ports.exchange.venues.hyperliquid import rest
from ports.market import TIMEFRAME_MS, Bar
from ports.shared_reads import Cached
from ports.terms import MarginTier

TIMEFRAMES = tuple(
    name for name in TIMEFRAME_MS if name not in ("6h", "1w")
)  # its weeks are not known to open on Monday
BARS_KEPT = 5_000
_LOOK_BACK = 30  # bars, for the close that a first bar without trades repeats
_NO_END = 2**42  # the year 2109
_FUNDING_PAGE = 500
_CONTEXT_SECONDS = 5.0


class _Asked(Struct):
    """Subscriptions that were sent together, one frame for each topic."""

    number: int
    unanswered: int
    granted: bool = True


class _Forming(Struct):
    """A bar as its last frame gave it."""

    bar: Bar
    trades: int
    opened_empty: bool  # its first frame came before any trade


class HyperliquidPublic(UnifiedPublic):
    candle_page = BARS_KEPT
    topics_per_connection = 250
    heartbeat = rest.HEARTBEAT
    longest_silence = 45.0

    def __init__(self, client: RestClient) -> None:
        super().__init__(client)
        self._contexts = Cached(self._read_contexts, _CONTEXT_SECONDS).get  # one heavy read serves every coin
        self._first_bars: dict[tuple[str, str], int] = {}  # by coin and timeframe
        self._asked: dict[str, _Asked] = {}  # by topic
        self._forming: dict[str, _Forming] = {}  # by topic

    def former_id(self, base: str, quote: str) -> str:
        return base

    async def candles(self, symbol: str, timeframe: str, start: int | None, end: int | None, limit: int) -> list[Bar]:
        step, clock = TIMEFRAME_MS[timeframe], self.client.clock
        asked_at, oldest = clock.endpoint(), clock.now() - (BARS_KEPT + 1) * step
        if end is not None and end < oldest:
            return []
        last = min(clock.now(), _NO_END if end is None else end)
        first = last - last % step - (limit - 1) * step if start is None else start
        traded = await self._traded_bars(symbol, timeframe, first - _LOOK_BACK * step, end)
        earliest = max(oldest + _LOOK_BACK * step, self._first_bars.get((symbol, timeframe), 0))
        if earliest < first <= last and not (traded and traded[0].time <= first):
            traded = await self._traded_bars(symbol, timeframe, oldest, end)
            if traded and traded[0].time > first:  # a young coin, for which no later read need look further back
                self._first_bars[symbol, timeframe] = min(traded[0].time, last)
        # Only the clock can show that a quiet coin's bar has closed. A delisted coin has no more bars.
        until = min(asked_at, last) if ccxt_market(self.ccxt, symbol)["active"] else 0
        misdated = len(traded) > 1 and not clock.allows(traded[-1].time)  # the caller judges such a row
        misdated = misdated and traded[-1].time - traded[-2].time > _LOOK_BACK * step
        bars = (
            _with_quiet_bars(traded[:-1], step, first, 0) + traded[-1:]
            if misdated
            else _with_quiet_bars(traded, step, first, until)
        )
        return bars[-limit:] if start is None else bars[:limit]

    async def _traded_bars(self, coin: str, timeframe: str, start: int, end: int | None) -> list[Bar]:
        asked = {"coin": coin, "interval": timeframe, "startTime": max(start, 0), "endTime": end or _NO_END}
        found = rows(await rest.info(self.client, "candleSnapshot", Priority.BULK, req=asked))
        if any((row["s"], row["i"]) != (coin, timeframe) for row in found):
            raise WrongData("The exchange sent other bars than were asked for")
        return [_bar(row) for row in found]

    async def funding_history(self, symbol: str, start: int, end: int) -> list[Point]:
        asked = {"coin": symbol, "endTime": end}
        found = await rest.history(self.client, "fundingHistory", _FUNDING_PAGE, start, Priority.BULK, **asked)
        return sorted({(int(row["time"]), float(row["fundingRate"])) for row in found})

    async def funding_rate(self, symbol: str) -> float:
        return float((await self._contexts())[symbol]["funding"])

    async def open_interest(self, symbol: str) -> float:
        return float((await self._contexts())[symbol]["openInterest"])

    async def margin_tiers(self, symbol: str) -> list[MarginTier]:
        """The maintenance margin is half of the initial margin at a tier's highest leverage."""
        row = ccxt_market(self.ccxt, symbol)["info"]
        tiers = row["marginTable"]["marginTiers"] if row["marginTable"] else [row]
        caps = [*(float(tier["lowerBound"]) for tier in tiers[1:]), float(NO_CAP)]
        leverages = [float(tier["maxLeverage"]) for tier in tiers]
        return [MarginTier(cap, leverage, 0.5 / leverage) for cap, leverage in zip(caps, leverages, strict=True)]

    async def tickers(self, symbol: str | None) -> dict[str, Ticker]:
        """The venue gives the middle of the book, not the last trade. One price costs a tenth of the full list."""
        if symbol is not None:
            return {symbol: Ticker(float((await rest.info(self.client, "allMids"))[symbol]), 0.0)}
        contexts = (await self._read_contexts()).items()
        return {coin: Ticker(float(each["midPx"] or 0), float(each["dayNtlVlm"])) for coin, each in contexts}

    async def _read_contexts(self) -> dict[str, Json]:
        meta, contexts = await rest.info(self.client, "metaAndAssetCtxs", Priority.BULK)
        return {row["name"]: context for row, context in zip(rows(meta["universe"]), rows(contexts), strict=True)}

    def for_connection(self) -> Self:
        return type(self)(self.client)

    def kline_topic(self, symbol: str, timeframe: str) -> str:
        return f"{timeframe} {symbol}"

    def subscription(self, topics: Sequence[str], number: int, *, wanted: bool) -> Json:
        self._asked = dict.fromkeys(topics, _Asked(number, len(topics)))
        method = "subscribe" if wanted else "unsubscribe"
        return [
            {"method": method, "subscription": {"type": "candle", "interval": interval, "coin": coin}}
            for interval, coin in map(str.split, topics)
        ]

    def events(self, frame: Json) -> Sequence[MarketEvent]:
        match frame["channel"]:
            case "candle":
                return self._on_candle(frame["data"])
            case "subscriptionResponse":
                return self._on_answer(frame["data"]["subscription"], granted=True)
            case "error":  # a sentence that ends in the subscription
                words, brace, subscription = frame["data"].partition("{")
                return self._on_answer(orjson.loads(brace + subscription), granted=words.startswith("Already"))
        return ()

    def _on_answer(self, subscription: Json, *, granted: bool) -> Sequence[MarketEvent]:
        topic = self.kline_topic(subscription["coin"], subscription["interval"])
        self._forming.pop(topic, None)  # a trade may have been missed, so the last frame may not be a bar's last
        if (asked := self._asked.pop(topic, None)) is None:
            return ()
        asked.granted &= granted
        asked.unanswered -= 1
        return () if asked.unanswered else (SubscriptionReply(asked.number, asked.granted),)

    def _on_candle(self, row: Json) -> Sequence[MarketEvent]:
        """The first frame of a bar closes the one just before it. After a longer silence, REST gives the bars."""
        topic, bar, trades = self.kline_topic(row["s"], row["i"]), _bar(row), int(row["n"])
        step = TIMEFRAME_MS[row["i"]]
        first = _Forming(bar, trades, opened_empty=not trades)
        last = self._forming.get(topic) or first
        same_bar = bar.time == last.bar.time
        if bar.time == last.bar.time - step or (same_bar and 0 <= trades < last.trades):  # a late copy
            return ()
        self._forming[topic] = _Forming(bar, trades, last.opened_empty) if same_bar else first
        # Where bars open with an empty frame, a missing one shows that frames were lost around the close.
        if bar.time != last.bar.time + step or (last.opened_empty and trades):
            return [Kline(topic, bar, False)]
        self.client.clock.observe(bar.time)  # the only time that a frame has
        return [Kline(topic, last.bar, True), Kline(topic, bar, False)]


def _bar(row: Json) -> Bar:
    return Bar(int(row["t"]), float(row["o"]), float(row["h"]), float(row["l"]), float(row["c"]), float(row["v"]))


def _with_quiet_bars(traded: list[Bar], step: int, first: int, until: int) -> list[Bar]:
    """The bars that open from `first` on. One without trades, up to `until`, is flat at the close before it."""
    following = [*(bar.time for bar in traded), max(until + 1, traded[-1].time + 1) if traded else 0]
    if not all(0 < later - time <= 2 * BARS_KEPT * step for time, later in pairwise(following)):
        raise WrongData("The exchange sent bars out of order")
    bars = []
    for bar, later in zip(traded, following[1:], strict=True):
        quiet = range(max(bar.time + step, first + -first % step), later, step)
        bars += [bar] if bar.time >= first else []
        bars += [Bar(time, bar.close, bar.close, bar.close, bar.close, 0.0) for time in quiet]
    return bars
