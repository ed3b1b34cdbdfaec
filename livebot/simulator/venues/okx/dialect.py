"""OKX v5: signatures, rate limits and envelopes around the endpoints, and the public streams' events."""

import re
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import partial
from urllib.parse import parse_qsl

import orjson

from livebot.simulator.dialect.errors import ApiError, ApiFailure
from livebot.simulator.dialect.routing import Call
from livebot.simulator.engine.instrument import Instrument
from livebot.simulator.engine.market import Market
from livebot.simulator.engine.records import Side
from livebot.simulator.engine.refusals import Refused
from livebot.simulator.engine.rules import DAY, MatchingRules, UnbackedStops
from livebot.simulator.engine.tape import Candle
from livebot.simulator.quirks import Quirks
from livebot.simulator.venues.okx import account, errors, market_data, orders  # noqa: F401 (they fill the routes)
from livebot.simulator.venues.okx.contracts import instrument_id
from livebot.simulator.venues.okx.private_stream import topic_of
from livebot.simulator.venues.okx.routes import ITEMS, OkxParams, Verdicts, route
from livebot.simulator.venues.okx.sockets import ADDRESSES, StreamSession
from livebot.simulator.venues.okx.venue import SIGNATURE_LIFE_MS, OkxVenue, signature
from livebot.simulator.wire.connections import Connection
from livebot.simulator.wire.messages import API_PASSPHRASE, INTEGER, Json, Reply, Request, dumps

_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z")
_NOTICE_SECONDS = 60


