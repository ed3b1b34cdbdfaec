"""Keys sign, and go nowhere else; only the named host is contacted; ccxt is loaded sparingly."""

import asyncio
import base64
import copy
import logging
import traceback
from importlib import import_module

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ed25519, padding, rsa
from structlog.testing import capture_logs

from livebot.simulator import Simulator
from ports.exchange import SUPPORTED, Credentials, UnsupportedVenue, find_venue, open_exchange
from ports.exchange.connection.network import Network
from ports.exchange.connection.rest_client import RestClient
from ports.execution import Cause, ReadFailed
from tests.support.exchange import ETH, Heard, Tap, keys_of, open_on, opened, order, running, trading, until
from tests.support.virtual_time import in_virtual_time


@pytest.mark.parametrize("quoting", ["error", "reply"])
@in_virtual_time
async def test_errors_that_quote_a_request_reveal_no_secret(venue, quoting):
    heard = Heard()
    async with opened(venue) as (sim, _), open_on(sim, transport=(tap := Tap(sim.network))) as exchange:
        with capture_logs() as logs:
            async with running(exchange.port.run(heard)):
                await until(lambda: heard.connects)
                tap.quoting = quoting
                sim.faults.disconnect()
                await asyncio.sleep(1)
                outcome = await exchange.port.place(order("limit", 1, 2400))
                with pytest.raises(ReadFailed) as failure:
                    await exchange.port.positions()
    told = f"{outcome} {logs} {heard.notices} {traceback.format_exception(failure.value)}"
    assert "simulator.invalid" in told
    assert tap.signatures
    assert not [secret for secret in (*sim.secrets.values(), *tap.signatures) if secret in told]


async def test_debug_logs_hold_no_key_or_listen_key(venue, caplog, capsys):
    caplog.set_level(logging.DEBUG)
    async with trading(venue, sockets=True) as (sim, port, heard):
        await port.place(order("market", 1))
        sim.end_session()
        await until(lambda: heard.connects == 2)
    told = caplog.text + "".join(capsys.readouterr()) + repr(keys_of(sim))
    assert "link_down" in told
    assert not [secret for secret in (sim.api_key, sim.api_secret, "/private/ws", "signature") if secret in told]


@pytest.mark.parametrize("kind", ["ed25519", "rsa"])
@in_virtual_time
async def test_binances_order_socket_signs_with_a_private_key(kind):
    key = ed25519.Ed25519PrivateKey.generate() if kind == "ed25519" else rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    async with opened("binanceusdm") as (sim, _):
        keys, tap = Credentials(sim.api_key, pem.decode()), Tap(sim.network)
        async with (
            open_exchange("binanceusdm", keys, transport=tap, wall_clock=sim.clock.seconds) as exchange,
            running(exchange.port.run(Heard())),
        ):
            await asyncio.sleep(1)
            await exchange.port.place(order("market", 1))
    params = tap.frames[0]["params"]
    signature = base64.b64decode(params.pop("signature"))
    text = "&".join(f"{name}={value}" for name, value in sorted(params.items())).encode()
    key.public_key().verify(signature, text, *(() if kind == "ed25519" else (padding.PKCS1v15(), hashes.SHA256())))


@pytest.mark.not_on("hyperliquid", because="a wallet signs")
@pytest.mark.not_on("okx", because="it takes no private key")
@in_virtual_time
async def test_an_rsa_key_is_read_once_and_signs_as_ccxt_does(venue, monkeypatch):
    key = rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    readings, load = [], serialization.load_pem_private_key
    monkeypatch.setattr(serialization, "load_pem_private_key", lambda *given: readings.append(given) or load(*given))
    ours = RestClient(find_venue(venue), Credentials("some-api-key", pem.decode()), None, lambda: 1_798_848_020).ccxt
    plain = copy.copy(ours)
    del plain.rsa
    path, api = ("v5/order/create", "private") if venue == "bybit" else ("order", "fapiPrivate")
    for quantity in "123":
        request = (path, [api], "POST", {"qty": quantity, "newClientOrderId": "t1"})
        assert ours.sign(*request) == plain.sign(*request)
    assert len(readings) == 1


@pytest.mark.not_on("hyperliquid", because="a wallet signs")
@in_virtual_time
async def test_a_secret_that_cannot_sign_is_a_refusal_and_is_not_quoted(venue):
    keys = Credentials("some-api-key", "-----BEGIN PRIVATE KEY-----damaged")
    async with opened(venue) as (sim, _), open_exchange(venue, keys, transport=sim.network) as exchange:
        outcome = await exchange.port.place(order("market", 1))
    assert outcome.cause is Cause.ACCOUNT
    assert "damaged" not in outcome.reason


@pytest.mark.parametrize("demo", [False, True])
@in_virtual_time
async def test_with_a_base_url_no_other_host_is_named(venue, demo):
    heard = Heard()
    async with opened(venue) as (sim, _), open_on(sim, transport=(tap := Tap(sim.network)), demo=demo) as exchange:
        feed = exchange.feed("1m")
        feed.subscribe(ETH, after=None, warmup=1)
        async with running(exchange.port.run(heard)), running(feed.run(heard)):
            await until(lambda: heard.connects and heard.history)
            await exchange.port.positions()
            await exchange.data.series(
                "funding" if venue == "hyperliquid" else "oi", ETH, "5m", exchange.now() - 900_000, exchange.now()
            )
    assert {tuple(url.split("/")[:3:2]) for url in tap.urls} == {
        ("http:", "simulator.invalid"),
        ("ws:", "simulator.invalid"),
    }


async def test_redirects_and_proxies_are_not_followed(monkeypatch):
    sim = Simulator()

    async def redirect(request):
        raise web.HTTPFound(f"{elsewhere}{request.path}")

    async with sim.serve() as elsewhere, RawTestServer(redirect) as server, Network() as network:
        for name in "http_proxy", "https_proxy", "ws_proxy":
            monkeypatch.setenv(name, elsewhere)
        monkeypatch.setenv("no_proxy", "")
        status, _, _ = await network.request("GET", str(server.make_url("/fapi/v1/time")), {}, None)
        elsewhere = elsewhere.replace("http", "ws")
        with pytest.raises(ConnectionRefusedError, match="InvalidStatus"):
            await network.connect(str(server.make_url("/market/stream").with_scheme("ws")))
    assert (status, len(sim.requests), sim.hub.opened) == (302, 0, 0)


async def test_an_unsupported_venue_is_refused_with_the_list():
    with pytest.raises(UnsupportedVenue, match=", ".join(SUPPORTED)):
        await open_exchange("nowhere").__aenter__()


@in_virtual_time
async def test_binances_user_stream_has_the_address_that_ccxt_gives_it():
    heard = Heard()
    async with opened("binanceusdm") as (sim, _):
        keys, tap = keys_of(sim), Tap(sim.network)
        async with (
            open_exchange("binanceusdm", keys, transport=tap, wall_clock=sim.clock.seconds) as exchange,
            running(exchange.port.run(heard)),
        ):
            await until(lambda: heard.connects)
            sim.manual_order("buy", 1, ETH)
            await until(lambda: heard.fills)
    [ours] = [url for url in tap.urls if "/private/" in url]
    assert ours == import_module("ccxt.pro").binanceusdm().get_private_ws_url("linear", ours.rpartition("=")[2])
