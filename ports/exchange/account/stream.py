"""A private stream: orders, fills and balances."""

import asyncio
from collections.abc import Callable

from ports.exchange.adapter.api import AccountApi
from ports.exchange.adapter.events import AccountEvent, EventMissed, StreamExpired
from ports.exchange.adapter.validation import valid_event
from ports.exchange.connection.messages import Json
from ports.exchange.connection.reconnecting_socket import ReconnectingSocket
from ports.exchange.connection.transport import Socket
from ports.exchange.market_data.markets import Markets


class AccountStream(ReconnectingSocket):
    def __init__(
        self,
        api: AccountApi,
        url: str,
        markets: Markets,
        deliver: Callable[[AccountEvent], None],
        ready: Callable[[], None],
        all_connected: Callable[[], bool],
    ) -> None:
        super().__init__(api.client, "account")
        self.connected = False
        self._api = api
        self._url = url
        self._markets = markets
        self._deliver = deliver
        self._ready = ready
        self._all_connected = all_connected

    async def address(self) -> str:
        return await self._api.stream_url(self._url)

    async def log_in(self, socket: Socket) -> None:
        await self._api.log_in(socket, self._url)

    async def maintain(self, socket: Socket) -> None:
        self.connected = True
        if self._all_connected():  # a venue may spread its events over several sockets
            self._ready()
        while True:
            await asyncio.sleep(self._api.keep_alive_seconds)
            await self._api.keep_alive(socket)

    def receive(self, frame: Json) -> None:
        for event in self._api.events(frame):
            valid_event(event, self._markets.contract_size)
            if isinstance(event, StreamExpired):
                self.drop()
            elif isinstance(event, EventMissed):
                self._ready()
            else:
                self.emit(self._deliver, event)

    def on_disconnect(self) -> None:
        self.connected = False

    def on_bad_frame(self) -> None:
        self._ready()  # as after a reconnect, an event has been missed
