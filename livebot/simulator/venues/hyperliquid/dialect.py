"""Hyperliquid: the rate limit and envelopes around `/info` and `/exchange`, and the public streams' events."""

from decimal import Decimal
from functools import partial
from http import HTTPStatus

import msgspec

from livebot.simulator.dialect.errors import ApiError, ApiFailure
from livebot.simulator.dialect.params import Operations, Params
from livebot.simulator.dialect.routing import Call
from livebot.simulator.engine.instrument import Instrument
from livebot.simulator.engine.market import Market
from livebot.simulator.engine.records import Side
from livebot.simulator.engine.rules import DAY, MatchingRules, UnbackedStops
from livebot.simulator.engine.tape import Candle, bar_start
from livebot.simulator.quirks import Quirks
from livebot.simulator.venues.hyperliquid import actions, errors, exchange, info, shapes
from livebot.simulator.venues.hyperliquid.sockets import StreamSession
from livebot.simulator.venues.hyperliquid.venue import HyperliquidVenue
from livebot.simulator.wire.connections import Connection
from livebot.simulator.wire.messages import Json, Reply, Request, dumps, loads_object

_MAX_CONNECTIONS = 10
_PRICE_DECIMALS = 6  # less those of the size
_ANY_SIZE = Decimal("1e15")  # orders are capped by their value


