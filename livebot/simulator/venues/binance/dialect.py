"""Binance USD-M: signatures, rate limits and envelopes around the endpoints, on REST and the WebSocket API."""

from collections.abc import Callable
from decimal import Decimal
from functools import partial
from urllib.parse import parse_qsl

from livebot.simulator.dialect.errors import ApiError, ApiFailure
from livebot.simulator.dialect.params import Operations, Params
from livebot.simulator.dialect.routing import Call, Route
from livebot.simulator.engine.market import Market
from livebot.simulator.engine.records import Side
from livebot.simulator.engine.refusals import Refused
from livebot.simulator.engine.rules import DAY, MatchingRules, UnbackedStops
from livebot.simulator.engine.tape import Candle
from livebot.simulator.quirks import Quirks
from livebot.simulator.venues.binance import account, errors, market_data, orders, sockets  # noqa: F401 (they fill the routes)
from livebot.simulator.venues.binance.routes import EndpointTerms, route
from livebot.simulator.venues.binance.venue import BinanceVenue
from livebot.simulator.wire.connections import Connection
from livebot.simulator.wire.messages import Json, Reply, Request, dumps, loads_object, sign


class Binance(BinanceVenue):
    span_too_long = (-4165, "Invalid time interval. Maximum time interval is 7 days.", 400)

    @staticmethod
    def rules(quirks: Quirks) -> MatchingRules:
        return MatchingRules(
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
            hedge_stops=UnbackedStops(
                quirks.flat_stop_in_hedge_mode, quirks.oversized_stop_in_hedge_mode, quirks.stops_cancelled_when_flat
            ),
            oversized_stop_fired=quirks.oversized_stop_fired,
            hedge_exits_skip_min_notional=quirks.hedge_exits_skip_min_notional,
            stops_skip_min_notional=quirks.stops_skip_min_notional,
        )

    def read_request(self, request: Request) -> Call:
        name = f"{request.method} {request.path}"
        values: Json = dict(parse_qsl(request.body) + parse_qsl(request.query))
        # The signature has to come last, and covers everything before it.
        signed, _, signature = (request.query + request.body).rpartition("signature=")
        valid = bool(signed) and signature.lower() == sign(signed.removesuffix("&"))
        found = route.find(name)
        write = partial(self._rest_reply, found.terms, request.path)
        return self._call(name, found, values, request.headers.get("x-mbx-apikey"), valid, write)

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
        found = route.not_found if " " in name else route.find(name)  # a name with a space is a REST one
        if float in map(type, values.values()):
            found = found._replace(handler=_decimals_are_strings)
        write = partial(self._frame_reply, name, found.terms, frame.get("id"))
        return self._call(name, found, values, values.get("apiKey"), valid, write)

    def _call(
        self,
        name: str,
        found: Route[EndpointTerms],
        values: Json,
        key: object,
        valid: bool,
        write: Callable[[object], Reply],
    ) -> Call:
        params, terms, arrived = Params(values, errors.malformed), found.terms, self.clock.wall()
        if params.symbol is None and (named := self.history.with_client_id(str(values.get("clientAlgoId", "")))):
            operations: Operations = [(found.operations(params)[0][0], named[-1].symbol)]
            found = found._replace(operation=lambda _: operations)  # a fault may name the symbol that was left out

        def admit() -> None:
            self._charge(terms, params)
            if terms.access != "public":
                if not key:
                    raise ApiError(-2014, "API-key format invalid.", 401)
                self.check_key(key)
            if terms.access == "signed":
                self._check_signature(name, terms, params, valid, arrived)

        return self.call(name, found, params, admit, write)

    def _charge(self, terms: EndpointTerms, params: Params) -> None:
        now = self.clock.wall()
        self.throttle.charge(self.weight, terms.weight if isinstance(terms.weight, int) else terms.weight(params), now)
        if terms.orders:
            self.throttle.charge(self.orders_in_ten_seconds, terms.orders[0], now, "order_rate_limit")
            self.throttle.charge(self.orders_a_minute, terms.orders[1], now, "order_rate_limit")

    def _check_signature(self, name: str, terms: EndpointTerms, params: Params, valid: bool, arrived: int) -> None:
        params.text("signature")
        sent, window = params.integer("timestamp"), params.integer("recvWindow", 5000)
        if window > 60_000:
            raise ApiError(-1131, "recvWindow must be less than 60000")
        if not arrived - window <= sent < arrived + 1000:
            raise Refused("clock")
        if not valid:
            raise Refused("signature")
        checked_again = terms.orders and (self.quirks.late_stops_refused or "algoOrder" not in name)
        if checked_again and self.clock.wall() > sent + window:
            raise ApiError(-5028, "Timestamp for this request is outside of the ME recvWindow.")

    def _rest_reply(self, terms: EndpointTerms, path: str, outcome: object) -> Reply:
        now = self.clock.wall()
        headers = {"x-mbx-used-weight-1m": str(self.weight.used(now))}
        if not isinstance(outcome, ApiFailure):
            if terms.orders:
                headers["X-MBX-ORDER-COUNT-10S"] = str(self.orders_in_ten_seconds.used(now))
                headers["X-MBX-ORDER-COUNT-1M"] = str(self.orders_a_minute.used(now))
            return Reply(200, headers, dumps(outcome))
        error = errors.TABLE.translate(outcome)
        if isinstance(outcome, Refused) and outcome.until and self.quirks.retry_after_header:
            headers["Retry-After"] = str(-((now - outcome.until) // 1000))
        if error.code == -1000 and not self.quirks.unknown_error_has_code:
            return Reply(error.status, headers, dumps({"timestamp": now, "path": path, "msg": error.message}))
        return Reply(error.status, headers, dumps(errors.body(error)))

    def _frame_reply(self, name: str, terms: EndpointTerms, request_id: object, outcome: object) -> Reply:
        now = self.clock.wall()
        counted = self.limits if terms.orders else self.limits[:1]
        frame: Json = {"id": request_id, "status": 200}
        if isinstance(outcome, ApiFailure):
            frame |= {"status": errors.TABLE.translate(outcome).status, "error": errors.body(outcome)}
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
        self.account_stream.expire_key(silently=silently)


def _decimals_are_strings(venue: Binance, params: Params) -> object:
    raise errors.malformed(next(name for name, value in params.values.items() if isinstance(value, float)))
