"""Bybit's candles, statistics and market streams."""

from collections.abc import Sequence

from ports.exchange.adapter.api import PublicApi
from ports.exchange.adapter.events import Kline, Liquidation, MarketEvent, SubscriptionReply
from ports.exchange.adapter.parsing import row_bar, rows
from ports.exchange.connection.messages import Json
from ports.exchange.connection.profile import Series
from ports.exchange.connection.rate_budget import Priority
from ports.exchange.records import Point, Ticker
from ports.exchange.venues.bybit import rest
from ports.market import TIMEFRAME_MS, Bar

_PERIODS = {"5m": "5min", "15m": "15min", "30m": "30min", "1h": "1h", "4h": "4h", "1d": "1d"}
SERIES = {"oi": Series(_PERIODS, 200), "lsr": Series(_PERIODS, 500)}
_INTERVALS = {name: str(ms // 60_000) for name, ms in TIMEFRAME_MS.items() if name != "8h"} | {"1d": "D"}
TIMEFRAMES = tuple(_INTERVALS)
_FUNDING_PAGE = 200


class BybitPublic(PublicApi):
    candle_page = 1_000
    topics_per_connection = 200
    heartbeat = rest.HEARTBEAT

    def former_id(self, base: str, quote: str) -> str:
        return base + quote

    async def candles(self, symbol: str, timeframe: str, start: int | None, end: int | None, limit: int) -> list[Bar]:
        page = await self._list(
            "kline", symbol=symbol, interval=_INTERVALS[timeframe], start=start, end=end, limit=limit
        )
        return [row_bar(rows(row)) for row in reversed(page)]

    async def series(self, name: str, symbol: str, timeframe: str, start: int, end: int) -> list[Point]:
        params: dict[str, Json] = {"symbol": symbol, "startTime": start, "endTime": end, "limit": SERIES[name].page}
        if name == "oi":
            page = await self._list("open-interest", intervalTime=_PERIODS[timeframe], **params)
            return [(int(row["timestamp"]), _one_side(row)) for row in page]
        page = await self._list("account-ratio", period=_PERIODS[timeframe], **params)
        shares = ((int(row["timestamp"]), float(row["buyRatio"]), float(row["sellRatio"])) for row in page)
        return [(time, long / short) for time, long, short in shares if short]

    async def open_interest(self, symbol: str) -> float:
        return _one_side((await self._list("tickers", symbol=symbol))[0])

    async def funding_history(self, symbol: str, start: int, end: int) -> list[Point]:
        points: list[Point] = []
        while start <= end:  # newest first
            page = await self._list("funding/history", symbol=symbol, startTime=start, endTime=end, limit=_FUNDING_PAGE)
            points += [(int(row["fundingRateTimestamp"]), float(row["fundingRate"])) for row in page]
            if len(page) < _FUNDING_PAGE:
                break
            if points[-1][0] > end:
                raise ValueError("a page is repeated")
            end = points[-1][0] - 1
        return points

    async def funding_rate(self, symbol: str) -> float:
        return float((await self._list("tickers", symbol=symbol))[0]["fundingRate"])

    async def tickers(self, symbol: str | None) -> dict[str, Ticker]:
        return {row["symbol"]: _ticker(row) for row in await self._list("tickers", symbol=symbol)}

    def kline_topic(self, symbol: str, timeframe: str) -> str:
        return f"kline.{_INTERVALS[timeframe]}.{symbol}"

    def liquidation_topic(self, symbol: str) -> str:
        return f"allLiquidation.{symbol}"

    def subscription(self, topics: Sequence[str], number: int, *, wanted: bool) -> Json:
        return {"op": "subscribe" if wanted else "unsubscribe", "req_id": str(number), "args": topics}

    def events(self, frame: Json) -> Sequence[MarketEvent]:
        topic = frame.get("topic")
        if topic is None:
            answers = frame.get("op") in ("subscribe", "unsubscribe")
            return (SubscriptionReply(int(frame["req_id"]), frame["success"]),) if answers else ()
        self.client.clock.observe(frame["ts"])
        if topic.startswith("kline"):
            return [Kline(topic, _bar(row), row["confirm"] is True) for row in rows(frame["data"])]
        return [  # the side is the position's, not the order's
            Liquidation(
                topic,
                "liq_long" if row["S"] == "Buy" else "liq_short",
                float(row["v"]) * float(row["p"]),
                int(row["T"]),
            )
            for row in rows(frame["data"])
        ]

    async def _list(self, path: str, **params: Json) -> list[Json]:
        return await rest.read_list(self.client, rest.public(path, **params), Priority.BULK)


def _bar(k: Json) -> Bar:
    return Bar(
        int(k["start"]), float(k["open"]), float(k["high"]), float(k["low"]), float(k["close"]), float(k["volume"])
    )


def _ticker(row: Json) -> Ticker:
    return Ticker(float(row["lastPrice"] or 0), float(row["turnover24h"] or 0))


def _one_side(row: Json) -> float:
    return float(row.get("singleOpenInterest") or float(row["openInterest"]) / 2)
