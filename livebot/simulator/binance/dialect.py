"""Binance USD-M: signatures, rate limits and envelopes around the endpoints, on REST and the WebSocket API."""

from asyncio import TimerHandle
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from urllib.parse import parse_qsl

from livebot.simulator.binance import account, errors, market_data, orders, sockets  # noqa: F401 (they fill the routes)
from livebot.simulator.binance.routes import REST, SOCKET, Route
from livebot.simulator.binance.user_stream import UserStream
from livebot.simulator.connections import Connection, Hub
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
from livebot.simulator.wire import Call, Dialect, Json, loads_object, sign

Outcome = object  # a result, or the Refused or ApiError that took its place


def _not_found(venue: "Binance", params: Params) -> object:
    raise ApiError(-5000, "Path or method is invalid.", 404)


_NO_ROUTE = Route(_not_found, "unknown", 1, "public", None, False)


def _limit(kind: str, interval: str, number: int, window: Window) -> tuple[Json, Window]:
    return {"rateLimitType": kind, "interval": interval, "intervalNum": number, "limit": window.limit}, window


class Binance(Dialect):
    def __init__(self, engine: Engine, faults: Faults, hub: Hub, throttle: Throttle, quirks: Quirks) -> None:
        super().__init__(engine, faults, hub, throttle, quirks)
        window = partial(throttle.window, rolling=quirks.rate_windows == "rolling")
        self.weight = window(2400, 60_000)
        self.orders_a_minute = window(1200, 60_000)
        self.orders_in_ten_seconds = window(300, 10_000)
        self.funding_requests = window(500, 300_000)
        self.series_requests = window(1000, 300_000)
        self.limits = [
            _limit("REQUEST_WEIGHT", "MINUTE", 1, self.weight),
            _limit("ORDERS", "MINUTE", 1, self.orders_a_minute),
            _limit("ORDERS", "SECOND", 10, self.orders_in_ten_seconds),
        ]
        self.user = UserStream(self)
        self.countdowns: dict[str, TimerHandle] = {}

    @staticmethod
    def rules(quirks: Quirks) -> Rules:
        return Rules(
            max_orders=200,
            max_stops=200,
            stops_counted_per="account",
            unfilled_retention=3 * DAY,
            fill_retention=90 * DAY,
            liquidation_fee=Decimal("0.0125"),
            refuses_unfillable=True,
            self_trade_expires_maker=True,
            close_all_above_cap=quirks.close_all_above_cap,
            stop_cap_checked_at=quirks.stop_cap_checked_at,
            excess_stops="rest" if quirks.stops_may_exceed_position else "refused_in_hedge_mode",
            market_exit_outranks_limits=quirks.market_exit_outranks_limits,
            hedge_exits_skip_min_notional=quirks.hedge_exits_skip_min_notional,
            stops_skip_min_notional=quirks.stops_skip_min_notional,
        )

    def read_request(self, request: Request) -> Call:
        name = f"{request.method} {request.path}"
        values: Json = dict(parse_qsl(request.body) + parse_qsl(request.query))
        # The signature has to come last, and covers everything before it.
        signed, _, signature = (request.query + request.body).rpartition("signature=")
        valid = bool(signed) and signature.lower() == sign(signed.removesuffix("&"))
        route = REST.get(name, _NO_ROUTE)
        write = partial(self._rest_reply, route, request.path)
        return self._call(name, route, values, request.headers.get("x-mbx-apikey"), valid, write)

    def accept(self, connection: Connection, path: str, query: str) -> bool:
        now = self.clock.wall()
        if now < self.throttle.banned_until or len(self.hub.connections) >= self.quirks.max_connections:
            return False
        if path.rstrip("/") == "/ws-fapi/v1":
            self.weight.spend(5, now)
            connection.kind = "orders"
            connection.receive = self._read_frame
        elif not sockets.accept_stream(self, connection, path, query):
            return False
        connection.on_close = self.clock.later(DAY / 1000, partial(self.hub.close, connection)).cancel
        return True

    def _read_frame(self, text: str) -> Call:
        frame = loads_object(text) or {}
        name, values = str(frame.get("method")), frame.get("params")
        values = values if isinstance(values, dict) else {}
        pairs = (
            f"{key}={value if isinstance(value, str) else dumps(value)}"
            for key, value in sorted(values.items())
            if key != "signature"
        )
        valid = str(values.get("signature")).lower() == sign("&".join(pairs))
        route = SOCKET.get(name, _NO_ROUTE)
        if float in map(type, values.values()):
            route = route._replace(handler=_decimals_are_strings)
        write = partial(self._frame_reply, name, route, frame.get("id"))
        return self._call(name, route, values, values.get("apiKey"), valid, write)

    def _call(
        self, name: str, route: Route, values: Json, key: object, valid: bool, write: Callable[[Outcome], Reply]
    ) -> Call:
        params = Params(values, errors.malformed)
        operations = params.operations(route.operation)
        if params.symbol is None and (named := self.ledger.with_client_id(str(values.get("clientAlgoId", "")))):
            operations = [(operations[0][0], named[-1].symbol)]  # the request need not name its symbol, but a fault may
        arrived = self.clock.wall()

        def run() -> Reply:
            try:
                self._charge(route, params)
                if route.access != "public":
                    self._check_key(key)
                if route.access == "signed":
                    self._check_signature(name, route, params, valid, arrived)
                if not route.batch:
                    self.faults.raise_rejection(*operations[0])
                return write(route.handler(self, params))
            except (Refused, ApiError) as error:
                return write(error)

        return Call(name, values, operations, run, write)

    def _charge(self, route: Route, params: Params) -> None:
        now = self.clock.wall()
        self.throttle.charge(self.weight, route.weight if isinstance(route.weight, int) else route.weight(params), now)
        if route.orders:
            self.throttle.charge(self.orders_in_ten_seconds, route.orders[0], now, "order_rate_limit")
            self.throttle.charge(self.orders_a_minute, route.orders[1], now, "order_rate_limit")

    def _check_key(self, key: object) -> None:
        if not key:
            raise ApiError(-2014, "API-key format invalid.", 401)
        self.check_key(key)

    def _check_signature(self, name: str, route: Route, params: Params, valid: bool, arrived: int) -> None:
        params.text("signature")
        sent, window = params.integer("timestamp"), params.integer("recvWindow", 5000)
        if window > 60_000:
            raise ApiError(-1131, "recvWindow must be less than 60000")
        if not arrived - window <= sent < arrived + 1000:
            raise Refused("clock")
        if not valid:
            raise Refused("signature")
        checked_again = route.orders and (self.quirks.late_stops_refused or "algoOrder" not in name)
        if checked_again and self.clock.wall() > sent + window:
            raise ApiError(-5028, "Timestamp for this request is outside of the ME recvWindow.")

    def _rest_reply(self, route: Route, path: str, outcome: Outcome) -> Reply:
        now = self.clock.wall()
        headers = {"x-mbx-used-weight-1m": str(self.weight.used(now))}
        if not isinstance(outcome, Refused | ApiError):
            if route.orders:
                headers["X-MBX-ORDER-COUNT-10S"] = str(self.orders_in_ten_seconds.used(now))
                headers["X-MBX-ORDER-COUNT-1M"] = str(self.orders_a_minute.used(now))
            return Reply(200, headers, dumps(outcome))
        error = errors.translate(outcome)
        if isinstance(outcome, Refused) and outcome.until and self.quirks.retry_after_header:
            headers["Retry-After"] = str(-((now - outcome.until) // 1000))
        if error.code == -1000 and not self.quirks.unknown_error_has_code:
            return Reply(error.status, headers, dumps({"timestamp": now, "path": path, "msg": error.message}))
        return Reply(error.status, headers, dumps(errors.body(error)))

    def _frame_reply(self, name: str, route: Route, request_id: object, outcome: Outcome) -> Reply:
        now = self.clock.wall()
        counted = self.limits if route.orders else self.limits[:1]
        frame: Json = {"id": request_id, "status": 200}
        if isinstance(outcome, Refused | ApiError):
            frame |= {"status": errors.translate(outcome).status, "error": errors.body(outcome)}
            if isinstance(outcome, Refused) and outcome.until and self.quirks.retry_after_header:
                frame["error"]["data"] = {"serverTime": now, "retryAfter": outcome.until}
        else:
            frame["result"] = outcome
        frame["rateLimits"] = [{**limit, "count": window.used(now)} for limit, window in counted]
        if name == "order.place" and self.quirks.order_replies_lack_weight:
            frame["rateLimits"][0] |= {"limit": -1, "count": -1}
        return Reply(frame["status"], {}, dumps(frame))

    def kline_topic(self, symbol: str, interval: str) -> str:
        return f"{symbol.lower()}@kline_{interval}"

    def kline_event(self, market: Market, interval: str, candle: Candle, *, closed: bool) -> Json:
        return sockets.kline(market, interval, candle, closed, self.clock.now())

    def on_order(self, event: OrderEvent) -> None:
        self.user.on_order(event)

    def on_funding(self, market: Market, payment: Payment) -> None:
        self.user.on_funding(market, payment)

    def on_transfer(self, payment: Payment) -> None:
        self.user.on_transfer(payment)

    def on_ticker(self, market: Market) -> None:
        stream = f"{market.symbol.lower()}@markPrice"
        for topic in (stream, f"{stream}@1s"):
            if topic in self.hub.subscribers:
                self.publish(topic, "market", market.symbol, sockets.mark_price(market, self.clock.now()))

    def on_public_liquidation(self, market: Market, side: Side, quantity: Decimal) -> None:
        event = sockets.force_order(market, side, quantity, self.clock.now())
        for topic in (f"{market.symbol.lower()}@forceOrder", "!forceOrder@arr"):
            self.publish(topic, "market", market.symbol, event)

    def on_listing(self, market: Market) -> None:
        self.publish("!contractInfo", "market", market.symbol, sockets.contract_info(market, self.clock.now()))

    def end_session(self, *, silently: bool) -> None:
        self.user.expire_key(silently=silently)


def _decimals_are_strings(venue: Binance, params: Params) -> object:
    raise errors.malformed(next(name for name, value in params.values.items() if isinstance(value, float)))
