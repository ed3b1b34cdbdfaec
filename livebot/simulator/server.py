"""The venue on a loopback port: REST and every WebSocket under one address."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from time import perf_counter

from aiohttp import WSMsgType, web

from livebot.simulator.gateway import Gateway
from livebot.simulator.wire import Reply, Request

_PING_SECONDS = 180
_HANG_SECONDS = 120  # how long a request whose reply is lost keeps its connection


@asynccontextmanager
async def serve(gateway: Gateway, port: int) -> AsyncIterator[str]:
    """Yields the base URL."""

    async def handle(request: web.BaseRequest) -> web.StreamResponse:
        path, _, query = request.raw_path.partition("?")
        try:
            if request.headers.get("upgrade", "").lower() == "websocket":
                return await _socket(gateway, request, path, query)
            return await _rest(gateway, request, path, query)
        except (ConnectionError, TimeoutError):
            if request.transport:
                request.transport.abort()
            return web.Response(status=503)

    runner = web.ServerRunner(web.Server(handle, access_log=None), shutdown_timeout=0.05)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", port, backlog=1024).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        gateway.hang_up_all()
        await runner.cleanup()


async def _rest(gateway: Gateway, request: web.BaseRequest, path: str, query: str) -> web.Response:
    body = (await request.read()).decode(errors="replace") if request.body_exists else ""
    replies: asyncio.Queue[Reply | None] = asyncio.Queue()
    gateway.request(Request(request.method, path, query, request.headers, body), replies.put_nowait)
    reply = await asyncio.wait_for(replies.get(), _HANG_SECONDS) if replies.empty() else replies.get_nowait()
    if reply is None:
        raise ConnectionResetError
    return web.Response(status=reply.status, headers=reply.headers, text=reply.text, content_type="application/json")


async def _socket(gateway: Gateway, request: web.BaseRequest, path: str, query: str) -> web.WebSocketResponse:
    frames: asyncio.Queue[str | None] = asyncio.Queue()
    connection = gateway.connect(path, query, frames.put_nowait)
    soon = asyncio.get_running_loop().call_soon
    socket = web.WebSocketResponse(compress=False, heartbeat=_PING_SECONDS, timeout=1)
    try:
        await socket.prepare(request)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(_write(socket, frames))
            async for message in socket:
                if message.type is WSMsgType.TEXT:
                    # All frames at hand are stamped before any is executed, so that benchmarks time the client alone.
                    soon(gateway.frame, connection, message.data, perf_counter())
            soon(gateway.hang_up, connection)
    finally:
        gateway.hang_up(connection)
    return socket


async def _write(socket: web.WebSocketResponse, frames: asyncio.Queue[str | None]) -> None:
    with suppress(ConnectionError):
        while (text := await frames.get()) is not None:
            await socket.send_str(text)
        await socket.close()
