"""Orders over the venue's WebSocket API."""

import asyncio
from itertools import count

import orjson

from ports.exchange.adapter.api import AccountApi
from ports.exchange.connection.messages import Failure, FailureKind, Json, Request
from ports.exchange.connection.rate_budget import Priority
from ports.exchange.connection.reconnecting_socket import ReconnectingSocket
from ports.exchange.connection.rest_client import ORDER_TIMEOUT

SUSPECT_AFTER = 1.0  # seconds without a reply, after which orders take REST, so that a dead socket swallows few


class OrderSocket(ReconnectingSocket):
    def __init__(self, api: AccountApi) -> None:
        super().__init__(api.client, "orders")
        self._api = api
        self._loop = asyncio.get_running_loop()
        self._numbers = count(1)
        self._waiting: dict[int, tuple[float, asyncio.Future[Json]]] = {}  # oldest first, with the time of sending
        self._timer: asyncio.TimerHandle | None = None  # one for all, since a timer for each order shows in a burst
        self._heard = 0.0

    @property
    def usable(self) -> bool:
        if self.socket is None:
            return False
        return not self._waiting or self._loop.time() - next(iter(self._waiting.values()))[0] < SUSPECT_AFTER

    async def call(self, request: Request) -> Json | Failure:
        """One attempt, whose cost has been taken. Raises `ConnectionRefusedError` if nothing was sent."""
        assert self.socket
        number = next(self._numbers)
        try:
            frame = orjson.dumps(self._api.socket_frame(request, number)).decode()
        except Exception as error:  # as in `RestClient.send`
            return self.client.unusable_key(error)
        reply: asyncio.Future[Json] = self._loop.create_future()
        self._waiting[number] = self._loop.time(), reply
        self._timer = self._timer or self._loop.call_later(ORDER_TIMEOUT, self._expire)
        try:
            await self.socket.send(frame)
        except ConnectionRefusedError:
            self._waiting.pop(number, None)
            self.drop()
            raise
        except OSError:
            self.drop()
        return await reply

    async def address(self) -> str:
        await self.client.spend(self._api.order_socket_cost, Priority.NORMAL)
        return self.client.hosts.order_socket

    def receive(self, frame: Json) -> None:
        self._heard = self._loop.time()
        number, reply, usage = self._api.socket_reply(frame)
        self.client.count(usage)
        self._answer(number, self.client.handle_failure(reply) if isinstance(reply, Failure) else reply)

    def on_disconnect(self) -> None:
        for number in list(self._waiting):
            self._answer(number, Failure(FailureKind.UNKNOWN, "The order socket closed before the reply"))
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _answer(self, number: int, reply: Json | Failure) -> None:
        if (waiting := self._waiting.pop(number, None)) and not waiting[1].done():
            waiting[1].set_result(reply)

    def _expire(self) -> None:
        self._timer = None
        for number, (sent, _) in list(self._waiting.items()):
            if (left := sent + ORDER_TIMEOUT - self._loop.time()) > 0.001:
                self._timer = self._loop.call_later(left, self._expire)
                return
            self._answer(number, Failure(FailureKind.UNKNOWN, f"The order socket gave no reply in {ORDER_TIMEOUT:g} s"))
            if self._heard <= sent:
                self.drop()
