"""Bybit v5: signatures, rate limits and envelopes around the endpoints, and the public streams' events."""

from collections.abc import Callable
from decimal import Decimal
from functools import partial
from urllib.parse import parse_qsl

from livebot.simulator.bybit import account, errors, market_data, orders  # noqa: F401 (they fill the routes)
from livebot.simulator.bybit.private_stream import PrivateStream
from livebot.simulator.bybit.routes import ROUTES, Batch, Route
from livebot.simulator.bybit.sockets import Session
from livebot.simulator.clock import DelayLine
from livebot.simulator.connections import Connection, Hub, Kind
from livebot.simulator.engine.market import Market
from livebot.simulator.engine.matching import Engine
from livebot.simulator.engine.records import OrderEvent, Payment, Side
from livebot.simulator.engine.refusals import Refused
from livebot.simulator.engine.rules import DAY, Rules
from livebot.simulator.engine.tape import Candle
from livebot.simulator.faults import Faults
from livebot.simulator.limits import Throttle, Window
from livebot.simulator.messages import Reply, Request, dumps
from livebot.simulator.params import ApiError, Params
from livebot.simulator.quirks import Quirks
from livebot.simulator.wire import INTEGER, Call, Dialect, Json, loads_object, plain, sign

_STREAMS: dict[str, Kind] = {"/v5/public/linear": "market", "/v5/private": "private"}
_MAX_CONNECTIONS = 1_000


def _not_found(venue: "Bybit", params: Params) -> Json:
    raise ApiError(404, "Not Found", 404)


_NO_ROUTE = Route(_not_found, "unknown", None, False, False)


