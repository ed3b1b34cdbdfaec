"""REST and WebSockets through a proxy, which alone can find the venue's host."""

import ssl
from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from pydantic import ValidationError
from structlog.testing import capture_logs

from livebot.config.exchange import ExchangeConfig
from livebot.errors import UserError
from livebot.redaction import redact
from livebot.simulator import Simulator
from ports.exchange import Proxy, open_exchange
from ports.exchange.connection import network as network_module
from ports.exchange.connection.proxied_network import ProxiedNetwork
from ports.execution import Deferred, ReadFailed
from tests.exchange.test_websocket import self_signed
from tests.support.exchange import ETH, Heard, keys_of, order, running, until
from tests.support.process import bot_on
from tests.support.proxies import HIDDEN, LoopbackProxy

LOGIN = "trader", "p@ss/w:rd-of-mine"
each_scheme = pytest.mark.parametrize("scheme", ["http", "socks5"])


@asynccontextmanager
async def behind(proxy, login=None):
    sim = Simulator("binanceusdm", ["ETHUSDT"], head_start=3600)
    async with sim.serve() as url, proxy.serving():
        route = {"base_url": url.replace("127.0.0.1", HIDDEN), "proxy": Proxy.parse(proxy.url(login))}
        async with open_exchange(sim.venue, keys_of(sim), **route) as exchange:
            yield sim, exchange


@each_scheme
@pytest.mark.parametrize("login", [None, LOGIN])
async def test_orders_fills_and_bars_all_go_through_it(scheme, login):
    proxy, heard = LoopbackProxy(scheme, login), Heard()
    async with behind(proxy, login) as (sim, exchange):
        feed = exchange.feed("1m")
        feed.subscribe(ETH, after=None, warmup=1)
        async with running(exchange.port.run(heard)), running(feed.run(heard)):
            await until(lambda: heard.connects and heard.history and sim.hub.opened == 3)
            await exchange.port.place(order("market", 1))
            sim.close_bar()
            await until(lambda: heard.fills and heard.closed())
            proxy.cut()
            await until(lambda: heard.connects == 2)
    assert sim.position(ETH) == 1
    assert {opening.split(b"/")[1] for opening in proxy.openings} == {b"fapi", b"market", b"private", b"ws-fapi"}


@each_scheme
async def test_a_wrong_password_is_named_as_the_proxys_refusal_and_not_quoted(scheme):
    with (
        capture_logs() as logs,
        pytest.raises(ReadFailed, match=r"the proxy at 127\.0\.0\.1.*[Aa]uthentication") as error,
    ):
        await behind(LoopbackProxy(scheme, ("trader", "another")), LOGIN).__aenter__()
    assert "of-mine" not in f"{error.value} {logs}"


@each_scheme
@pytest.mark.parametrize("reply", [b"", b"nonsense\r\n\r\n", b"HTTP/1.1 403 p@ss/w:rd-of-mine\r\n\r\n", None])
async def test_a_proxy_that_opens_no_tunnel_proves_that_nothing_was_sent(scheme, reply):
    proxy = LoopbackProxy(scheme)
    proxy.reply = reply

    async def attempt():
        async with ProxiedNetwork(Proxy.parse(proxy.url(LOGIN))) as network:
            for call in network.request("POST", f"http://{HIDDEN}/", {}, "x"), network.connect(f"ws://{HIDDEN}/"):
                with pytest.raises(ConnectionRefusedError, match="the proxy at") as error:
                    await call
                assert "of-mine" not in str(error.value)

    async with proxy.serving():
        if reply is not None:
            await attempt()
    await attempt()  # it has stopped


@each_scheme
async def test_an_order_is_deferred_while_the_proxy_turns_it_away(scheme):
    proxy = LoopbackProxy(scheme)
    async with behind(proxy) as (sim, exchange):
        proxy.reply = b""
        proxy.cut()
        with pytest.raises(ReadFailed):
            await exchange.port.positions()
        assert isinstance(await exchange.port.place(order("market", 1)), Deferred)
        assert sim.position(ETH) == 0


def test_a_password_comes_only_from_the_environment(monkeypatch):
    with pytest.raises(ValidationError, match="set LIVEBOT_PROXY") as error:
        ExchangeConfig(id="bybit", proxy="http://me:hunter22@proxy.invalid:3128")
    assert "hunter22" not in str(error.value)
    config = ExchangeConfig(id="bybit", proxy="socks5h://proxy.invalid:1080")
    assert config.route()["proxy"] == Proxy("SOCKS5", "proxy.invalid", 1080)
    monkeypatch.setenv("LIVEBOT_PROXY", "http://me:hunter%2322@other.invalid:3128")
    assert config.route()["proxy"] == Proxy("HTTP", "other.invalid", 3128, "me", "hunter#22")
    assert "hunter" not in redact("hunter#22 hunter%2322") + repr(config.route())


@pytest.mark.parametrize(
    "url", ["me:hunter22@host:1", "ftp://me:hunter22@host:1", "http://me:hunter22/x@host:1", "http://host"]
)
def test_a_bad_address_is_refused_and_not_quoted(monkeypatch, url):
    monkeypatch.setenv("LIVEBOT_PROXY", url)
    with pytest.raises(UserError, match="LIVEBOT_PROXY: not a proxy's address") as error:
        ExchangeConfig(id="bybit").route()
    assert "hunter22" not in str(error.value)


@pytest.mark.slow
async def test_a_daemon_and_a_download_use_livebot_proxy(tmp_path):
    sim, proxy = Simulator("bybit", ["ETHUSDT"], head_start=3600), LoopbackProxy("socks5", LOGIN)
    async with proxy.serving(), bot_on(sim, tmp_path) as bot:
        bot.configure(exchange=sim.exchange_config(bot.url.replace("127.0.0.1", HIDDEN)))
        bot.secrets["LIVEBOT_PROXY"] = proxy.url(LOGIN)
        await bot.start()
        await bot.next_bar()
        await bot.stop()
        assert (await bot.cli("download")).status == 0
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and b"of-mine" in file.read_bytes()]


@pytest.mark.parametrize("scheme", ["http", "socks4", "socks5"])
async def test_tls_runs_through_the_tunnel_and_the_venues_name_is_checked(scheme, tmp_path, monkeypatch):
    async def greet(request):
        if not (socket := web.WebSocketResponse()).can_prepare(request):
            return web.Response(text="hello")
        await socket.prepare(request)
        await socket.send_str("hello")
        await socket.receive()
        return socket

    for name in HIDDEN, "another.invalid":
        certificate, serving = self_signed(tmp_path, name), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        serving.load_cert_chain(certificate)
        trusting = ssl.create_default_context(cafile=certificate)
        monkeypatch.setattr(network_module, "_tls", lambda trusting=trusting: trusting)
        server = RawTestServer(greet)
        await server.start_server(ssl=serving)
        async with (
            server,
            LoopbackProxy(scheme).serving() as proxy,
            ProxiedNetwork(Proxy.parse(proxy.url())) as network,
        ):
            request = network.request("GET", f"https://{HIDDEN}:{server.port}/", {}, None)
            connect = network.connect(f"wss://{HIDDEN}:{server.port}/")
            if name == HIDDEN:
                socket = await connect
                assert (await request)[2] == await socket.recv() == b"hello"
                await socket.close()
                continue
            with pytest.raises(ConnectionRefusedError, match="Hostname mismatch"):
                await request
            with pytest.raises(OSError, match="Hostname mismatch"):
                await connect
