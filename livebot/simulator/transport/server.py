"""The venue on a loopback port: REST and every WebSocket under one address.

Requests are stamped as they are read and executed one to a turn of the loop, with the sockets read in between. So in a
burst an arrival time is late by a few executions at most, and benchmarks time the client rather than the venue.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from time import perf_counter
from typing import cast

from aiohttp import WSMsgType, web

from livebot.simulator.transport.gateway import Gateway
from livebot.simulator.wire.connections import Connection
from livebot.simulator.wire.messages import Reply, Request

_PING_SECONDS = 180
_HANG_SECONDS = 120  # how long a request whose reply is lost keeps its connection


class _Link(web.RequestHandler):
    """Stamps bytes before they are parsed, which takes longer for HTTP than for a frame."""

    read_at = 0.0

    def data_received(self, data: bytes) -> None:
        self.read_at = perf_counter()
        super().data_received(data)


class _Server(web.Server):
    def __call__(self) -> _Link:
        return _Link(self, loop=asyncio.get_running_loop(), access_log=None)  # type: ignore[arg-type]


@asynccontextmanager
async def serve(gateway: Gateway, port: int) -> AsyncIterator[str]:
    """Yields the base URL."""
    turn = asyncio.Lock()

    async def handle(request: web.BaseRequest) -> web.StreamResponse:
        path, _, query = request.raw_path.partition("?")
        try:
            if request.headers.get("upgrade", "").lower() == "websocket":
                return await _socket(gateway, request, path, query)
            return await _rest(gateway, turn, request, path, query)
        except (ConnectionError, TimeoutError):
            if request.transport:
                request.transport.abort()
            return web.Response(status=503)

    runner = web.ServerRunner(_Server(handle), shutdown_timeout=0.05)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", port, backlog=1024).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        gateway.hang_up_all()
        await runner.cleanup()


async def _rest(gateway: Gateway, turn: asyncio.Lock, request: web.BaseRequest, path: str, query: str) -> web.Response:
    body = (await request.read()).decode(errors="replace") if request.body_exists else ""
    replies: asyncio.Queue[Reply | None] = asyncio.Queue()
    arrived = cast(_Link, request.protocol).read_at
    async with turn:
        await asyncio.sleep(0)
        gateway.request(Request(request.method, path, query, request.headers, body), replies.put_nowait, arrived)
    reply = await asyncio.wait_for(replies.get(), _HANG_SECONDS) if replies.empty() else replies.get_nowait()
    if reply is None:
        raise ConnectionResetError
    headers = {"Content-Type": "application/json"} | reply.headers
    return web.Response(status=reply.status, headers=headers, text=reply.text)


async def _socket(gateway: Gateway, request: web.BaseRequest, path: str, query: str) -> web.WebSocketResponse:
    frames: asyncio.Queue[str | None] = asyncio.Queue()
    connection = gateway.connect(path, query, frames.put_nowait)
    received: asyncio.Queue[tuple[str, float] | None] = asyncio.Queue()
    socket = web.WebSocketResponse(compress=False, heartbeat=_PING_SECONDS, timeout=1)
    try:
        await socket.prepare(request)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(_write(socket, frames))
            tasks.create_task(_execute(gateway, connection, received))
            async for message in socket:
                if message.type is WSMsgType.TEXT:
                    received.put_nowait((message.data, cast(_Link, request.protocol).read_at))
            received.put_nowait(None)
    except* ConnectionError:
        pass  # the client died while its ping was being answered
    finally:
        gateway.hang_up(connection)
    return socket


async def _execute(gateway: Gateway, connection: Connection, received: asyncio.Queue[tuple[str, float] | None]) -> None:
    while frame := await received.get():
        gateway.frame(connection, *frame)
        await asyncio.sleep(0)
    gateway.hang_up(connection)


async def _write(socket: web.WebSocketResponse, frames: asyncio.Queue[str | None]) -> None:
    with suppress(ConnectionError):
        while (text := await frames.get()) is not None:
            await socket.send_str(text)
        await socket.close()
