"""The daemon's end of the control socket."""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import msgspec
import structlog

from livebot.daemon.control.address import MAX_REQUEST_BYTES, SOCKET_NAME, socket_address
from livebot.daemon.control.requests import Request
from livebot.errors import OperationFailed, UserError
from livebot.redaction import redact

log = structlog.get_logger()

Handler = Callable[[Request], Awaitable[object]]

_REQUEST_SECONDS = 10.0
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
    callers: set[asyncio.Task[None]] = set()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        caller = asyncio.create_task(_serve(reader, writer, handle), name="control")
        callers.add(caller)
        caller.add_done_callback(callers.discard)

    server = await asyncio.start_unix_server(accept, sock=listener, limit=MAX_REQUEST_BYTES)
    try:
        yield
    finally:
        server.close()
        path.unlink(missing_ok=True)
        if callers:
            _, unfinished = await asyncio.wait(callers, timeout=_LAST_REPLIES_SECONDS)
            for caller in unfinished:
                caller.cancel()


async def _serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, handle: Handler) -> None:
    try:
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
            line = await asyncio.wait_for(reader.readuntil(b"\n"), _REQUEST_SECONDS)
            reply = msgspec.json.encode(await _answer(line, handle))
            writer.write(redact(reply.decode()).encode() + b"\n")
            await writer.drain()
    finally:
        writer.close()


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
