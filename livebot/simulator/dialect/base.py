"""The base class of dialects: it runs requests against the engine, applies faults and publishes events."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Any, Protocol

from msgspec import structs

from livebot.simulator.dialect.errors import ApiError
from livebot.simulator.dialect.params import Params
from livebot.simulator.dialect.routing import Call, Handler, Route
from livebot.simulator.engine.instrument import Instrument
from livebot.simulator.engine.market import Market
from livebot.simulator.engine.matching import Engine
from livebot.simulator.engine.records import Order, OrderEvent, Payment, Side
from livebot.simulator.engine.refusals import Refused
from livebot.simulator.engine.rules import DAY, MatchingRules
from livebot.simulator.engine.tape import PERIODS, Candle, bar_start
from livebot.simulator.faults.injector import Faults
from livebot.simulator.quirks import Quirks
from livebot.simulator.wire.connections import Connection, Hub
from livebot.simulator.wire.messages import API_KEY, API_SECRET, Json, Reply, Request, dumps
from livebot.simulator.wire.rate_limits import Throttle


class AccountPublisher(Protocol):
    """Turns changes of the account into a venue's private events."""

    def on_order(self, event: OrderEvent) -> None: ...
    def on_funding(self, market: Market, payment: Payment) -> None: ...
    def on_transfer(self, payment: Payment) -> None: ...


class Dialect(ABC):
    """One venue's wire format over the engine."""

    api_key = API_KEY
    api_secret = API_SECRET
    wallet_signs = False  # the key is then the account's address, and belongs in the config
    hedges = True  # it has a hedge mode
    currency = "USDT"  # of its usual contracts
    api_passphrase = ""
    always_pools = False  # in cross mode every coin is margin, with no setting for it
    account_stream: AccountPublisher
    span_too_long: tuple[int, str, int]  # the error for a history request that spans more than a week

    def __init__(self, engine: Engine, faults: Faults, hub: Hub, throttle: Throttle) -> None:
        self.engine = engine
        self.clock = engine.clock
        self.history = engine.history
        self.faults = faults
        self.hub = hub
        self.throttle = throttle
        self.quirks = engine.quirks
        self.muted = False  # private events are withheld
        self.recent: deque[tuple[str, str]] = deque(maxlen=100)  # private events, with their topics
        self.kline_periods: dict[str, int] = {}  # the intervals that anyone has subscribed to

    @staticmethod
    @abstractmethod
    def rules(quirks: Quirks) -> MatchingRules: ...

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
    def on_ticker(self, market: Market) -> None: ...

    @abstractmethod
    def on_public_liquidation(self, market: Market, side: Side, quantity: Decimal) -> None: ...

    def fit(self, instrument: Instrument) -> Instrument:
        """The instrument as this venue can list it, where rules are the same for every contract."""
        return instrument

    def on_listing(self, market: Market) -> None:  # noqa: B027 (few venues have a stream for this)
        """A symbol was listed, or its status changed."""

    def end_session(self, *, silently: bool) -> None:
        """End the login of the open private streams."""
        (self.faults.kill_streams if silently else self.faults.disconnect)("private")

    def attempt(
        self, handler: Handler, params: Params, operation: tuple[str, str | None] | None, admit: Callable[[], None]
    ) -> object:
        """Run a request or one item of a batch: the venue's own checks, any injected refusal, then the handler.

        Returns the handler's result, or the `ApiFailure` that stopped it.
        """
        try:
            admit()
            if operation:
                self.faults.raise_rejection(*operation)
            return handler(self, params)
        except (Refused, ApiError) as error:
            return error

    def call(
        self, name: str, route: Route[Any], params: Params, admit: Callable[[], None], write: Callable[[Any], Reply]
    ) -> Call:
        """Prepare a request for the gateway, which decides when and whether it runs."""
        operations = route.operations(params)
        run = partial(self.attempt, route.handler, params, None if route.batch else operations[0], admit)
        return Call(name, params.values, operations, lambda: write(run()), write)

    def market_of(self, params: Params) -> Market:
        return self.engine.market(params.text("symbol"))

    def markets_of(self, params: Params) -> list[Market]:
        return [self.market_of(params)] if "symbol" in params else list(self.engine.markets.values())

    def week_of(self, params: Params) -> tuple[int, int]:
        """The span that a history request asks for: at most seven days, and by default the latest."""
        start, end = params.optional_integer("startTime"), params.optional_integer("endTime")
        if end is None:
            end = self.clock.now() if start is None else start + 7 * DAY
        if start is None:
            start = end - 7 * DAY
        if not 0 <= end - start <= 7 * DAY:
            raise ApiError(*self.span_too_long)
        return start, end

    def on_price(self, market: Market) -> None:
        self.on_ticker(market)
        for interval, period in self.kline_periods.items():
            topic = self.kline_topic(market.symbol, interval)
            if topic in self.hub.subscribers and market.tape.serves(period):
                candle = market.tape.candle(bar_start(market.tape.start, period), period)
                candle = self.faults.corrupt_bar("price", market.symbol, candle)
                self.publish(topic, "price", market.symbol, self.kline_event(market, interval, candle, closed=False))

    def on_bar(self, market: Market) -> None:
        """The base bar has closed, and with it each longer one that ends now."""
        end = market.tape.start
        for interval, period in self.kline_periods.items():
            topic = self.kline_topic(market.symbol, interval)
            if topic in self.hub.subscribers and market.tape.serves(period) and bar_start(end, period) == end:
                candle = market.tape.candle(end - period, period)
                if candle[5] or self.quirks.empty_bars_pushed:
                    candle = self.faults.corrupt_bar("bar", market.symbol, candle)
                    self.publish(topic, "bar", market.symbol, self.kline_event(market, interval, candle, closed=True))

    def announce_cancel(self, order: Order) -> None:
        stray = structs.replace(order, status="cancelled", ended_by="client")
        self.account_stream.on_order(OrderEvent("ended", stray))

    def publish(self, topic: str, kind: str, symbol: str | None, event: Json) -> None:
        if topic not in self.hub.subscribers or self.muted:
            return
        text = self.faults.corrupt_event(kind, symbol, dumps(event))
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

    def drop_when_idle(self, connection: Connection, seconds: float) -> None:
        """Close a socket once its client has sent nothing for this long."""
        left = connection.heard[-1] + seconds - self.clock.seconds()
        if left < 0.001:
            self.hub.close(connection)
        else:
            connection.on_close = self.clock.later(left, partial(self.drop_when_idle, connection, seconds)).cancel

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
            candles[closed] = self.faults.corrupt_bar("read_price", market.symbol, candles[closed])
        if closed:
            candles[closed - 1] = self.faults.corrupt_bar("read_bar", market.symbol, candles[closed - 1])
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
