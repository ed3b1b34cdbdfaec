"""The transport over real sockets. It follows no redirect, and takes no proxy from the environment."""

import ssl
from collections.abc import Callable, Mapping
from functools import cache
from typing import Self

import aiohttp
import certifi
from yarl import URL

from ports.exchange.connection.websocket import WebSocket
from ports.http_body import BodyTooLarge, read_body

CONNECT_TIMEOUT = 3.0
LARGEST_REPLY = 32 << 20  # bytes, after decompression
IDLE_CONNECTION_LIFE = 55.0  # longer than the pause between clock readings, which so keep a connection warm


class Network:
    def __init__(self, connector: Callable[..., aiohttp.TCPConnector] = aiohttp.TCPConnector) -> None:
        self._session = aiohttp.ClientSession(
            connector=connector(limit=0, keepalive_timeout=IDLE_CONNECTION_LIFE),
            timeout=aiohttp.ClientTimeout(connect=CONNECT_TIMEOUT),
            cookie_jar=aiohttp.DummyCookieJar(),
            middlewares=(_write_once,),
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def request(
        self, method: str, url: str, headers: Mapping[str, str], body: str | None
    ) -> tuple[int, Mapping[str, str], bytes]:
        address = URL(url, encoded=True)  # as it was signed
        try:
            async with self._session.request(
                method,
                address,
                headers=headers,
                data=body.encode() if body else None,
                allow_redirects=False,
                ssl=tls_for(url) or True,
            ) as response:
                return response.status, response.headers, await read_body(response, LARGEST_REPLY)
        except BodyTooLarge as error:
            raise ConnectionResetError(f"the reply is {error}") from None
        except aiohttp.ClientConnectorError as error:
            raise ConnectionRefusedError(f"{address.host}: {error.os_error}") from None
        except aiohttp.ConnectionTimeoutError:
            raise ConnectionRefusedError(f"{address.host}: no connection in {CONNECT_TIMEOUT:g} s") from None
        except aiohttp.ClientError as error:
            raise ConnectionResetError(type(error).__name__) from None  # its text may quote the signed address

    async def connect(self, url: str) -> WebSocket:
        return await WebSocket.open(url, tls_for(url))


def tls_for(url: str) -> ssl.SSLContext | None:
    return _tls() if url.startswith(("https:", "wss:")) else None


@cache
def _tls() -> ssl.SSLContext:
    """The system's authorities and ccxt's, since a bare container has none of its own."""
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    return context


async def _write_once(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """aiohttp repeats a DELETE or PUT after these two errors, though the first may have been carried out."""
    try:
        return await send(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        if request.method == "GET" or isinstance(error, aiohttp.ClientConnectorError):
            raise
        raise aiohttp.ClientConnectionError from None
