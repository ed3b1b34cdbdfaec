"""Bybit v5: signatures, rate limits and envelopes around the endpoints, and the public streams' events."""

from decimal import Decimal
from functools import partial
from urllib.parse import parse_qsl

from livebot.simulator.dialect.errors import ApiError, ApiFailure
from livebot.simulator.dialect.params import Params
from livebot.simulator.dialect.routing import Call
from livebot.simulator.engine.market import Market
from livebot.simulator.engine.records import Side
from livebot.simulator.engine.refusals import Refused
from livebot.simulator.engine.rules import DAY, MatchingRules, UnbackedStops
from livebot.simulator.engine.tape import Candle
from livebot.simulator.quirks import Quirks
from livebot.simulator.venues.bybit import account, errors, market_data, orders  # noqa: F401 (they fill the routes)
from livebot.simulator.venues.bybit.routes import Batch, EndpointTerms, route
from livebot.simulator.venues.bybit.sockets import StreamSession
from livebot.simulator.venues.bybit.venue import BybitVenue
from livebot.simulator.wire.connections import Connection, Kind
from livebot.simulator.wire.messages import INTEGER, Json, Reply, Request, dumps, loads_object, plain, sign

_STREAMS: dict[str, Kind] = {"/v5/public/linear": "market", "/v5/private": "private"}
_MAX_CONNECTIONS = 1_000


class Bybit(BybitVenue):
    always_pools = True
    span_too_long = (10001, "The time range between startTime and endTime cannot exceed 7 days", 200)

    @staticmethod
    def rules(quirks: Quirks) -> MatchingRules:
        return MatchingRules(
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
            one_way_stops=UnbackedStops(
                quirks.flat_stop_in_one_way_mode,
                quirks.oversized_stop_in_one_way_mode,
                quirks.stops_cancelled_when_flat,
            ),
            hedge_stops=UnbackedStops(
                quirks.flat_stop_in_hedge_mode, quirks.oversized_stop_in_hedge_mode, quirks.stops_cancelled_when_flat
            ),
            excess_limit_exit=quirks.excess_limit_exit,
            limit_exits_cancelled_when_flat=quirks.limit_exits_cancelled_when_flat,
            adl_cancels_orders=True,
        )

    def read_request(self, request: Request) -> Call:
        name = f"{request.method} {request.path}"
        found = route.find(name)
        values: Json = dict(parse_qsl(request.query)) if request.method == "GET" else loads_object(request.body) or {}
        params, terms = Params(values, errors.malformed), found.terms

        def admit() -> None:
            self._admit()
            if terms.per_second:
                self._authenticate(request)
                if not found.batch:
                    self.throttle.charge_endpoint(name, terms.per_second, self.clock.wall())
            if terms.categorised:
                params.choice("category", {"linear": None})

        return self.call(name, found, params, admit, partial(self._reply, name, terms))

    def accept(self, connection: Connection, path: str, query: str) -> bool:
        now = self.clock.wall()
        crowded = self.handshakes.full_until(1, now) or len(self.hub.connections) >= _MAX_CONNECTIONS
        if path not in _STREAMS or now < self.throttle.banned_until or crowded:
            return False
        self.handshakes.spend(1, now)
        connection.kind = _STREAMS[path]
        connection.receive = StreamSession(self, connection, query).receive
        return True

    def _admit(self) -> None:
        """Too many requests from one address bring a ban at once."""
        now = self.clock.wall()
        if self.requests.full_until(1, now) and now >= self.throttle.banned_until:
            self.throttle.ban(now)
        self.throttle.admit(now)
        self.requests.spend(1, now)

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

    def _reply(self, name: str, terms: EndpointTerms, outcome: Json | Batch | ApiFailure) -> Reply:
        now = self.clock.wall()
        headers = {}
        if terms.per_second:
            window = self.throttle.endpoint_window(name, terms.per_second)
            headers["X-Bapi-Limit"] = str(window.limit)
            headers["X-Bapi-Limit-Status"] = str(max(0, window.limit - window.used(now)))
            headers["X-Bapi-Limit-Reset-Timestamp"] = str(window.full_until(1, now) or now)
        envelope: Json = {"retCode": 0, "retMsg": "OK", "result": {}, "retExtInfo": {}, "time": now}
        if isinstance(outcome, Batch):
            envelope |= {"result": {"list": outcome.results}, "retExtInfo": {"list": outcome.codes}}
        elif isinstance(outcome, dict):
            envelope["result"] = outcome
        else:
            error = errors.TABLE.translate(outcome)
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

    def on_ticker(self, market: Market) -> None:
        if (topic := f"tickers.{market.symbol}") in self.hub.subscribers:
            self.publish(topic, "market", market.symbol, self._snapshot(topic, market_data.ticker(self, market)))

    def on_public_liquidation(self, market: Market, side: Side, quantity: Decimal) -> None:
        topic = f"allLiquidation.{market.symbol}"
        held = "Buy" if side == "sell" else "Sell"  # Bybit names the position's side, not the order's
        row = {"T": self.clock.now(), "s": market.symbol, "S": held, "v": plain(quantity), "p": plain(market.price)}
        self.publish(topic, "market", market.symbol, self._snapshot(topic, [row]))

    def _snapshot(self, topic: str, data: object) -> Json:
        return {"topic": topic, "data": data, "ts": self.clock.now(), "type": "snapshot"}