class Hyperliquid(HyperliquidVenue):
    @staticmethod
    def rules(quirks: Quirks) -> MatchingRules:
        return MatchingRules(
            max_orders=1_000,
            max_stops=1_000,
            stops_counted_per="account",
            unfilled_retention=int(quirks.order_memory_seconds * 1000),
            fill_retention=3_650 * DAY,
            liquidation_fee=Decimal("0.00045"),
            refuses_unfillable=True,
            self_trade_expires_maker=True,
            # With both bad answers, no order at all could close a position under the minimum.
            oversized_exit=quirks.oversized_exit if quirks.exits_skip_minimum == "whole" else "trimmed",
            one_way_stops=UnbackedStops(cancelled_when_flat=True),
            oversized_stop_fired=quirks.oversized_stop_fired,
            excess_limit_exit=quirks.excess_limit_exit,
            stops_skip_min_notional=quirks.stops_skip_min_notional,
            exits_skip_min_notional=quirks.exits_skip_minimum,
            open_orders_share_ids=quirks.open_orders_share_ids,
            crossed_stops_fire=quirks.crossed_trigger == "fired",
        )

    def fit(self, instrument: Instrument) -> Instrument:
        decimals = min(max(0, -instrument.step.adjusted()), _PRICE_DECIMALS)
        step = Decimal(1).scaleb(-decimals)
        return instrument.changed(
            step=step,
            min_quantity=step,
            tick=Decimal(1).scaleb(decimals - _PRICE_DECIMALS),
            price_figures=5,
            min_notional=10,
            max_limit_quantity=_ANY_SIZE,
            max_market_quantity=_ANY_SIZE,
            band=_ANY_SIZE,  # the dialect checks prices against the oracle's
            funding_hours=1,
        )

    def read_request(self, request: Request) -> Call:
        body = loads_object(request.body) or {}
        if request.method != "POST" or request.path not in ("/info", "/exchange"):
            return _refused(f"{request.method} {request.path}", body, ApiError(0, "Not Found", 404))
        return self._read(body, weighed=True) if request.path == "/info" else self._act(body, weighed=True)

    def accept(self, connection: Connection, path: str, query: str) -> bool:
        now = self.clock.wall()
        if path != "/ws" or self.handshakes.full_until(1, now) or len(self.hub.connections) >= _MAX_CONNECTIONS:
            return False
        self.handshakes.spend(1, now)
        connection.receive = StreamSession(self, connection, self._post).receive
        return True

    def _charge(self, weight: int) -> None:
        self.throttle.charge(self.weight, weight, self.clock.wall())

    def _read(self, body: Json, *, weighed: bool) -> Call:
        kind, nested = str(body.get("type")), body.get("req")
        name, found = f"POST /info {kind}", info.route.routes.get(kind)
        if found is None:
            return _refused(name, body, errors.malformed())
        params = Params(body | (nested if isinstance(nested, dict) else {}), errors.malformed)
        market = self.market_named(params.values.get("coin"))
        operations: Operations = [(str(found.operation), market.symbol if market else None)]

        def run() -> Reply:
            result = self.attempt(
                found.handler, params, operations[0], partial(self._charge, found.terms.weight * weighed)
            )
            if isinstance(result, list) and found.terms.rows_per_weight and self.quirks.rows_add_weight:
                self.weight.spend(len(result) // found.terms.rows_per_weight * weighed, self.clock.wall())
            return _info_reply(result)

        return Call(name, params.values, operations, run, _info_reply)

    def _act(self, body: Json, *, weighed: bool) -> Call:
        try:
            envelope = msgspec.convert(body, actions.Envelope)
        except msgspec.ValidationError:
            return _refused("POST /exchange", body, errors.malformed())
        weight = (1 + len(actions.items(envelope.action)) // 40) * weighed

        def run() -> Reply:
            params = Params(body, errors.malformed)
            charge = partial(self._charge, weight)
            return _action_reply(self.attempt(lambda venue, _: exchange.execute(venue, envelope), params, None, charge))

        name = f"POST /exchange {body['action']['type']}"
        return Call(name, body, exchange.operations(self, envelope.action), run, _action_reply)

    def _post(self, frame: Json) -> Call:
        kind, payload = frame["request"]["type"], frame["request"]["payload"]
        call = (self._read if kind == "info" else self._act)(payload, weighed=self.quirks.posts_cost_weight)

        def wrap(reply: Reply) -> Reply:
            if reply.status != 200:
                response: Json = {"type": "error", "payload": f"{reply.status} {HTTPStatus(reply.status).phrase}"}
            else:
                result = msgspec.json.decode(reply.text)
                response = {
                    "type": kind,
                    "payload": {"type": payload["type"], "data": result} if kind == "info" else result,
                }
            return Reply(200, {}, dumps({"channel": "post", "data": {"id": frame["id"], "response": response}}))

        return Call(call.name, call.params, call.operations, lambda: wrap(call.run()), lambda why: wrap(call.fail(why)))

    def kline_topic(self, symbol: str, interval: str) -> str:
        return f"candle.{interval}.{symbol}"

    def kline_event(self, market: Market, interval: str, candle: Candle, *, closed: bool) -> Json:
        return {"channel": "candle", "data": shapes.candle_row(market, interval, candle)}

    def on_bar(self, market: Market) -> None:
        """No frame says that a bar has closed. Its last trade is pushed like any other, and so may the next bar be."""
        tape = market.tape
        for interval, period in self.kline_periods.items():
            topic = self.kline_topic(market.symbol, interval)
            if topic in self.hub.subscribers and tape.serves(period) and bar_start(tape.start, period) == tape.start:
                last, following = tape.candle(tape.start - period, period), tape.candle(tape.start, period)
                shown = last[5] or (self.quirks.bar_opens_without_trade and self.quirks.empty_bars_pushed)
                candles = [self.faults.corrupt_bar("bar", market.symbol, last)] if shown else []
                candles += [following] if self.quirks.bar_opens_without_trade else []
                events = [self.kline_event(market, interval, candle, closed=False) for candle in candles]
                self.publish(topic, "bar", market.symbol, {"frames": events})

    def broadcast(self, topic: str, text: str) -> None:
        """The frames of a close share their fate: a socket does not lose one frame and deliver the next."""
        together = loads_object(text) if text.startswith('{"frames"') else None
        for frame in map(dumps, together["frames"]) if together else [text]:
            super().broadcast(topic, frame)

    def on_ticker(self, market: Market) -> None:
        if "allMids" in self.hub.subscribers:
            mids = info.mids(self, Params({}, errors.malformed))
            self.publish("allMids", "market", market.symbol, {"channel": "allMids", "data": {"mids": mids}})

    def on_public_liquidation(self, market: Market, side: Side, quantity: Decimal) -> None:
        """The venue has no stream of them."""


def _refused(name: str, body: Json, error: ApiError) -> Call:
    return Call(name, body, [("unknown", None)], partial(_info_reply, error), _info_reply)


def _info_reply(outcome: object) -> Reply:
    """A read has no way to refuse but its HTTP status."""
    if not isinstance(outcome, ApiFailure):
        return Reply(200, {}, dumps(outcome))
    error = errors.translate(outcome)
    if error.status != 200:
        return Reply(error.status, {}, error.message)
    return Reply(503, {}, "Service Unavailable" if error.message == errors.UPGRADING else error.message)


def _action_reply(outcome: object) -> Reply:
    if isinstance(outcome, ApiFailure) and (error := errors.translate(outcome)).status == 200:
        outcome = {"status": "err", "response": error.message}
    return _info_reply(outcome)
