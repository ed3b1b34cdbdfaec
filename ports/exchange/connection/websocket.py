"""A real WebSocket, on the `websockets` library."""

import logging
import socket
import ssl
from collections.abc import Callable
from typing import NoReturn, Self

from websockets.asyncio.client import ClientConnection, connect
from websockets.asyncio.connection import broadcast
from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.protocol import State

PING_INTERVAL = 15.0
PONG_TIMEOUT = 10.0
LARGEST_MESSAGE = 1 << 22

# The library logs addresses and frames, which hold listen keys and signatures.
_SILENT = logging.Logger("websockets", logging.CRITICAL + 1)


class _ConnectWithoutRedirects(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        return exc


class WebSocket:
    """See `Socket` for what each method promises."""

    def __init__(self, connection: ClientConnection) -> None:
        self._connection = connection

    @classmethod
    async def open(cls, url: str, tls: ssl.SSLContext | None, tunnel: socket.socket | None = None) -> Self:
        try:
            connection = await _ConnectWithoutRedirects(
                url,
                ssl=tls,
                sock=tunnel,
                proxy=None,  # the default would take one from the environment
                compression=None,
                open_timeout=None,  # the caller sets it
                close_timeout=0,  # a reconnect must not wait for the old connection's goodbye
                ping_interval=PING_INTERVAL,
                ping_timeout=PONG_TIMEOUT,
                max_size=LARGEST_MESSAGE,
                max_queue=None,
                write_limit=1 << 30,  # above it, pings and `close` would wait for a stalled socket to drain
                logger=_SILENT,
            )
        except WebSocketException as error:
            raise ConnectionRefusedError(type(error).__name__) from None  # its text may quote the address
        return cls(connection)

    async def send(self, text: str) -> None:
        """`broadcast` is the library's direct write, which never waits. The rate budget bounds what is buffered."""
        if self._connection.state is not State.OPEN:
            raise ConnectionRefusedError("the socket is closed")
        broadcast([self._connection], text)

    async def recv(self) -> bytes:
        try:
            return await self._connection.recv(decode=False)
        except ConnectionClosed:
            raise ConnectionResetError("the socket closed") from None

    async def listen(self, receive: Callable[[bytes], None]) -> NoReturn:
        while True:
            receive(await self.recv())

    async def close(self) -> None:
        await self._connection.close()
