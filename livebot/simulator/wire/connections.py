"""Open WebSocket connections and what each has subscribed to, whatever carries them."""

from collections import deque
from collections.abc import Callable
from typing import Literal

Kind = Literal["market", "private", "orders"]


class Connection:
    """The venue's end of a socket. `deliver` gets each frame, and None when the venue hangs up."""

    def __init__(self, deliver: Callable[[str | None], None]) -> None:
        self.deliver = deliver
        self.kind: Kind = "market"
        self.id = 0
        self.topics: dict[str, None] = {}
        self.receive: Callable[[str], object] = lambda text: None
        self.wrapped = False  # events name the stream that they belong to
        self.dead = False  # it answers pings, and gets no events
        self.closed = False
        self.on_close: Callable[[], object] = lambda: None
        self.heard: deque[float] = deque(maxlen=11)  # when the latest client frames arrived

    def send(self, text: str) -> None:
        if not self.closed:
            self.deliver(text)


class Hub:
    def __init__(self) -> None:
        self.connections: dict[Connection, None] = {}
        self.subscribers: dict[str, dict[Connection, None]] = {}
        self.opened = 0
        self._held: list[tuple[Connection, str]] | None = None

    def add(self, connection: Connection) -> None:
        self.opened += 1
        connection.id = self.opened
        self.connections[connection] = None

    def close(self, connection: Connection) -> None:
        if connection.closed:
            return
        connection.closed = True
        self.connections.pop(connection, None)
        for topic in list(connection.topics):
            self.unsubscribe(connection, topic)
        connection.on_close()
        connection.deliver(None)

    def of_kind(self, kind: Kind | None) -> list[Connection]:
        return [connection for connection in self.connections if kind in (None, connection.kind)]

    def subscribe(self, connection: Connection, topic: str) -> None:
        if not connection.closed:
            connection.topics[topic] = None
            self.subscribers.setdefault(topic, {})[connection] = None

    def unsubscribe(self, connection: Connection, topic: str) -> None:
        connection.topics.pop(topic, None)
        listeners = self.subscribers.get(topic, {})
        listeners.pop(connection, None)
        if not listeners:
            self.subscribers.pop(topic, None)

    def push(self, connection: Connection, text: str) -> None:
        if connection.dead:
            return
        if self._held is None:
            connection.send(text)
        else:
            self._held.append((connection, text))

    def hold(self) -> None:
        """Keep events back until `release`, so that a reply can go first."""
        self._held = []

    def release(self) -> None:
        held, self._held = self._held, None
        for connection, text in held or ():
            connection.send(text)
