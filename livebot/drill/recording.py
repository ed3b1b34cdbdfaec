"""Writes down all that passes between a drill and the venue, one JSON object to a line, for a bug report."""

import asyncio
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NoReturn

import orjson

from livebot.drill.scrubber import Scrubber
from livebot.errors import UserError
from ports.exchange import Credentials
from ports.exchange.connection.transport import Socket, Transport

FORMAT = 1

# Other reply headers are left out, as are all of a request's: they hold cookies, keys and signatures.
_KEPT_HEADERS = re.compile(r"content-type|retry-after|x-mbx-(used|order)-.*|.*limit.*", re.IGNORECASE)


class Recording:
    """A line is written at once, so that a killed drill leaves all that it saw."""

    def __init__(self, path: Path, credentials: Credentials) -> None:
        try:
            self._file = path.open("xb")
        except OSError as error:
            raise UserError(f"--record: {path}: {error.strerror}. Name a new file that can be written.") from None
        self.fault: str | None = None
        self.numbers = count(1)
        self._scrub = Scrubber(credentials)
        self._now = asyncio.get_running_loop().time
        self._began = self._now()

    def begin(self, **setup: object) -> None:
        self.write("drill", format=FORMAT, time=time.time(), **setup)

    def write(self, kind: str, **fields: object) -> None:
        """A full disk ends the recording, and never the drill or its cleanup."""
        if self.fault:
            return
        line = {"at": round(self._now() - self._began, 6), "kind": kind}
        for name, value in fields.items():
            text = value.decode(errors="replace") if isinstance(value, bytes) else value
            line[name] = self._scrub(text) if isinstance(text, str) else text
        try:
            self._file.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))
            self._file.flush()
        except OSError as error:
            self.fault = error.strerror

    @contextmanager
    def noting_failure(self, number: int) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.write("failure", id=number, refused=isinstance(error, ConnectionRefusedError), text=str(error))
            raise

    def tap(self, transport: Transport) -> Transport:
        return _RecordedTransport(transport, self)

    def close(self) -> None:
        with suppress(OSError):  # `fault` has it already
            self._file.close()


class _RecordedTransport:
    def __init__(self, transport: Transport, recording: Recording) -> None:
        self._transport, self._recording = transport, recording

    async def request(
        self, method: str, url: str, headers: Mapping[str, str], body: str | None
    ) -> tuple[int, Mapping[str, str], str | bytes]:
        recording, number = self._recording, next(self._recording.numbers)
        recording.write("request", id=number, method=method, url=url, text=body or "")
        with recording.noting_failure(number):
            status, reply_headers, reply = await self._transport.request(method, url, headers, body)
        kept = {name: value for name, value in reply_headers.items() if _KEPT_HEADERS.fullmatch(name)}
        recording.write("reply", id=number, status=status, headers={str(n): v for n, v in kept.items()}, text=reply)
        return status, reply_headers, reply

    async def connect(self, url: str) -> Socket:
        recording, number = self._recording, next(self._recording.numbers)
        recording.write("connect", id=number, url=url)
        with recording.noting_failure(number):
            socket = await self._transport.connect(url)
        recording.write("connected", id=number)
        return _RecordedSocket(socket, recording, number)


class _RecordedSocket:
    def __init__(self, socket: Socket, recording: Recording, number: int) -> None:
        self._socket, self._recording, self._number = socket, recording, number

    async def send(self, text: str) -> None:
        self._recording.write("sent", id=self._number, text=text)
        with self._recording.noting_failure(self._number):
            await self._socket.send(text)

    async def recv(self) -> str | bytes:
        with self._recording.noting_failure(self._number):
            return self._note(await self._socket.recv())

    async def listen(self, receive: Callable[[str | bytes], None]) -> NoReturn:
        with self._recording.noting_failure(self._number):
            await self._socket.listen(lambda frame: receive(self._note(frame)))

    async def close(self) -> None:
        await self._socket.close()

    def _note(self, frame: str | bytes) -> str | bytes:
        self._recording.write("received", id=self._number, text=frame)
        return frame
