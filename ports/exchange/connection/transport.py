"""The interface to the network, so that the same port runs on real sockets and in virtual time.

`ConnectionRefusedError` proves that nothing was delivered. Any other `OSError` leaves that open.
"""

from collections.abc import Callable, Mapping
from typing import NoReturn, Protocol


class Socket(Protocol):
    async def send(self, text: str, /) -> None: ...

    async def recv(self) -> str | bytes:
        """The next message. For a login, before `listen`."""

    async def listen(self, receive: Callable[[str | bytes], None], /) -> NoReturn:
        """Pass on each message until the socket closes, which raises `OSError`, or until `receive` raises."""

    async def close(self) -> None: ...


class Transport(Protocol):
    async def request(
        self, method: str, url: str, headers: Mapping[str, str], body: str | None, /
    ) -> tuple[int, Mapping[str, str], str | bytes]:
        """Send once, and return the status, headers and body."""

    async def connect(self, url: str, /) -> Socket: ...


TransportTap = Callable[[Transport], Transport]  # wraps a transport, to see what passes
