"""The way in for every transport: adds latency, applies faults to requests, and logs them."""

from collections import deque
from collections.abc import Callable
from functools import partial
from time import perf_counter

from msgspec import Struct

from livebot.simulator.clock import DelayLine
from livebot.simulator.dialect.base import Dialect
from livebot.simulator.dialect.routing import Call
from livebot.simulator.engine.refusals import Refused
from livebot.simulator.faults.scripts import Mishap
from livebot.simulator.wire.connections import Connection
from livebot.simulator.wire.messages import Json, Reply, Request

Respond = Callable[[Reply | None], None]  # None drops the link

_NO_MISHAP = Mishap()


class Logged(Struct, gc=False):
    """A request as it arrived. A batch has one entry for each item."""

    operation: str
    symbol: str | None
    name: str  # such as "POST /fapi/v1/order", or "order.place" on a socket
    params: Json
    time: int  # on the venue's wall clock
    arrived: float  # on perf_counter


class Gateway:
    def __init__(self, dialect: Dialect, round_trip: float) -> None:
        self.log: deque[Logged] = deque(maxlen=10_000)
        self._dialect = dialect
        self._faults = dialect.faults
        self._hub = dialect.hub
        self._clock = dialect.clock
        self._one_way = round_trip / 2
        self._travel = DelayLine(dialect.clock, self._one_way).put

    def request(self, request: Request, respond: Respond, arrived: float | None = None) -> None:
        """Take a request, which from here on no longer depends on its caller."""
        outage = self._faults.outage_kind()
        if outage == "refuse":
            raise ConnectionRefusedError("The venue cannot be reached.")
        if outage is None:
            self._travel(partial(self._read, request, respond, arrived or perf_counter()))

    def connect(self, path: str, query: str, deliver: Callable[[str | None], None]) -> Connection:
        if self._faults.outage_kind():
            raise ConnectionRefusedError("The venue cannot be reached.")
        connection = Connection(lambda text: self._travel(partial(deliver, text)))
        if not self._dialect.accept(connection, path, query):
            raise ConnectionRefusedError(f"The venue refused a socket on {path}.")
        self._hub.add(connection)
        return connection

    def frame(self, connection: Connection, text: str, arrived: float | None = None) -> None:
        if not connection.closed and not self._faults.outage_kind():
            self._travel(partial(self._receive, connection, text, arrived or perf_counter()))

    def hang_up(self, connection: Connection) -> None:
        self._hub.close(connection)

    def hang_up_all(self) -> None:
        self._faults.disconnect()

    def _read(self, request: Request, respond: Respond, arrived: float) -> None:
        self._arrive(self._dialect.read_request(request), lambda reply: self._travel(partial(respond, reply)), arrived)

    def _receive(self, connection: Connection, text: str, arrived: float) -> None:
        def respond(reply: Reply | None) -> None:
            if reply is None:
                self._hub.close(connection)
            else:
                connection.send(reply.text)

        call = connection.receive(text)
        if isinstance(call, Call):
            self._arrive(call, respond, arrived)

    def _arrive(self, call: Call, respond: Respond, arrived: float) -> None:
        time = self._clock.wall()
        for operation, symbol in call.operations:
            self.log.append(Logged(operation, symbol, call.name, call.params, time, arrived + self._one_way))
        mishap = self._faults.mishap_for(call.name, call.operations) or _NO_MISHAP
        if mishap.delay:
            self._clock.later(mishap.delay, partial(self._execute, call, mishap, respond))
        else:
            self._execute(call, mishap, respond)

    def _execute(self, call: Call, mishap: Mishap, respond: Respond) -> None:
        if mishap.before:
            mishap.before()
        if not self._dialect.quirks.events_beat_replies:
            self._hub.hold()
        try:
            reply = _spoil(call, mishap, call.run() if mishap.executed else call.fail(Refused("unknown")))
            if mishap.after:
                mishap.after()
            if mishap.reply == "lost":
                return
            if mishap.late:
                self._clock.later(mishap.late, partial(respond, reply))
            else:
                respond(reply)
        finally:
            self._hub.release()


def _spoil(call: Call, mishap: Mishap, reply: Reply) -> Reply | None:
    if mishap.refusal:
        return call.fail(mishap.refusal)
    if mishap.alter:
        return mishap.alter(reply)
    match mishap.reply:
        case "reset":
            return None
        case "unknown" | "timeout":
            return call.fail(Refused(mishap.reply))
        case "truncated":
            return reply._replace(text=reply.text[: len(reply.text) // 2])
        case "empty":
            return Reply(200, reply.headers, "")
    return reply