class Bybit(Dialect):
    always_pools = True

    def __init__(self, engine: Engine, faults: Faults, hub: Hub, throttle: Throttle, quirks: Quirks) -> None:
        super().__init__(engine, faults, hub, throttle, quirks)
        self.private = PrivateStream(self)
        self._acknowledged = DelayLine(self.clock, quirks.ack_lead_seconds)
        self._requests = throttle.window(600, 5_000)
        self._handshakes = throttle.window(500, 300_000)
        self._endpoints: dict[str, Window] = {}

    @staticmethod
    def rules(quirks: Quirks) -> Rules:
        return Rules(
            max_orders=500,
            max_stops=10,
            stops_counted_per="symbol" if quirks.sides_share_stop_slots else "leg",
            unfilled_retention=DAY,
            fill_retention=730 * DAY,
            liquidation_fee=Decimal("0.00055"),
            finished_id_blocked=quirks.finished_id_blocked_seconds * 1000,
            oversized_exit=quirks.oversized_exit,
            exit_above_cap=quirks.exit_above_cap,
            excess_stops="rest" if quirks.stops_may_exceed_position else "trimmed",
            stops_cancelled_when_flat=quirks.stops_cancelled_when_flat,
            adl_cancels_orders=True,
        )

    def after_acknowledging(self, act: Callable[[], None]) -> None:
        self._acknowledged.put(act)

    def charge(self, name: str) -> None:
        """Count a request, or an item of a batch, against its endpoint's limit."""
        window, now = self._window(name), self.clock.wall()
        if until := window.full_until(1, now):
            self.throttle.refusals += 1
            raise Refused("rate_limit", until=until)
        window.spend(1, now)

    def read_request(self, request: Request) -> Call:
        name = f"{request.method} {request.path}"
        route = ROUTES.get(name, _NO_ROUTE)
        values: Json = dict(parse_qsl(request.query)) if request.method == "GET" else loads_object(request.body) or {}
        params = Params(values, errors.malformed)
        operations = params.operations(route.operation)
        write = partial(self._reply, name, route)

        def run() -> Reply:
            try:
                self._admit()
                if route.per_second:
                    self._authenticate(request)
                if route.per_second and not route.batch:
                    self.charge(name)
                if route.categorised:
                    params.choice("category", {"linear": None})
                if not route.batch:
                    self.faults.raise_rejection(*operations[0])
                return write(route.handler(self, params))
            except (Refused, ApiError) as error:
                return write(error)

        return Call(name, values, operations, run, write)

    def accept(self, connection: Connection, path: str, query: str) -> bool:
        now = self.clock.wall()
        crowded = self._handshakes.full_until(1, now) or len(self.hub.connections) >= _MAX_CONNECTIONS
        if path not in _STREAMS or now < self.throttle.banned_until or crowded:
            return False
        self._handshakes.spend(1, now)
        connection.kind = _STREAMS[path]
        connection.receive = Session(self, connection, query).receive
        return True

    def _window(self, name: str) -> Window:
        if name not in self._endpoints:
            self._endpoints[name] = self.throttle.window(ROUTES[name].per_second or 0, 1000)
        return self._endpoints[name]

    def _admit(self) -> None:
        """Too many requests from one address bring a ban at once."""
        now = self.clock.wall()
        if self._requests.full_until(1, now) and now >= self.throttle.banned_until:
            self.throttle.ban(now)
        self.throttle.admit(now)
        self._requests.spend(1, now)

    def _authenticate(self, request: Request) -> None:
        headers = request.headers
        key, sent = headers.get("x-bapi-api-key", ""), headers.get("x-bapi-timestamp", "")
        window = headers.get("x-bapi-recv-window", "")
        if not key:
            raise ApiError(401, "Unauthorized", 401)
        self.check_key(key)
        if not INTEGER.fullmatch(sent) or not INTEGER.fullmatch(window or "0"):
            raise errors.malformed("timestamp or recv_window")
        now = self.clock.wall()
        if not now - int(window or 5000) <= int(sent) < now + 1000:
            raise Refused("clock")
        payload = request.query if request.method == "GET" else request.body
        if headers.get("x-bapi-sign") != sign(sent + key + window + payload):
            raise Refused("signature")

    def _reply(self, name: str, route: Route, outcome: Json | Batch | Refused | ApiError) -> Reply:
        now = self.clock.wall()
        headers = {}
        if route.per_second:
            window = self._window(name)
            headers["X-Bapi-Limit"] = str(window.limit)
            headers["X-Bapi-Limit-Status"] = str(max(0, window.limit - window.used(now)))
            headers["X-Bapi-Limit-Reset-Timestamp"] = str(window.full_until(1, now) or now)
        envelope: Json = {"retCode": 0, "retMsg": "OK", "result": {}, "retExtInfo": {}, "time": now}
        if isinstance(outcome, Batch):
            envelope |= {"result": {"list": outcome.results}, "retExtInfo": {"list": outcome.codes}}
        elif isinstance(outcome, dict):
            envelope["result"] = outcome
        else:
            error = errors.translate(outcome)
            if error.status != 200:
                return Reply(error.status, {}, error.message)
            if error.code == 10016 and not self.quirks.unknown_error_has_code:
                return Reply(502, {}, "<html><body><h1>502 Bad Gateway</h1></body></html>")
            if isinstance(outcome, Refused) and outcome.until:
                headers |= {"X-Bapi-Limit-Status": "0", "X-Bapi-Limit-Reset-Timestamp": str(outcome.until)}
            envelope |= {"retCode": error.code, "retMsg": error.message}
        return Reply(200, headers, dumps(envelope))

    def kline_topic(self, symbol: str, interval: str) -> str:
        return f"kline.{interval}.{symbol}"

    def kline_event(self, market: Market, interval: str, candle: Candle, *, closed: bool) -> Json:
        time, *prices, volume = candle
        end = time + market_data.INTERVALS[interval] - 1
        named = zip(("open", "high", "low", "close"), prices, strict=True)
        bar = {
            "start": time,
            "end": end,
            "interval": interval,
            **{name: f"{price:.{market.price_places}f}" for name, price in named},
            "volume": f"{volume:.3f}",
            "turnover": f"{volume * prices[3]:.4f}",
            "confirm": closed,
            "timestamp": min(end, self.clock.now()),
        }
        return self._snapshot(self.kline_topic(market.symbol, interval), [bar])

    def on_order(self, event: OrderEvent) -> None:
        self.private.on_order(event)

    def on_funding(self, market: Market, payment: Payment) -> None:
        self.private.on_funding(market, payment)

    def on_transfer(self, payment: Payment) -> None:
        self.private.push_wallet("")

    def on_ticker(self, market: Market) -> None:
        if (topic := f"tickers.{market.symbol}") in self.hub.subscribers:
            self.publish(topic, "market", market.symbol, self._snapshot(topic, market_data.ticker(self, market)))

    def on_public_liquidation(self, market: Market, side: Side, quantity: Decimal) -> None:
        topic = f"allLiquidation.{market.symbol}"
        held = "Buy" if side == "sell" else "Sell"  # Bybit names the position's side, not the order's
        row = {"T": self.clock.now(), "s": market.symbol, "S": held, "v": plain(quantity), "p": plain(market.price)}
        self.publish(topic, "market", market.symbol, self._snapshot(topic, [row]))

    def on_listing(self, market: Market) -> None:
        """Bybit has no stream for this."""

    def end_session(self, *, silently: bool) -> None:
        if silently:
            self.faults.kill_streams("private")
        else:
            self.faults.disconnect("private")

    def _snapshot(self, topic: str, data: object) -> Json:
        return {"topic": topic, "data": data, "ts": self.clock.now(), "type": "snapshot"}
