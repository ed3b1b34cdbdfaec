"""A stream socket: its login, heartbeat and subscriptions. Each of the three addresses has its own channels."""

from functools import partial

from livebot.simulator.venues.okx.account_rows import balance_row, position_row
from livebot.simulator.venues.okx.contracts import engine_symbol
from livebot.simulator.venues.okx.market_data import INTERVALS
from livebot.simulator.venues.okx.private_stream import USER_ID, topic_of
from livebot.simulator.venues.okx.venue import SIGNATURE_LIFE_MS, OkxVenue, signature
from livebot.simulator.wire.connections import Connection
from livebot.simulator.wire.messages import API_KEY, API_PASSPHRASE, DECIMAL, Json, dumps, loads_object

_PUBLIC = {"public": ("tickers",), "business": tuple(f"candle{name}" for name in INTERVALS), "private": ()}
_PRIVATE = {"public": (), "business": ("orders-algo",), "private": ("orders", "positions", "account")}
ADDRESSES = {f"/ws/v5/{name}": name for name in _PUBLIC}
_IDLE_SECONDS = 30
_SNAPSHOT_SECONDS = 5
_MAX_FRAME_BYTES = 65_536
_MAX_LISTENERS = 30  # to one private channel


class StreamSession:
    def __init__(self, venue: OkxVenue, connection: Connection, address: str) -> None:
        self._venue = venue
        self._connection = connection
        self._address = address
        self._logged_in = False
        self._requests = venue.throttle.window(480, 3_600_000)
        self._request_id: Json = {}
        connection.heard.append(venue.clock.seconds())
        venue.drop_when_idle(connection, _IDLE_SECONDS)

    def receive(self, text: str) -> None:
        self._connection.heard.append(self._venue.clock.seconds())
        if text == "ping":
            return self._connection.send("pong")
        frame = loads_object(text) or {}
        operation, arguments = frame.get("op"), frame.get("args")
        self._request_id = {"id": frame["id"]} if "id" in frame else {}
        readable = arguments and isinstance(arguments, list) and all(isinstance(each, dict) for each in arguments)
        if not readable or len(text) > _MAX_FRAME_BYTES or not str(frame.get("id", "0")).isalnum():
            return self._refuse(60012, f"Illegal request: {text[:100]}")
        if self._requests.full_until(1, now := self._venue.clock.wall()):
            return self._refuse(60014, "Requests too frequent.")
        self._requests.spend(1, now)
        for argument in frame["args"]:
            if operation == "login":
                self._log_in(argument)
            elif operation == "subscribe":
                self._subscribe(argument)
            elif operation == "unsubscribe":
                self._venue.hub.unsubscribe(self._connection, topic_of(argument))
                self._answer({"event": "unsubscribe", "arg": argument})
            else:
                return self._refuse(60019, f"Invalid op: {operation}")
        return None

    def _log_in(self, given: Json) -> None:
        venue, sent = self._venue, str(given.get("timestamp"))
        if given.get("apiKey") != API_KEY or venue.faults.key_revoked:
            self._refuse(60005, "Invalid apiKey")
        elif not DECIMAL.fullmatch(sent) or abs(float(sent) * 1000 - venue.clock.wall()) > SIGNATURE_LIFE_MS:
            self._refuse(60006, "Timestamp request expired")
        elif given.get("passphrase") != API_PASSPHRASE:
            self._refuse(60024, "Wrong passphrase")
        elif given.get("sign") != signature(f"{sent}GET/users/self/verify"):
            self._refuse(60009, "Login failed.")
        else:
            self._logged_in, self._connection.kind = True, "private"
            self._answer({"event": "login", "code": "0", "msg": ""})

    def _subscribe(self, argument: Json) -> None:
        venue, channel, topic = self._venue, str(argument.get("channel")), topic_of(argument)
        private = channel in _PRIVATE[self._address]
        if private and not self._logged_in:
            return self._refuse(60011, "Please log in")
        if not self._exists(channel, argument):
            return self._refuse(60018, f"Wrong URL or channel:{channel},instId:{argument.get('instId')} doesn't exist.")
        self._answer({"event": "subscribe", "arg": argument})
        if private:
            others = len(venue.hub.subscribers.get(topic, {}).keys() - {self._connection})
            event = "channel-conn-count" if others < _MAX_LISTENERS else "channel-conn-count-error"
            self._send({"event": event, "channel": channel, "connCount": str(min(others + 1, _MAX_LISTENERS))})
            if others >= _MAX_LISTENERS:
                return None
        elif (interval := channel.removeprefix("candle")) in INTERVALS:
            venue.kline_periods[interval] = INTERVALS[interval]
        renewed = topic in self._connection.topics
        venue.hub.subscribe(self._connection, topic)
        if channel in ("positions", "account") and not renewed:
            options = loads_object(str(argument.pop("extraParams", ""))) or {}
            self._send_snapshot(argument, repeat=str(options.get("updateInterval")) != "0")
        return None

    def _exists(self, channel: str, argument: Json) -> bool:
        market = self._venue.engine.markets.get(engine_symbol(argument.get("instId")) or "")
        listed = market is not None and market.instrument.status != "delisted"
        if channel not in _PRIVATE[self._address]:
            return channel in _PUBLIC[self._address] and listed
        scoped = argument.get("instType") in ("SWAP", "ANY") and (listed or "instId" not in argument)
        return channel == "account" or scoped

    def _send_snapshot(self, argument: Json, *, repeat: bool) -> None:
        engine, now = self._venue.engine, self._venue.clock.now()
        if topic_of(argument) not in self._connection.topics:
            return
        if argument["channel"] == "account":
            rows = [balance_row(engine.account, now)]
        else:
            symbol = engine_symbol(argument.get("instId"))
            markets = [market for market in engine.markets.values() if symbol in (None, market.symbol)]
            held = [(market, position) for market in markets for position in market.positions.values() if position.size]
            rows = [position_row(engine, *each) | {"pTime": str(now)} for each in held]
        frame = {"arg": argument | {"uid": USER_ID}, "eventType": "snapshot", "curPage": 1, "lastPage": True}
        self._venue.hub.push(self._connection, dumps(frame | {"data": rows}))
        if repeat:
            self._venue.clock.later(_SNAPSHOT_SECONDS, partial(self._send_snapshot, argument, repeat=True))

    def _refuse(self, code: int, message: str) -> None:
        self._answer({"event": "error", "code": str(code), "msg": message})

    def _answer(self, frame: Json) -> None:
        self._send(self._request_id | frame)

    def _send(self, frame: Json) -> None:
        self._connection.send(dumps(frame | {"connId": f"{self._connection.id:08x}"}))
