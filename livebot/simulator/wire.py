"""What every dialect is made of: requests, replies, calls, and the venue that they act on."""

import hmac
import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Any

import orjson
from msgspec import Struct, structs

from livebot.simulator.connections import Connection, Hub
from livebot.simulator.engine.market import Market
from livebot.simulator.engine.matching import Engine
from livebot.simulator.engine.records import Order, OrderEvent, Payment, Side
from livebot.simulator.engine.refusals import Refused
from livebot.simulator.engine.rules import Rules
from livebot.simulator.engine.tape import PERIODS, Candle, bar_start
from livebot.simulator.faults import Faults
from livebot.simulator.limits import Throttle
from livebot.simulator.messages import Reply, Request, dumps
from livebot.simulator.quirks import Quirks

Json = dict[str, Any]
Operations = list[tuple[str, str | None]]  # what a request does and to which symbol; a batch does several things

API_KEY = "simulator-key"
API_SECRET = "simulator-secret"
_SECRET_BYTES = API_SECRET.encode()
DECIMAL = re.compile(r"[0-9]{1,20}(\.[0-9]{1,20})?")
INTEGER = re.compile(r"[0-9]{1,19}")


def loads_object(text: str) -> Json | None:
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        return None
    return value if isinstance(value, dict) else None


def plain(value: Decimal) -> str:
    """At most twelve decimals, and no trailing zeros."""
    return f"{value:z.12f}".rstrip("0").rstrip(".") if value else "0"


def sign(payload: str) -> str:
    return hmac.digest(_SECRET_BYTES, payload.encode(), "sha256").hex()


class Call(Struct):
    """A request that has been read but not yet executed."""

    name: str
    params: Json
    operations: Operations
    run: Callable[[], Reply]
    fail: Callable[[Refused], Reply]


