"""REST and WebSockets through a proxy, which alone can find the venue's host."""

from contextlib import asynccontextmanager

import pytest
from pydantic import ValidationError
from structlog.testing import capture_logs

from livebot.config.exchange import ExchangeConfig
from livebot.errors import UserError
from livebot.redaction import redact
from livebot.simulator import Simulator
from ports.exchange import Credentials, Proxy, open_exchange
from ports.exchange.connection.proxied_network import ProxiedNetwork
from ports.execution import Deferred, ReadFailed
from tests.support.exchange import ETH, Heard, order, running, until
from tests.support.process import bot_on
from tests.support.proxies import HIDDEN, LoopbackProxy

LOGIN = "trader", "p@ss/w:rd-of-mine"
each_scheme = pytest.mark.parametrize("scheme", ["http", "socks5"])


@asynccontextmanager
async def behind(proxy, login=None):
    sim = Simulator("binanceusdm", ["ETHUSDT"], head_start=3600)
    async with sim.serve() as url, proxy.serving():
        route = {"base_url": url.replace("127.0.0.1", HIDDEN), "proxy": Proxy.parse(proxy.url(login))}
        async with open_exchange(sim.venue, Credentials(sim.api_key, sim.api_secret), **route) as exchange:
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
    assert {line.split(b"/")[1] for line in proxy.first_lines} == {b"fapi", b"market", b"private", b"ws-fapi"}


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
        bot.configure(exchange={"id": sim.venue, "base_url": bot.url.replace("127.0.0.1", HIDDEN)})
        bot.secrets["LIVEBOT_PROXY"] = proxy.url(LOGIN)
        await bot.start()
        await bot.next_bar()
        await bot.stop()
        assert (await bot.cli("download")).status == 0
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and b"of-mine" in file.read_bytes()]
