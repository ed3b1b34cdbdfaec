"""The transport through an HTTP or SOCKS proxy. Each connection is a tunnel, so TLS runs from end to end."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import aiohttp_socks
import python_socks
from aiohttp.connector import Connection
from python_socks.async_.asyncio import Proxy as Tunneller
from yarl import URL

from ports.exchange.connection.network import Network, tls_for
from ports.exchange.connection.proxy import Proxy
from ports.exchange.connection.websocket import WebSocket

# These come before the tunnel is open, so nothing has reached the venue.
_NO_TUNNEL = (
    *(aiohttp_socks.ProxyError, aiohttp_socks.ProxyConnectionError, aiohttp_socks.ProxyTimeoutError),
    *(python_socks.ProxyError, python_socks.ProxyConnectionError, python_socks.ProxyTimeoutError),
    asyncio.IncompleteReadError,
)


class _Connector(aiohttp_socks.ProxyConnector):
    async def connect(self, *arguments: Any, **keywords: Any) -> Connection:
        """aiohttp would report a failed TLS handshake in the tunnel as it does a connection lost after sending."""
        try:
            return await super().connect(*arguments, **keywords)
        except OSError as error:
            raise aiohttp_socks.ProxyError(str(error) or type(error).__name__) from None


class ProxiedNetwork(Network):
    def __init__(self, proxy: Proxy) -> None:
        self._proxy = proxy
        self._settings: dict[str, Any] = {
            "proxy_type": python_socks.ProxyType[proxy.protocol],
            "host": proxy.host,
            "port": proxy.port,
            "username": proxy.username,
            "password": proxy.password,
            "rdns": True,  # the operator's own resolver may not know the venue
        }
        super().__init__(partial(_Connector, **self._settings))

    async def request(
        self, method: str, url: str, headers: Mapping[str, str], body: str | None
    ) -> tuple[int, Mapping[str, str], bytes]:
        with self._tunnelling():
            return await super().request(method, url, headers, body)

    async def connect(self, url: str) -> WebSocket:
        address = URL(url)
        assert address.raw_host and address.port
        with self._tunnelling():
            tunnel = await Tunneller(**self._settings).connect(address.raw_host, address.port)
        return await WebSocket.open(url, tls_for(url), tunnel)

    @contextmanager
    def _tunnelling(self) -> Iterator[None]:
        try:
            yield
        except _NO_TUNNEL as error:
            said = str(error).replace(self._proxy.password, "***") if self._proxy.password else error
            raise ConnectionRefusedError(f"the proxy at {self._proxy!r} gave no connection ({said})") from None
