"""A real WebSocket. picows hands each frame over straight from the read, with no queue or task in between."""

import asyncio
import logging
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn, Self

from picows import WSCloseCode, WSError, WSFrame, WSListener, WSMsgType, WSTransport, ws_connect

IDLE_BEFORE_PING = 15.0
PONG_TIMEOUT = 10.0
LARGEST_MESSAGE = 1 << 22

# picows logs addresses and frames, which hold listen keys and signatures.
_SILENT = logging.Logger("picows", logging.CRITICAL + 1)
_DATA = (WSMsgType.TEXT, WSMsgType.BINARY, WSMsgType.CONTINUATION)


class WebSocket(WSListener):
    """See `Socket` for what each method promises."""

    def __init__(self) -> None:
        self._transport: WSTransport | None = None
        self._unread: asyncio.Queue[bytes | None] = asyncio.Queue()  # None ends it
        self._receive: Callable[[bytes], None] = self._unread.put_nowait
        self._fragments = bytearray()
        self._given_up = False
        self._sent_this_turn = self._gathering = False
        self._fault: Exception = ConnectionResetError("the socket closed")

    @classmethod
    async def open(cls, url: str, tls: ssl.SSLContext | None) -> Self:
        opened = cls()
        try:
            await ws_connect(
                lambda: opened,
                url,
                ssl_context=tls,
                logger_name=_SILENT,
                enable_auto_ping=True,
                auto_ping_idle_timeout=IDLE_BEFORE_PING,
                auto_ping_reply_timeout=PONG_TIMEOUT,
                max_frame_size=LARGEST_MESSAGE,
                max_redirects=0,
                use_aiofastnet=False,  # TLS stays with the event loop, as it does for REST
            )
        except WSError as error:
            raise ConnectionRefusedError(type(error).__name__) from None  # its text may quote the address
        except asyncio.CancelledError:
            opened._hang_up()  # the handshake goes on, and may yet succeed
            raise
        if opened._transport is None:
            raise ConnectionRefusedError("the socket closed during its handshake")
        return opened

    async def send(self, text: str, *, gather: bool = False) -> None:
        """Nothing waits for the socket to drain: the rate budget bounds what is sent, and pings end a stalled link."""
        transport = self._transport
        if transport is None or transport.is_close_frame_sent or transport.is_disconnected:
            raise ConnectionRefusedError("the socket is closed")
        self._gather(gather and self._sent_this_turn)
        transport.send(WSMsgType.TEXT, text.encode())
        if gather and not self._sent_this_turn:
            self._sent_this_turn = True
            asyncio.get_running_loop().call_soon(self._end_turn)

    def _end_turn(self) -> None:
        self._sent_this_turn = False
        self._gather(False)

    def _gather(self, on: bool) -> None:
        """Nagle's algorithm puts many frames in a packet, and switching it off sends what it holds."""
        if on != self._gathering and self._transport and not self._transport.is_disconnected:
            self._gathering = on
            with suppress(OSError):  # the link is ending
                wire = self._transport.underlying_transport.get_extra_info("socket")
                wire.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, not on)

    async def recv(self) -> bytes:
        message = await self._unread.get()
        if message is None:
            self._unread.put_nowait(None)
            raise self._fault
        return message

    async def listen(self, receive: Callable[[bytes], None]) -> NoReturn:
        while not self._unread.empty():
            receive(await self.recv())
        assert self._transport
        self._receive = receive
        try:
            with suppress(WSError):
                await self._transport.wait_disconnected()
        finally:
            self._receive = self._unread.put_nowait
        raise self._fault

    async def close(self) -> None:
        self._hang_up()

    def _hang_up(self) -> None:
        self._given_up = True
        if self._transport:
            self._transport.send_close(WSCloseCode.OK)
            self._transport.disconnect(graceful=False)

    def on_ws_connected(self, transport: WSTransport) -> None:
        self._transport = transport
        if self._given_up:
            self._hang_up()

    def on_ws_frame(self, transport: WSTransport, frame: WSFrame) -> None:
        if transport.is_close_frame_sent:  # picows goes on parsing after it has found a fault
            return
        try:
            if frame.msg_type in _DATA:
                self._take(frame.get_payload_as_bytes(), frame.fin)
            elif frame.msg_type == WSMsgType.CLOSE:
                self._hang_up()
        except Exception as error:  # it belongs to the task that listens
            self._fault = error
            self._hang_up()

    def _take(self, payload: bytes, is_last: bool) -> None:
        if self._fragments or not is_last:
            self._fragments += payload
            if len(self._fragments) > LARGEST_MESSAGE:
                raise ConnectionResetError("a message is too large")
            if not is_last:
                return
            payload, self._fragments = bytes(self._fragments), bytearray()
        self._receive(payload)

    def on_ws_disconnected(self, transport: WSTransport) -> None:
        self._unread.put_nowait(None)
