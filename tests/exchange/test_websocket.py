"""The real socket, against a local server."""

import asyncio
import contextlib
import datetime
import ssl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from websockets.asyncio.server import serve

from ports.exchange.connection import websocket
from ports.exchange.connection.network import Network
from ports.exchange.connection.websocket import WebSocket


async def echo(connection):
    async for text in connection:
        await connection.send(text)


def address(server, scheme="ws"):
    return f"{scheme}://localhost:{server.sockets[0].getsockname()[1]}/a-listen-key"


@contextlib.asynccontextmanager
async def socket_to(handler):
    async with serve(handler, "127.0.0.1", 0) as server:
        socket = await WebSocket.open(address(server), None)
        try:
            yield socket
        finally:
            await socket.close()


async def heard_until_it_closes(socket):
    heard = []
    with pytest.raises(ConnectionResetError):
        await socket.listen(heard.append)
    return heard


async def test_a_burst_of_frames_arrives_whole_and_in_order_and_a_closed_socket_sends_none():
    async with socket_to(echo) as socket:
        for size in (1, 300, 2):
            frames = [f"order {number} é" for number in range(size)]
            await asyncio.gather(*(socket.send(frame) for frame in frames))
            assert [(await socket.recv()).decode() for _ in frames] == frames
    with pytest.raises(ConnectionRefusedError):
        await socket.send("late")


async def test_what_came_before_listening_comes_first_and_fragments_are_joined():
    async def venue(connection):
        await connection.send("greeting")
        await connection.send("early")
        await connection.recv()
        await connection.send(["in ", "three ", "parts"])
        await (await connection.ping())
        await connection.send("last")

    async with socket_to(venue) as socket:
        assert await socket.recv() == b"greeting"
        await socket.send("go on")
        assert await heard_until_it_closes(socket) == [b"early", b"in three parts", b"last"]
        with pytest.raises(ConnectionRefusedError):
            await socket.send("late")


async def test_a_proxy_in_the_environment_is_not_used(monkeypatch):
    async with await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", 0) as proxy:
        monkeypatch.setenv("ws_proxy", f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        async with socket_to(echo) as socket:
            await socket.send("direct")
            assert await socket.recv() == b"direct"


async def test_a_fault_in_the_receiver_reaches_the_task_that_listens():
    async with socket_to(echo) as socket:
        await socket.send("not a number")
        with pytest.raises(ValueError, match="not a number"):
            await socket.listen(int)


@pytest.mark.parametrize("message", ["x" * 101, ["x" * 60, "x" * 60]])
async def test_a_message_that_is_too_large_ends_the_connection(message, monkeypatch):
    async def venue(connection):
        await connection.send(message)
        await connection.wait_closed()

    monkeypatch.setattr(websocket, "LARGEST_MESSAGE", 100)
    async with socket_to(venue) as socket:
        assert await heard_until_it_closes(socket) == []


async def test_a_venue_that_answers_no_ping_is_given_up(monkeypatch):
    served = asyncio.Future()

    async def frozen(connection):
        connection.transport.pause_reading()
        await served
        connection.transport.resume_reading()

    monkeypatch.setattr(websocket, "PING_INTERVAL", 0.05)
    monkeypatch.setattr(websocket, "PONG_TIMEOUT", 0.05)
    async with socket_to(frozen) as socket:
        assert await heard_until_it_closes(socket) == []
        served.set_result(None)


async def test_a_socket_that_the_venue_does_not_read_holds_up_neither_sending_nor_closing():
    served = asyncio.Future()

    async def frozen(connection):
        connection.transport.pause_reading()
        await served
        connection.transport.abort()

    async with socket_to(frozen) as socket:
        try:
            async with asyncio.timeout(10):
                for _ in range(200):  # more than the kernel buffers
                    await socket.send("x" * 100_000)
                await socket.close()
        finally:
            served.set_result(None)


@pytest.mark.parametrize(
    "answer",
    [b"", b"nonsense\r\n\r\n", b"HTTP/1.1 403 No\r\n\r\n", b"HTTP/1.1 302 Found\r\nLocation: /elsewhere\r\n\r\n"],
)
async def test_a_failed_handshake_is_a_refusal_that_is_not_repeated_and_quotes_no_address(answer):
    requests = []

    async def venue(reader, writer):
        requests.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(answer)
        writer.close()

    async with await asyncio.start_server(venue, "127.0.0.1", 0) as server:
        with pytest.raises(ConnectionRefusedError) as refusal:
            await WebSocket.open(address(server), None)
    assert len(requests) == 1 and "listen-key" not in str(refusal.value)


async def test_a_handshake_that_is_given_up_leaves_no_connection():
    asked, given_up, ended = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def venue(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        asked.set()
        await given_up.wait()
        await reader.read()
        ended.set()
        writer.close()

    async with await asyncio.start_server(venue, "127.0.0.1", 0) as server:
        opening = asyncio.create_task(WebSocket.open(address(server), None))
        await asked.wait()
        opening.cancel()
        await asyncio.wait([opening])
        given_up.set()
        await ended.wait()
        assert opening.cancelled()


def self_signed(folder, host="localhost"):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=localhost"), datetime.timedelta(1)
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    draft = draft.add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
    pem, path = serialization.Encoding.PEM, folder / "localhost.pem"
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(secret + draft.sign(key, hashes.SHA256()).public_bytes(pem))
    return path


async def test_frames_cross_tls_and_an_unknown_certificate_is_refused(tmp_path):
    certificate, serving = self_signed(tmp_path), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(certificate)
    async with serve(echo, "127.0.0.1", 0, ssl=serving) as server, Network() as network:
        with pytest.raises(ssl.SSLCertVerificationError):
            await network.connect(address(server, "wss"))

        socket = await WebSocket.open(address(server, "wss"), ssl.create_default_context(cafile=certificate))
        for text in "abc":
            await socket.send(text)
        assert [await socket.recv() for _ in range(3)] == [b"a", b"b", b"c"]
        await socket.close()
