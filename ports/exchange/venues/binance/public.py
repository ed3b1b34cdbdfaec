"""Binance's market streams, and the series that it publishes."""

from collections.abc import Sequence

from ports.durations import DAY_MS, HOUR_MS
from ports.exchange.adapter.events import Kline, Liquidation, MarketEvent, SubscriptionReply
from ports.exchange.adapter.parsing import rows
from ports.exchange.connection.ccxt_bridge import parse
from ports.exchange.connection.messages import Json
from ports.exchange.connection.profile import Series
from ports.exchange.unified.public import UnifiedPublic
from ports.market import Bar

_STATISTICS = Series(("5m", "15m", "30m", "1h", "2h", "4h", "6h", "12h", "1d"), 500, 30 * DAY_MS - HOUR_MS)
SERIES = {"oi": _STATISTICS, "lsr": _STATISTICS}


class BinancePublic(UnifiedPublic):
    candle_page = 1_000  # 1,500 are allowed, at twice the weight
    funding_page = 1_000
    last_price_field = "lastPrice"
    topics_per_connection = 200
    pause_between_messages = 0.2  # more than ten in a second end the connection

    async def leverage_tiers(self, symbol: str) -> list[Json]:
        if not self.client.credentials:
            return []
        # ccxt's unified call reads every symbol's. The reply is documented both as a list and as its one item.
        reply = await self.call(self.ccxt.fapiPrivateGetLeverageBracket({"symbol": symbol}))
        row = reply[0] if isinstance(reply, list) else reply
        return rows(parse(self.ccxt.parse_market_leverage_tiers, row | {"brackets": rows(row["brackets"])}))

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
