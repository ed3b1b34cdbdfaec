"""OKX's candles, statistics and market stream."""

from collections.abc import Sequence
from operator import attrgetter
from zlib import crc32

from msgspec.structs import replace

from ports.exchange.adapter.events import Kline, MarketEvent, SubscriptionReply
from ports.exchange.adapter.parsing import row_bar, rows
from ports.exchange.connection.ccxt_bridge import ccxt_market
from ports.exchange.connection.messages import Json
from ports.exchange.connection.profile import Series
from ports.exchange.records import Point, Ticker
from ports.exchange.unified.public import UnifiedPublic
from ports.exchange.venues.okx import rest
from ports.market import TIMEFRAME_MS, Bar
from ports.terms import MarginTier

# Without "utc", bars of 6 hours and more open on UTC+8.
_INTERVALS = {name: name for name in ("1m", "3m", "5m", "15m", "30m")} | {"1h": "1H", "2h": "2H", "4h": "4H"}
_INTERVALS |= {"6h": "6Hutc", "12h": "12Hutc", "1d": "1Dutc", "1w": "1Wutc"}
TIMEFRAMES = tuple(_INTERVALS)
_STEPS = {f"candle{interval}": TIMEFRAME_MS[name] for name, interval in _INTERVALS.items()}
_RECENT = 1_440  # the points that a series keeps, and the bars that the faster of two endpoints does
SERIES = dict.fromkeys(("oi", "lsr"), Series(TIMEFRAMES[2:-1], rest.PAGE, history_points=_RECENT))


class OkxPublic(UnifiedPublic):
    candle_page = 300
    funding_page = 400
    last_price_field = "last"
    topics_per_connection = 400
    heartbeat = rest.HEARTBEAT

    def former_id(self, base: str, quote: str) -> str:
        return f"{base}-{quote}-SWAP"

    async def candles(self, symbol: str, timeframe: str, start: int | None, end: int | None, limit: int) -> list[Bar]:
        """ccxt's bound leaves out `until`, and its volume is in coins where the port expects contracts."""
        now, step = self.client.clock.now(), TIMEFRAME_MS[timeframe]
        oldest = start if start is not None else min(end or now, now) - limit * step
        params: Json = {"type": "Candles" if oldest > now - (_RECENT - 10) * step else "HistoryCandles"}
        params["until"] = None if end is None else end + 1
        call = self.ccxt.fetch_ohlcv(self.symbol(symbol), timeframe, start, limit, params)
        return sorted(map(row_bar, await self.parsed_rows(call, rows)), key=attrgetter("time"))

    async def series(self, name: str, symbol: str, timeframe: str, start: int, end: int) -> list[Point]:
        """ccxt knows only three periods, and its day opens on UTC+8."""
        history = (
            self.ccxt.publicGetRubikStatContractsOpenInterestHistory
            if name == "oi"
            else self.ccxt.publicGetRubikStatContractsLongShortAccountRatioContract
        )
        span = {"begin": start - 1, "end": end + 1, "limit": rest.PAGE}
        page = await self.parsed_rows(history({"instId": symbol, "period": _INTERVALS[timeframe]} | span), rows)
        return sorted((int(row[0]), float(row[1])) for row in page)

    def ticker(self, ticker: Json) -> Ticker:
        """OKX gives the day's volume in coins only."""
        found = super().ticker(ticker)
        return replace(found, quote_volume=float(ticker["info"]["volCcy24h"] or 0) * found.last)

    async def margin_tiers(self, symbol: str) -> list[MarginTier]:
        """What ccxt calls a tier's notional is a number of contracts."""
        tiers = await super().margin_tiers(symbol)
        worth = ccxt_market(self.ccxt, symbol)["contractSize"] * (await self.tickers(symbol))[symbol].last
        return [replace(tier, notional_cap=round(tier.notional_cap * worth, 2)) for tier in tiers]

    def kline_topic(self, symbol: str, timeframe: str) -> str:
        return f"candle{_INTERVALS[timeframe]}:{symbol}"

    def subscription(self, topics: Sequence[str], number: int, *, wanted: bool) -> Json:
        """Each topic gets an answer of its own, so the id also tells which answer is the last."""
        args = [dict(zip(("channel", "instId"), topic.split(":", 1), strict=True)) for topic in topics]
        return {"id": f"{number}x{_mark(args[-1])}", "op": "subscribe" if wanted else "unsubscribe", "args": args}

    def events(self, frame: Json) -> Sequence[MarketEvent]:
        if "data" in frame:
            klines = [Kline(_topic(frame["arg"]), row_bar(rows(row)), row[8] == "1") for row in rows(frame["data"])]
            for kline in klines:  # a frame has no time of its own
                self.client.clock.observe(kline.bar.time + kline.closed * _STEPS[frame["arg"]["channel"]])
            return klines
        if "id" not in frame:
            return ()
        number, _, last = frame["id"].partition("x")
        if frame["event"] == "error":
            return (SubscriptionReply(int(number), False),)
        return (SubscriptionReply(int(number), True),) if last in ("", _mark(frame["arg"])) else ()


def _topic(argument: Json) -> str:
    return f"{argument['channel']}:{argument['instId']}"


def _mark(argument: Json) -> str:
    return str(crc32(_topic(argument).encode()))
