"""The venue without sockets, for tests in virtual time. It uses nothing but the running loop."""

import asyncio
from collections.abc import Callable, Mapping
from typing import NoReturn

from livebot.simulator.transport.gateway import Gateway
from livebot.simulator.wire.messages import Reply, Request


def _path_and_query(url: str) -> tuple[str, str]:
    """Any host is this venue."""
    address, _, query = url.partition("?")
    return "/" + address.split("://", 1)[-1].partition("/")[2], query


class Socket:
    def __init__(self, gateway: Gateway, url: str) -> None:
        self._gateway = gateway
        self._frames: asyncio.Queue[str | None] = asyncio.Queue()
        self._connection = gateway.connect(*_path_and_query(url), self._frames.put_nowait)

    async def send(self, text: str) -> None:
        if self._connection.closed:
            raise ConnectionResetError("The socket is closed.")
        self._gateway.frame(self._connection, text)

    async def recv(self) -> str:
        text = await self._frames.get()
        if text is None:
            self._frames.put_nowait(None)
            raise ConnectionResetError("The socket is closed.")
        return text

    async def listen(self, receive: Callable[[str], None]) -> NoReturn:
        while True:
            receive(await self.recv())

    async def close(self) -> None:
        self._gateway.hang_up(self._connection)


class Network:
    """ConnectionRefusedError means that nothing was delivered; ConnectionResetError, that the link dropped."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    async def request(
        self, method: str, url: str, headers: Mapping[str, str] | None = None, body: str | None = None
    ) -> Reply:
        """Returns (status, headers, text). If the reply is lost, it waits until cancelled."""
        answer: asyncio.Future[Reply | None] = asyncio.get_running_loop().create_future()

        def respond(reply: Reply | None) -> None:
            if not answer.done():
                answer.set_result(reply)

        named = {name.lower(): value for name, value in (headers or {}).items()}
        self._gateway.request(Request(method, *_path_and_query(url), named, body or ""), respond)
        if answer.done():
            await asyncio.sleep(0)  # a real request always lets other tasks run, and can be cancelled
        reply = await answer
        if reply is None:
            raise ConnectionResetError("The link dropped before the reply.")
        return reply

    async def connect(self, url: str) -> Socket:
        await asyncio.sleep(0)
        return Socket(self._gateway, url)