class Dialect(ABC):
    """One venue's wire format over the engine."""

    always_pools = False  # in cross mode every coin is margin, with no setting for it

    def __init__(self, engine: Engine, faults: Faults, hub: Hub, throttle: Throttle, quirks: Quirks) -> None:
        self.engine = engine
        self.clock = engine.clock
        self.ledger = engine.ledger
        self.faults = faults
        self.hub = hub
        self.throttle = throttle
        self.quirks = quirks
        self.muted = False  # private events are withheld
        self.recent: deque[tuple[str, str]] = deque(maxlen=100)  # private events, with their topics
        self.kline_periods: dict[str, int] = {}  # the intervals that anyone has subscribed to

    @staticmethod
    @abstractmethod
    def rules(quirks: Quirks) -> Rules: ...

    @abstractmethod
    def read_request(self, request: Request) -> Call: ...

    @abstractmethod
    def accept(self, connection: Connection, path: str, query: str) -> bool:
        """Set up a new socket, or refuse it. Its `receive` may return a `Call` to be executed."""

    @abstractmethod
    def kline_topic(self, symbol: str, interval: str) -> str: ...

    @abstractmethod
    def kline_event(self, market: Market, interval: str, candle: Candle, *, closed: bool) -> Json: ...

    @abstractmethod
    def on_order(self, event: OrderEvent) -> None: ...

    @abstractmethod
    def on_funding(self, market: Market, payment: Payment) -> None: ...

    @abstractmethod
    def on_transfer(self, payment: Payment) -> None: ...

    @abstractmethod
    def on_ticker(self, market: Market) -> None: ...

    @abstractmethod
    def on_public_liquidation(self, market: Market, side: Side, quantity: Decimal) -> None: ...

    @abstractmethod
    def on_listing(self, market: Market) -> None: ...

    @abstractmethod
    def end_session(self, *, silently: bool) -> None:
        """End whatever entitles the open private streams to events."""

    def on_price(self, market: Market) -> None:
        self.on_ticker(market)
        for interval, period in self.kline_periods.items():
            topic = self.kline_topic(market.symbol, interval)
            if topic in self.hub.subscribers and market.tape.serves(period):
                candle = market.tape.candle(bar_start(market.tape.start, period), period)
                candle = self.faults.bar_as_told("price", market.symbol, candle)
                self.publish(topic, "price", market.symbol, self.kline_event(market, interval, candle, closed=False))

    def on_bar(self, market: Market) -> None:
        """The base bar has closed, and with it each longer one that ends now."""
        end = market.tape.start
        for interval, period in self.kline_periods.items():
            topic = self.kline_topic(market.symbol, interval)
            if topic in self.hub.subscribers and market.tape.serves(period) and bar_start(end, period) == end:
                candle = market.tape.candle(end - period, period)
                if candle[5] or self.quirks.empty_bars_pushed:
                    candle = self.faults.bar_as_told("bar", market.symbol, candle)
                    self.publish(topic, "bar", market.symbol, self.kline_event(market, interval, candle, closed=True))

    def announce_cancel(self, order: Order) -> None:
        self.on_order(OrderEvent("ended", structs.replace(order, status="cancelled", ended_by="client")))

    def publish(self, topic: str, kind: str, symbol: str | None, event: Json) -> None:
        if topic not in self.hub.subscribers or self.muted:
            return
        text = self.faults.event_as_told(kind, symbol, dumps(event))
        if kind in ("fill", "order", "position"):
            self.recent.append((topic, text))
        for delay in self.faults.delays_for(kind, symbol):
            if delay:
                self.clock.later(delay, partial(self.broadcast, topic, text))
            else:
                self.broadcast(topic, text)

    def broadcast(self, topic: str, text: str) -> None:
        for connection in self.hub.subscribers.get(topic, ()):
            self.hub.push(connection, f'{{"stream":"{topic}","data":{text}}}' if connection.wrapped else text)

    def check_key(self, key: object) -> None:
        if key != API_KEY or self.faults.key_revoked:
            raise Refused("bad_key")

    def read_candles(
        self, market: Market, period: int, start: int | None, end: int | None, limit: int, *, newest: bool
    ) -> list[Candle]:
        """Bars as REST shows them. A fault may spoil the forming one, or the last closed one in the reply."""
        candles = self._settling_candles(market, period, start, end, limit, newest=newest)
        closed = len(candles)
        if candles and candles[-1][0] == bar_start(market.tape.start, period):
            closed -= 1
            candles[closed] = self.faults.bar_as_told("read_price", market.symbol, candles[closed])
        if closed:
            candles[closed - 1] = self.faults.bar_as_told("read_bar", market.symbol, candles[closed - 1])
        return candles

    def _settling_candles(
        self, market: Market, period: int, start: int | None, end: int | None, limit: int, *, newest: bool
    ) -> list[Candle]:
        """The bar that has just closed may not be final yet."""
        tape = market.tape
        unsettled = self.clock.seconds() - tape.closed_at < self.faults.provisional_seconds
        if not unsettled or bar_start(tape.start, period) != tape.start:
            return tape.candles(period, start, end, limit, newest=newest)
        if self.quirks.provisional_bar_is_last:
            end = min(end or tape.start, tape.start - 1)
        return [
            _provisional(candle) if candle[0] == tape.start - period else candle
            for candle in tape.candles(period, start, end, limit, newest=newest)
        ]

    def series_times(self, market: Market, period: int, start: int | None, end: int | None) -> range:
        """The times for which open interest and ratios have been published."""
        published = self.clock.now() - int(self.quirks.series_delay_seconds * 1000)
        first = bar_start(max(start or 0, market.tape.listed) + period - 1, period)
        return range(first, min(end or published, published) + 1, period)

    def last_day(self, market: Market) -> Candle:
        return market.tape.candle(market.tape.end - PERIODS["1d"], PERIODS["1d"])


def _provisional(candle: Candle) -> Candle:
    time, first, high, low, last, volume = candle
    return (time, first, high, low, high if last != high else low, volume / 2)
