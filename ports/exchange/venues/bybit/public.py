"""Bybit's candles, statistics and market streams."""

from collections.abc import Sequence

from ports.exchange.adapter.events import Kline, Liquidation, MarketEvent, SubscriptionReply
from ports.exchange.adapter.parsing import row_bar, rows
from ports.exchange.connection.messages import Json
from ports.exchange.connection.profile import Series
from ports.exchange.records import Point
from ports.exchange.unified.public import UnifiedPublic
from ports.exchange.venues.bybit import rest
from ports.market import TIMEFRAME_MS, Bar

_PERIODS = {"5m": "5min", "15m": "15min", "30m": "30min", "1h": "1h", "4h": "4h", "1d": "1d"}
SERIES = {"oi": Series(_PERIODS, 200), "lsr": Series(_PERIODS, 500)}
_INTERVALS = {name: str(ms // 60_000) for name, ms in TIMEFRAME_MS.items() if name != "8h"} | {"1d": "D", "1w": "W"}
TIMEFRAMES = tuple(_INTERVALS)


class BybitPublic(UnifiedPublic):
    candle_page = 1_000
    funding_page = 200
    last_price_field = "lastPrice"
    topics_per_connection = 200
    heartbeat = rest.HEARTBEAT

    async def series(self, name: str, symbol: str, timeframe: str, start: int, end: int) -> list[Point]:
        if name == "oi":
            return await super().series(name, symbol, timeframe, start, end)
        # For the ratio, ccxt maps neither the period nor the range.
        span = {"startTime": start, "endTime": end}
        call = self.ccxt.fetch_long_short_ratio_history(
            self.symbol(symbol), _PERIODS[timeframe], None, SERIES[name].page, span
        )
        ratios = [each for each in await self.listed(call) if float(each["info"]["sellRatio"])]
        return [(int(each["timestamp"]), float(each["longShortRatio"])) for each in ratios]

    async def open_interest(self, symbol: str) -> float:
        """ccxt's `fetch_open_interest` gives the last full hour's."""
        return self.one_side(await self.call(self.ccxt.fetch_ticker(self.symbol(symbol))))

    def one_side(self, interest: Json) -> float:
        row = interest["info"]
        return float(row.get("singleOpenInterest") or float(row["openInterest"]) / 2)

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


def _bar(k: Json) -> Bar:
    return row_bar([k["start"], k["open"], k["high"], k["low"], k["close"], k["volume"]])
