"""A stream socket: its login, heartbeat and subscriptions."""

import re

from livebot.simulator.venues.bybit.market_data import INTERVALS
from livebot.simulator.venues.bybit.private_stream import TOPICS
from livebot.simulator.venues.bybit.venue import BybitVenue
from livebot.simulator.wire.connections import Connection
from livebot.simulator.wire.messages import API_KEY, INTEGER, Json, dumps, loads_object, sign

_MAX_TOPIC_CHARACTERS = 21_000
_IDLE_SECONDS = 600
_IDLE_OPTION = re.compile(r"max_active_time=([0-9]{1,3})s")


class StreamSession:
    def __init__(self, venue: BybitVenue, connection: Connection, query: str) -> None:
        self._venue = venue
        self._connection = connection
        self._private = connection.kind == "private"
        self._logged_in = False
        connection.heard.append(venue.clock.seconds())
        option = _IDLE_OPTION.search(query)
        idle_seconds = min(max(int(option[1]), 30), _IDLE_SECONDS) if option else _IDLE_SECONDS
        if self._private:
            venue.drop_when_idle(connection, idle_seconds)

    def receive(self, text: str) -> None:
        self._connection.heard.append(self._venue.clock.seconds())
        frame = loads_object(text) or {}
        operation, arguments = frame.get("op"), frame.get("args")
        arguments = arguments if isinstance(arguments, list) else []
        reply: Json = {"op": operation or "", "conn_id": f"conn-{self._connection.id:04d}"}
        if "req_id" in frame:
            reply["req_id"] = frame["req_id"]
        if operation == "ping" and self._private:
            reply |= {"op": "pong", "args": [str(self._venue.clock.wall())]}
        elif operation == "ping":
            reply |= {"success": True, "ret_msg": "pong"}
        else:
            error = self._perform(operation, arguments)
            reply |= {"success": not error, "ret_msg": error}
        self._connection.send(dumps(reply))

    def _perform(self, operation: object, arguments: list[object]) -> str:
        """Returns the error, if any."""
        if operation == "auth" and self._private:
            return self._log_in(arguments)
        if operation == "subscribe":
            return self._subscribe([str(topic) for topic in arguments])
        if operation != "unsubscribe":
            return "error:invalid op"
        for topic in arguments:
            self._venue.hub.unsubscribe(self._connection, str(topic))
        return ""

    def _log_in(self, arguments: list[object]) -> str:
        if len(arguments) != 3 or not INTEGER.fullmatch(str(arguments[1])):
            return "Params Error"
        key, expires, signature = arguments
        if key != API_KEY or self._venue.faults.key_revoked:
            return "Invalid apikey"
        if int(str(expires)) <= self._venue.clock.wall():
            return "Params Error: request expired"
        if signature != sign(f"GET/realtime{expires}"):
            return "Invalid sign"
        self._logged_in = True
        return ""

    def _subscribe(self, topics: list[str]) -> str:
        venue, connection = self._venue, self._connection
        if self._private and not self._logged_in:
            return "Request not authorized"
        if self._mixes_forms(topics):
            return "error:all-in-one and categorised topics cannot be mixed"
        if sum(map(len, connection.topics.keys() | topics)) > _MAX_TOPIC_CHARACTERS:
            return "error:args size > 21000"
        unknown = [topic for topic in topics if not self._exists(topic)]
        if not unknown or not venue.quirks.bad_topic_fails_frame:
            for topic in filter(self._exists, topics):
                venue.hub.subscribe(connection, topic)
                if topic.startswith("kline."):
                    interval = topic.split(".")[1]
                    venue.kline_periods[interval] = INTERVALS[interval]
        return f"error:handler not found,topic:{unknown[0]}" if unknown else ""

    @staticmethod
    def _mixes_forms(topics: list[str]) -> bool:
        names = ("order", "execution", "position")
        return any(name in topics for name in names) and any(f"{name}.linear" in topics for name in names)

    def _exists(self, topic: str) -> bool:
        if self._private:
            return topic in TOPICS
        match topic.split("."):
            case ["kline", interval, symbol]:
                return interval in INTERVALS and symbol in self._venue.engine.markets
            case ["tickers" | "allLiquidation", symbol]:
                return symbol in self._venue.engine.markets
        return False
