"""Binance's candles, statistics and market streams."""

from collections.abc import Sequence

from ports.durations import DAY_MS, HOUR_MS
from ports.exchange.adapter.api import PublicApi
from ports.exchange.adapter.events import Kline, Liquidation, MarketEvent, SubscriptionReply
from ports.exchange.adapter.parsing import row_bar, rows
from ports.exchange.connection.messages import Json, Request
from ports.exchange.connection.profile import Series
from ports.exchange.connection.rate_budget import Priority
from ports.exchange.records import Point, Ticker
from ports.exchange.venues.binance import rest
from ports.market import Bar

_STATISTICS = Series(("5m", "15m", "30m", "1h", "2h", "4h", "6h", "12h", "1d"), 500, 30 * DAY_MS - HOUR_MS)
SERIES = {"oi": _STATISTICS, "lsr": _STATISTICS}
_SOURCES = {"oi": ("openInterestHist", "sumOpenInterest"), "lsr": ("globalLongShortAccountRatio", "longShortRatio")}
_FUNDING_PAGE = 1_000


class BinancePublic(PublicApi):
    candle_page = 1_000  # 1,500 are allowed, at twice the weight
    topics_per_connection = 200
    pause_between_messages = 0.2  # more than ten in a second end the connection

    def former_id(self, base: str, quote: str) -> str:
        return base + quote

    async def candles(self, symbol: str, timeframe: str, start: int | None, end: int | None, limit: int) -> list[Bar]:
        weight = 1 if limit < 100 else 2 if limit < 500 else 5
        request = rest.public(
            "klines", weight, symbol=symbol, interval=timeframe, startTime=start, endTime=end, limit=limit
        )
        return [row_bar(rows(row)) for row in rows(await self._read(request))]

    async def series(self, name: str, symbol: str, timeframe: str, start: int, end: int) -> list[Point]:
        path, field = _SOURCES[name]
        params = {"symbol": symbol, "period": timeframe, "startTime": start, "endTime": end, "limit": _STATISTICS.page}
        reply = await self._read(Request("fapiData", "GET", path, params, {"statistics": 1}))
        return [(int(row["timestamp"]), float(row[field])) for row in rows(reply)]

    async def open_interest(self, symbol: str) -> float:
        return float((await self._read(rest.public("openInterest", symbol=symbol)))["openInterest"])

    async def funding_history(self, symbol: str, start: int, end: int) -> list[Point]:
        points: list[Point] = []
        while start <= end:
            params = {"symbol": symbol, "startTime": start, "endTime": end, "limit": _FUNDING_PAGE}
            page = rows(await self._read(Request("fapiPublic", "GET", "fundingRate", params, {"funding_history": 1})))
            points += [(int(row["fundingTime"]), float(row["fundingRate"])) for row in page]
            if len(page) < _FUNDING_PAGE:
                break
            if points[-1][0] < start:
                raise ValueError("a page is repeated")
            start = points[-1][0] + 1
        return points

    async def funding_rate(self, symbol: str) -> float:
        return float((await self._read(rest.public("premiumIndex", symbol=symbol)))["lastFundingRate"])

    async def tickers(self, symbol: str | None) -> dict[str, Ticker]:
        reply = await self._read(rest.public("ticker/24hr", 1 if symbol else 40, symbol=symbol))
        listed = [reply] if symbol else rows(reply)
        return {row["symbol"]: Ticker(float(row["lastPrice"]), float(row["quoteVolume"])) for row in listed}

    def kline_topic(self, symbol: str, timeframe: str) -> str:
        return f"{symbol.lower()}@kline_{timeframe}"

    def liquidation_topic(self, symbol: str) -> str:
        return f"{symbol.lower()}@forceOrder"

    def subscription(self, topics: Sequence[str], number: int, *, wanted: bool) -> Json:
        return {"method": "SUBSCRIBE" if wanted else "UNSUBSCRIBE", "params": topics, "id": number}

    def events(self, frame: Json) -> Sequence[MarketEvent]:
        if "id" in frame:
            return (SubscriptionReply(frame["id"], "result" in frame),)
        event = frame.get("data", frame)
        self.client.clock.observe(event["E"])
        if event["e"] == "kline":
            k = event["k"]
            bar = Bar(int(k["t"]), float(k["o"]), float(k["h"]), float(k["l"]), float(k["c"]), float(k["v"]))
            return (Kline(self.kline_topic(k["s"], k["i"]), bar, k["x"] is True),)
        if event["e"] == "forceOrder":
            o = event["o"]
            topic, value = self.liquidation_topic(o["s"]), float(o["z"]) * float(o["ap"])
            return (Liquidation(topic, "liq_long" if o["S"] == "SELL" else "liq_short", value, int(o["T"])),)
        return ()

    async def _read(self, request: Request) -> Json:
        return await self.client.read(request, Priority.BULK)
