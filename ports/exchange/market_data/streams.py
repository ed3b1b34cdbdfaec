"""Public topics, spread over as few connections as the venue allows."""

import asyncio
import math
from collections.abc import Callable, Coroutine, Iterator
from itertools import count
from typing import Any, Protocol

from ports.exchange.adapter.api import PublicApi
from ports.exchange.adapter.events import Kline, Liquidation, SubscriptionReply
from ports.exchange.connection.messages import Json
from ports.exchange.connection.reconnecting_socket import ReconnectingSocket, send_json
from ports.exchange.connection.transport import Socket

ANSWER_TIMEOUT = 5.0
LARGEST_FRAME = 4_000  # bytes. Binance does not answer one of over 4 kB
_ENVELOPE = 100  # bytes of a subscription frame that are not topics
_GATHER_SECONDS = 0.05


class Listener(Protocol):
    def on_subscription(self, granted: bool) -> None: ...

    def on_lost(self) -> None: ...

    def on_event(self, event: Kline | Liquidation) -> None: ...


class MarketStreams:
    def __init__(self, api: PublicApi, spawn: Callable[[Coroutine[Any, Any, None]], object]) -> None:
        self._api = api
        self._spawn = spawn
        self._connections: list[_Connection] = []

    def add(self, topic: str, listener: Listener) -> None:
        if not self._api.client.hosts.market_stream:  # each bar is then read over REST, when its deadline passes
            listener.on_subscription(False)
            return
        room = self._api.topics_per_connection
        connection = next((each for each in self._connections if len(each.listeners) < room), None)
        if connection is None:
            self._connections.append(connection := _Connection(self._api.for_connection()))
            self._spawn(connection.run())
        connection.listeners[topic] = listener
        connection.renew(topic)

    def remove(self, topic: str) -> None:
        for connection in self._connections:
            if connection.listeners.pop(topic, None):
                connection.renew(topic)

    def revive(self, topic: str, quiet: float) -> None:
        """Subscribe again to a topic that is overdue, on a new connection if all have been `quiet` for so long."""
        for connection in self._connections:
            if topic in connection.listeners and connection.socket:
                if asyncio.get_running_loop().time() - connection.heard > max(quiet, self._api.longest_silence):
                    connection.drop()
                else:
                    connection.renew(topic)


def _split_into_frames(topics: list[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    size = _ENVELOPE
    for topic in topics:
        length = len(topic.encode()) + len('"",')
        if batch and size + length > LARGEST_FRAME:
            yield batch
            batch, size = [], _ENVELOPE
        batch.append(topic)
        size += length
    if batch:
        yield batch


class _Connection(ReconnectingSocket):
    def __init__(self, api: PublicApi) -> None:
        super().__init__(api.client, "market")
        self.listeners: dict[str, Listener] = {}
        self.heard = -math.inf
        self._api = api
        self._now = asyncio.get_running_loop().time
        self._numbers = count(1)
        self._silent_until = -math.inf
        self._subscribed: set[str] = set()
        self._stale: dict[str, None] = {}  # topics to subscribe, unsubscribe or both
        self._changed = asyncio.Event()
        self._answers: dict[int, asyncio.Future[bool]] = {}

    def renew(self, topic: str) -> None:
        self._stale[topic] = None
        self._changed.set()

    async def address(self) -> str:
        return self.client.hosts.market_stream

    async def maintain(self, socket: Socket) -> None:
        self.heard = self._now()
        self._subscribed.clear()
        self._stale = dict.fromkeys(self.listeners)
        interval, ping = self._api.heartbeat or (None, "")
        while True:
            await self._gather()
            self._changed.clear()
            stale, self._stale = list(self._stale), {}
            for leaving in _split_into_frames([topic for topic in stale if topic in self._subscribed]):
                self._subscribed.difference_update(leaving)
                await self._ask(socket, leaving, wanted=False)
            for joining in _split_into_frames([topic for topic in stale if topic in self.listeners]):
                await self._subscribe(socket, joining)
            try:
                async with asyncio.timeout(interval):
                    await self._changed.wait()
            except TimeoutError:
                await socket.send(ping)

    async def _gather(self) -> None:
        """Messages are paced, so wait briefly for more topics to put in the next one."""
        await self._pace()
        gathered, deadline = 0, self._now() + _GATHER_SECONDS
        while len(self._stale) > gathered and self._now() < deadline:
            gathered = len(self._stale)
            await asyncio.sleep(0)

    async def _pace(self) -> None:
        if (wait := self._silent_until - self._now()) > 0:
            await asyncio.sleep(wait)

    async def _subscribe(self, socket: Socket, topics: list[str]) -> None:
        granted = await self._ask(socket, topics, wanted=True)
        if granted or len(topics) == 1:
            self._subscribed.update(topics if granted else ())
            for topic in topics:
                if listener := self.listeners.get(topic):
                    listener.on_subscription(granted)
        else:  # one bad topic fails the whole frame
            await self._subscribe(socket, topics[: len(topics) // 2])
            await self._subscribe(socket, topics[len(topics) // 2 :])

    async def _ask(self, socket: Socket, topics: list[str], *, wanted: bool) -> bool:
        number = next(self._numbers)
        await self._pace()
        answer = self._answers[number] = asyncio.Future[bool]()
        try:
            async with asyncio.timeout(ANSWER_TIMEOUT):
                frames = self._api.subscription(topics, number, wanted=wanted)
                for frame in frames if isinstance(frames, list) else [frames]:
                    await send_json(socket, frame)
                return await answer
        finally:
            del self._answers[number]
            self._silent_until = self._now() + self._api.pause_between_messages

    def on_disconnect(self) -> None:
        for listener in self.listeners.values():
            listener.on_lost()

    def receive(self, frame: Json) -> None:
        for event in self._api.events(frame):
            if isinstance(event, SubscriptionReply):
                if (answer := self._answers.get(event.id)) and not answer.done():
                    answer.set_result(event.granted)
            elif listener := self.listeners.get(event.topic):
                self.heard = self._now()
                self.emit(listener.on_event, event)
