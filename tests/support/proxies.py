"""HTTP and SOCKS proxies on loopback. Only they know where the made-up host `HIDDEN` is."""

import asyncio
import base64
from contextlib import asynccontextmanager, suppress
from urllib.parse import quote

HIDDEN = "venue.invalid"


class LoopbackProxy:
    def __init__(self, scheme, login=None):
        self.scheme, self.login = scheme, login
        self.openings = []  # the first bytes that went through each tunnel
        self.reply = None  # bytes to answer with and hang up, in place of a handshake
        self._writers = []

    def url(self, login=None):
        user = ":".join(quote(part, safe="") for part in login) + "@" if login else ""
        return f"{self.scheme}://{user}127.0.0.1:{self.port}"

    def cut(self):
        for writer in self._writers:
            writer.close()

    @asynccontextmanager
    async def serving(self):
        async with await asyncio.start_server(self._serve, "127.0.0.1", 0) as server:
            self.port = server.sockets[0].getsockname()[1]
            try:
                yield self
            finally:
                self.cut()

    async def _serve(self, reader, writer):
        self._writers.append(writer)
        with suppress(OSError, asyncio.IncompleteReadError):
            if self.reply is not None:
                await reader.read(1024)
                writer.write(self.reply)
            elif target := await getattr(self, f"_{self.scheme}")(reader, writer):
                assert target[0] == HIDDEN
                far_reader, far_writer = await asyncio.open_connection("127.0.0.1", target[1])
                self._writers.append(far_writer)
                self.openings.append(opening := await reader.read(1 << 16))
                far_writer.write(opening)
                await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))
        writer.close()

    async def _http(self, reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        if self.login and base64.b64encode(":".join(self.login).encode()) not in head:
            writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")
            return None
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        host, port = head.split()[1].decode().split(":")
        return host, int(port)

    async def _socks4(self, reader, writer):
        head, _, host = await reader.readexactly(8), await reader.readuntil(b"\0"), await reader.readuntil(b"\0")
        writer.write(b"\x00\x5a" + bytes(6))
        return host[:-1].decode(), int.from_bytes(head[2:4])

    async def _socks5(self, reader, writer):
        async def counted():
            return await reader.readexactly((await reader.readexactly(1))[0])

        await reader.readexactly(1)
        await counted()
        writer.write(b"\x05\x02" if self.login else b"\x05\x00")
        if self.login:
            await reader.readexactly(1)
            known = ((await counted()).decode(), (await counted()).decode()) == self.login
            writer.write(b"\x01\x00" if known else b"\x01\x01")
            if not known:
                return None
        assert await reader.readexactly(4) == b"\x05\x01\x00\x03"  # a connection to a name
        host, port = await counted(), await reader.readexactly(2)
        writer.write(b"\x05\x00\x00\x01" + bytes(6))
        return host.decode(), int.from_bytes(port)


async def _copy(reader, writer):
    with suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
    writer.close()
