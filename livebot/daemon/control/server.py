"""The daemon's end of the control socket."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import msgspec
import structlog

from livebot.daemon.control.address import MAX_REQUEST_BYTES, SOCKET_NAME, peer_user, socket_address
from livebot.daemon.control.requests import Request
from livebot.errors import OperationFailed, UserError
from livebot.redaction import redact

log = structlog.get_logger()

Handler = Callable[[Request], Awaitable[object]]

_CALLER_SECONDS = 10.0  # to send its request, and again to read the reply
_LAST_REPLIES_SECONDS = 0.2
_decode = msgspec.json.Decoder(Request).decode


@asynccontextmanager
async def serve_control(state_dir: Path, handle: Handler) -> AsyncIterator[None]:
    """Answer requests until the block ends. The caller holds the state folder's lock."""
    path = state_dir / SOCKET_NAME
    path.unlink(missing_ok=True)  # left by a crash
    with socket.socket(socket.AF_UNIX) as bound, socket_address(state_dir) as address:
        bound.bind(address)
        path.chmod(0o600)  # before it listens, so nobody else ever gets in
        listener = bound.dup()
    try:
        async with _serving(listener, handle, lambda _: True):
            yield
    finally:
        with suppress(OSError):
            path.unlink()


@asynccontextmanager
async def serve_spare(address: str, handle: Handler) -> AsyncIterator[None]:
    with socket.socket(socket.AF_UNIX) as bound:
        bound.bind(address)
        listener = bound.dup()
    async with _serving(listener, handle, lambda caller: peer_user(caller) in (0, os.geteuid())):
        yield


@asynccontextmanager
async def _serving(
    listener: socket.socket, handle: Handler, admits: Callable[[socket.socket], bool]
) -> AsyncIterator[None]:
    callers: set[asyncio.Task[None]] = set()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if not admits(writer.get_extra_info("socket")):
            writer.close()
            return
        caller = asyncio.create_task(_serve(reader, writer, handle), name="control")
        callers.add(caller)
        caller.add_done_callback(callers.discard)

    server = await asyncio.start_unix_server(accept, sock=listener, limit=MAX_REQUEST_BYTES)
    try:
        yield
    finally:
        server.close()
        if callers:
            _, unfinished = await asyncio.wait(callers, timeout=_LAST_REPLIES_SECONDS)
            for caller in unfinished:
                caller.cancel()


async def _serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, handle: Handler) -> None:
    writer.transport.set_write_buffer_limits(0)  # so that `drain` waits for all of the reply
    try:
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
            line = await asyncio.wait_for(reader.readuntil(b"\n"), _CALLER_SECONDS)
            reply = msgspec.json.encode(await _answer(line, handle))
            if not writer.is_closing():
                writer.write(redact(reply.decode()).encode() + b"\n")
                await asyncio.wait_for(writer.drain(), _CALLER_SECONDS)
    finally:
        writer.transport.abort()  # a caller that does not read must not keep a descriptor


async def _answer(line: bytes, handle: Handler) -> dict[str, object]:
    try:
        request = _decode(line)
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        return {"mistake": f"The bot does not understand the request: {error}"}
    try:
        return {"result": await handle(request)}
    except UserError as error:
        return {"mistake": str(error)}
    except OperationFailed as error:
        return {"failure": str(error)}
    except Exception as error:
        log.exception("control_failed", command=type(request).__name__.lower())
        return {"failure": f"The command failed inside the bot ({error!r}). Its log has the traceback."}
