"""Any other venue of ccxt's that has linear perpetuals: its markets, bars and funding, with no stream or account.

Nothing is known of its raw replies, so ccxt's calls run whole. `CheckedReads` doubts an empty or odd result.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from decimal import Decimal
from functools import cache, partial
from typing import NoReturn, TypeVar

from msgspec.structs import replace

from ports.durations import HOUR_MS
from ports.exchange.adapter.api import Venue
from ports.exchange.adapter.parsing import LONGEST_PAUSE, ordered_wait, row_bar, rows
from ports.exchange.connection.ccxt_bridge import (
    CCXT_COST_SCALE,
    CCXT_LIMIT,
    Ccxt,
    carry_out,
    ccxt_market,
    describe,
    error_in,
    venue_id,
)
from ports.exchange.connection.messages import Failure, FailureKind, Hosts, Json, Request
from ports.exchange.connection.rate_budget import Limit, Priority
from ports.exchange.records import Point, Ticker
from ports.exchange.unified.markets import UnifiedMarkets
from ports.exchange.unified.public import UnifiedPublic
from ports.market import TIMEFRAME_MS, Bar

T = TypeVar("T")

_PERPETUAL_LISTS = ("swap", "linear", "contract")  # as ccxt's `fetchMarkets` option names them
_VOLUME_IN_CONTRACTS = ("gate", "kucoin", "kucoinfutures", "mexc")  # where ccxt's candles do not count the base coin
_TICK_SIZE = 4  # ccxt's `precisionMode` where a precision is a step, and not a count of digits
_FINEST_STEP = Decimal("1e-8")
_USUAL_PAGE, _LARGEST_PAGE = 100, 1_000
_WINDOW_SECONDS = 2
_BLIND_WAIT = 10.0  # seconds, when the venue says to wait but not for how long
_LEAST_FUNDING_GAP = HOUR_MS // 2


@cache
def venue_without_profile(ccxt_id: str) -> Venue | None:
    """None if ccxt has no bars of perpetuals there."""
    ccxt = describe(ccxt_id)
    if not (ccxt.has.get("swap") and ccxt.has.get("fetchOHLCV")):
        return None
    capacity = max(round(_WINDOW_SECONDS * 1000 / ccxt.rateLimit * CCXT_COST_SCALE), 1)
    return Venue(
        ccxt_id=ccxt_id,
        name=ccxt.name,
        hosts=lambda _: Hosts(),
        streams=False,
        ccxt_options={"defaultType": "swap", "defaultSubType": "linear"} | _only_perpetuals(ccxt),
        private_keys=(),
        limits={CCXT_LIMIT: Limit(capacity, _WINDOW_SECONDS)},
        ban_seconds=(LONGEST_PAUSE, LONGEST_PAUSE),
        # ccxt does not say on which day a venue's week begins.
        timeframes=tuple(name for name in TIMEFRAME_MS if name in (ccxt.timeframes or ()) and name != "1w"),
        series={},
        liquidations=False,
        prepare=lambda request: request,
        rows=lambda request, reply: reply,
        failure=partial(_failure, ccxt),
        usage=lambda request, headers: (),
        markets=_Markets,
        public=_Public,
        account=None,
    )


def _only_perpetuals(ccxt: Ccxt) -> dict[str, Json]:
    option = ccxt.options.get("fetchMarkets")
    listed = option.get("types") if isinstance(option, dict) else None
    wanted = [name for name in listed if name in _PERPETUAL_LISTS] if isinstance(listed, list) else []
    return {"fetchMarkets": {"types": wanted}} if wanted else {}


def _failure(
    ccxt: Ccxt, request: Request, status: int, headers: Mapping[str, str], reply: Json, now: int
) -> Failure | None:
    error = error_in(ccxt, request, status, headers, reply)
    if status == 200 and not error and isinstance(reply, dict | list):
        return None
    reason = str(error or f"HTTP {status} {reply}")
    if status in (418, 429) or type(error).__name__ == "RateLimitExceeded":
        wait = ordered_wait(headers.get("retry-after", ""), LONGEST_PAUSE) or _BLIND_WAIT
        return Failure(FailureKind.RATE_LIMIT, reason, wait)
    return Failure(FailureKind.BLOCKED if status == 403 else FailureKind.UNKNOWN, reason)


class _Markets(UnifiedMarkets):
    id_field = "id"

    async def rows(self) -> list[Json]:
        """Spot markets are left out, since one may share its id with a perpetual."""
        markets = await carry_out(self.ccxt.fetch_markets(), partial(self.client.read, priority=Priority.URGENT))
        return [market for market in rows(markets) if market and market["swap"]]

    async def parse(self, row: Json) -> Json:
        return self.ccxt.safe_market_structure(row) | {"contractSize": row.get("contractSize") or 1}

    def step(self, precision: float) -> Decimal:
        return super().step(precision) if self.ccxt.precisionMode == _TICK_SIZE else _FINEST_STEP


class _Public(UnifiedPublic):
    topics_per_connection = 0

    @property
    def candle_page(self) -> int:  # type: ignore[override]
        """One less than the venue's, since `candles` asks from a bar earlier."""
        features = ((self.ccxt.features or {}).get("swap") or {}).get("linear") or {}
        return int(min((features.get("fetchOHLCV") or {}).get("limit") or _USUAL_PAGE, _LARGEST_PAGE)) - 1

    async def candles(self, symbol: str, timeframe: str, start: int | None, end: int | None, limit: int) -> list[Bar]:
        """Only `since` and `limit` work everywhere. A venue may leave out the bar at `since`."""
        market, step = ccxt_market(self.ccxt, symbol), TIMEFRAME_MS[timeframe]
        now = self.client.clock.now()
        last = (now if end is None else min(end, now)) // step * step
        first = last - (limit - 1) * step if start is None else start
        last = min(last, first + (limit - 1) * step)

        async def read(since: int, until: int) -> dict[int, Bar]:
            call = self.ccxt.fetch_ohlcv(market["symbol"], timeframe, since - step, (until - since) // step + 2)
            return {bar.time: bar for bar in map(row_bar, await self.call(call))}

        found = (await _whole_range(read, first, last, step)).values()
        size = 1 if self.ccxt.id in _VOLUME_IN_CONTRACTS else market["contractSize"]
        return [replace(bar, volume=bar.volume / size) for bar in found]

    async def funding_history(self, symbol: str, start: int, end: int) -> list[Point]:
        if not self.ccxt.has.get("fetchFundingRateHistory"):
            return []

        async def rates(since: int, params: Json) -> dict[int, float]:
            page = await self.call(self.ccxt.fetch_funding_rate_history(self.symbol(symbol), since, None, params))
            return {int(rate["timestamp"]): float(rate["fundingRate"]) for rate in page}

        async def read(since: int, until: int) -> dict[int, float]:
            """Where ccxt does not know `until` it passes it on, so it is sent only if the venue overshoots."""
            found = await rates(since, {})
            return await rates(since, {"until": until}) if found and min(found) > until else found

        return list((await _whole_range(read, start, min(end, self.client.clock.now()), _LEAST_FUNDING_GAP)).items())

    async def tickers(self, symbol: str | None) -> dict[str, Ticker]:
        if symbol is None:
            listed = (await self.call(self.ccxt.fetch_tickers())).items()
            return {venue_id(self.ccxt, name): self.ticker(each) for name, each in listed if name in self.ccxt.markets}
        if self.ccxt.has.get("fetchTicker"):
            return {symbol: self.ticker(await self.call(self.ccxt.fetch_ticker(self.symbol(symbol))))}
        bars = await self.candles(symbol, next(iter(self.client.venue.timeframes)), None, None, self.candle_page)
        return {symbol: Ticker(bars[-1].close, 0.0)}

    async def leverage_tiers(self, symbol: str) -> list[Json]:
        """ccxt gives some venues' caps in contracts or coins, and does not say which."""
        return []

    def kline_topic(self, symbol: str, timeframe: str) -> str:
        return f"{symbol} {timeframe}"

    def subscription(self, topics: Sequence[str], number: int, *, wanted: bool) -> NoReturn:
        raise NotImplementedError

    def events(self, frame: Json) -> NoReturn:
        raise NotImplementedError


async def _whole_range(
    read: Callable[[int, int], Awaitable[dict[int, T]]], start: int, end: int, gap: int
) -> dict[int, T]:
    """Records at least `gap` apart, by time and oldest first.

    Neither a page's size nor the end that it keeps is known, so what a page leaves on either side is asked for again.
    """
    found: dict[int, T] = {}
    ranges = [(start, end)]
    while ranges:
        first, last = ranges.pop()
        if first <= last and (
            page := {time: each for time, each in (await read(first, last)).items() if first <= time <= last}
        ):
            found |= page
            ranges += [(first, min(page) - gap), (max(page) + gap, last)]
    return {time: found[time] for time in sorted(found)}