class Okx(OkxVenue):
    api_passphrase = API_PASSPHRASE

    @staticmethod
    def rules(quirks: Quirks) -> MatchingRules:
        cancelled = quirks.stops_cancelled_when_flat
        return MatchingRules(
            max_orders=500,
            max_stops=100,
            stops_counted_per="symbol",
            unfilled_retention=90 * DAY,  # of algo orders; the endpoints forget plain ones sooner
            fill_retention=90 * DAY,
            liquidation_fee=Decimal("0.0005"),
            stop_ids_apart=True,
            self_trade_expires_maker=True,
            oversized_exit=quirks.oversized_exit,
            oversized_stop_fired=quirks.oversized_stop_fired,
            excess_stops="rest" if quirks.stops_may_exceed_position else "refused_in_hedge_mode",
            one_way_stops=UnbackedStops(
                quirks.flat_stop_in_one_way_mode, quirks.oversized_stop_in_one_way_mode, cancelled
            ),
            hedge_stops=UnbackedStops(quirks.flat_stop_in_hedge_mode, "accepted", cancelled),
            adl_cancels_orders=True,
        )

    def fit(self, instrument: Instrument) -> Instrument:
        """OKX has a smallest size, but no smallest value."""
        return instrument.changed(min_notional=0)

    def read_request(self, request: Request) -> Call:
        name = f"{request.method} {request.path}"
        found = route.find(name)
        values = dict(parse_qsl(request.query)) if request.method == "GET" else _body(request.body)
        params, terms = OkxParams(values), found.terms

        def admit() -> None:
            self.throttle.admit(self.clock.wall())
            if terms.private:
                self._authenticate(request)
            if terms.expires or (found.batch and self.quirks.algo_orders_heed_expiry):
                self._check_expiry(request.headers.get("exptime"))
            if not found.batch:
                self.charge(name, params.symbol if terms.per_instrument else None, terms.limit)

        return self.call(name, found, params, admit, self._reply)

    def accept(self, connection: Connection, path: str, query: str) -> bool:
        now = self.clock.wall()
        if path not in ADDRESSES or self.handshakes.full_until(1, now):
            return False
        self.handshakes.spend(1, now)
        connection.kind = "private" if ADDRESSES[path] == "private" else "market"
        connection.receive = StreamSession(self, connection, ADDRESSES[path]).receive
        return True

    def announce_restart(self) -> None:
        """Warn each open socket, and close it a minute later."""
        for connection in self.hub.of_kind(None):
            notice = {"event": "notice", "code": "64008", "msg": "The connection will soon be closed for an upgrade."}
            connection.send(dumps(notice | {"connId": f"{connection.id:08x}"}))
            self.clock.later(_NOTICE_SECONDS, partial(self.hub.close, connection))

    def _authenticate(self, request: Request) -> None:
        headers = request.headers
        if not headers.get("ok-access-key"):
            raise ApiError(50103, 'Request header "OK-ACCESS-KEY" cannot be empty.', 401)
        self.check_key(headers["ok-access-key"])
        if self.demo_key not in (None, headers.get("x-simulated-trading") == "1"):
            raise ApiError(50101, "APIKey does not match current environment.", 401)
        if headers.get("ok-access-passphrase") != API_PASSPHRASE:
            raise ApiError(50105, 'Request header "OK-ACCESS-PASSPHRASE" incorrect.', 401)
        sent = headers.get("ok-access-timestamp", "")
        if abs(_milliseconds(sent) - self.clock.wall()) > SIGNATURE_LIFE_MS:
            raise Refused("clock")
        target = f"{request.path}?{request.query}" if request.query else request.path
        if headers.get("ok-access-sign") != signature(sent + request.method + target + request.body):
            raise Refused("signature")

    def _check_expiry(self, deadline: str | None) -> None:
        if deadline and not INTEGER.fullmatch(deadline):
            raise errors.malformed("expTime")
        if deadline and int(deadline) < self.clock.wall():
            raise errors.refusal(50036, "expTime can't be earlier than the current system time.")

    def _reply(self, outcome: list[object] | Verdicts | ApiFailure) -> Reply:
        if isinstance(outcome, Verdicts):
            return self._verdicts(outcome)
        if isinstance(outcome, list):
            return Reply(200, {}, dumps({"code": "0", "msg": "", "data": outcome}))
        error = errors.TABLE.translate(outcome)
        if error.code == 50026 and not self.quirks.unknown_error_has_code:
            return Reply(502, {}, "<html><body><h1>502 Bad Gateway</h1></body></html>")
        status = self.quirks.rate_limit_status if error.code == 50011 else error.status
        return Reply(status, {}, dumps({"code": str(error.code), "msg": error.message, "data": []}))

    def _verdicts(self, verdicts: Verdicts) -> Reply:
        failures = [error for _, error in verdicts.items if error]
        if len(verdicts.items) == 1 and failures and errors.about_request(failures[0]):
            return self._reply(failures[0])
        now = self.clock.now()
        more = {} if verdicts.algo else {"subCode": "", "ts": str(now)}
        rows = [
            row | more | {"sCode": str(error.code) if error else "0", "sMsg": error.message if error else ""}
            for row, error in verdicts.items
        ]
        envelope: Json = {"code": "0", "msg": "", "data": rows}
        if len(failures) == len(rows):
            envelope |= {"code": "1", "msg": "All operations failed"}
        elif failures:
            envelope |= {"code": "2", "msg": "Bulk operation partially succeeded."}
        if not verdicts.algo:
            envelope |= dict.fromkeys(("inTime", "outTime"), str(self.clock.wall() * 1000))
        return Reply(200, {}, dumps(envelope))

    def kline_topic(self, symbol: str, interval: str) -> str:
        return topic_of(_argument(f"candle{interval}", symbol))

    def kline_event(self, market: Market, interval: str, candle: Candle, *, closed: bool) -> Json:
        row = market_data.candle_row(market, candle, closed=closed)
        return {"arg": _argument(f"candle{interval}", market.symbol), "data": [row]}

    def on_ticker(self, market: Market) -> None:
        argument = _argument("tickers", market.symbol)
        if (topic := topic_of(argument)) in self.hub.subscribers:
            frame = {"arg": argument, "data": [market_data.ticker_row(self, market)]}
            self.publish(topic, "market", market.symbol, frame)

    def on_public_liquidation(self, market: Market, side: Side, quantity: Decimal) -> None:
        """OKX's channel for these is not simulated."""


def _argument(channel: str, symbol: str) -> Json:
    return {"channel": channel, "instId": instrument_id(symbol)}


def _body(text: str) -> Json:
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        return {}
    return value if isinstance(value, dict) else {ITEMS: value}


def _milliseconds(timestamp: str) -> int:
    with suppress(ValueError):
        if _TIMESTAMP.fullmatch(timestamp):
            return round(datetime.fromisoformat(timestamp).timestamp() * 1000)
    raise ApiError(50112, "Invalid OK-ACCESS-TIMESTAMP.", 401)
