"""A private stream: orders, fills and balances."""

import asyncio
from collections.abc import Callable

from ports.exchange.link import Link
from ports.exchange.markets import Markets
from ports.exchange.transport import Socket
from ports.exchange.validation import valid_event
from ports.exchange.venue import AccountApi
from ports.exchange.wire import AccountEvent, Json, Missed, StreamExpired


class AccountStream(Link):
    def __init__(
        self,
        api: AccountApi,
        url: str,
        markets: Markets,
        deliver: Callable[[AccountEvent], None],
        ready: Callable[[], None],
    ) -> None:
        super().__init__(api.client, "account")
        self._api = api
        self._url = url
        self._markets = markets
        self._deliver = deliver
        self._ready = ready

    async def address(self) -> str:
        return await self._api.stream_url(self._url)

    async def greet(self, socket: Socket) -> None:
        await self._api.log_in(socket, self._url)

    async def tend(self, socket: Socket) -> None:
        self._ready()
        while True:
            await asyncio.sleep(self._api.keep_alive_seconds)
            await self._api.keep_alive(socket)

    def receive(self, frame: Json) -> None:
        for event in self._api.events(frame):
            valid_event(event, self._markets.contract_size)
            if isinstance(event, StreamExpired):
                self.drop()
            elif isinstance(event, Missed):
                self._ready()
            else:
                self.hand_over(self._deliver, event)

    def garbled(self) -> None:
        self._ready()  # as after a reconnect, an event has been missed
