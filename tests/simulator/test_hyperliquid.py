"""Hyperliquid's own SDK, which nobody here wrote, against the dialect; and the rules that the SDK never breaks."""

import asyncio
import json
from contextlib import asynccontextmanager
from decimal import Decimal
from functools import partial

import pytest
from eth_account import Account
from hyperliquid.exchange import Exchange
from hyperliquid.info import Info
from hyperliquid.utils.signing import sign_l1_action
from hyperliquid.utils.types import Cloid

from livebot.simulator import Quirks, Simulator, loop_clock
from livebot.simulator.venues.hyperliquid import info
from livebot.simulator.venues.hyperliquid.wallets import AGENT
from ports.durations import DAY_MS
from tests.support.exchange import until
from tests.support.virtual_time import in_virtual_time
from tests.support.wire_clients import drain

GTC = {"limit": {"tif": "Gtc"}}


@asynccontextmanager
async def sdk():
    """The SDK blocks, so it runs in threads while the simulator serves from the test's loop."""
    sim = Simulator("hyperliquid", ["BTCUSDC", "ETHUSDC"])
    sim.dialect.testnet = True  # the SDK takes any other host than the mainnet's for it
    async with sim.serve() as url:
        wallet = Account.from_key(sim.api_secret)
        yield sim, url, await asyncio.to_thread(partial(Exchange, wallet, url, account_address=sim.api_key))


async def status(call, *arguments, **more):
    [result] = (await asyncio.to_thread(call, *arguments, **more))["response"]["data"]["statuses"]
    return result


async def test_the_sdk_places_amends_and_cancels():
    async with sdk() as (sim, _, exchange):
        name = Cloid.from_int(7)
        first = await status(exchange.order, "ETH", True, 0.5, 2400, GTC, cloid=name)
        second = await status(exchange.modify_order, name, "ETH", True, 0.25, 2410, GTC, cloid=name)
        assert first["resting"]["oid"] != second["resting"]["oid"]
        assert [(each.quantity, each.price) for each in sim.open_orders()] == [(Decimal("0.25"), 2410)]
        assert await status(exchange.cancel_by_cloid, "ETH", name) == "success"
        assert "never placed" in (await status(exchange.cancel, "ETH", second["resting"]["oid"]))["error"]

        assert (await asyncio.to_thread(exchange.update_leverage, 3, "ETH", False))["status"] == "ok"
        assert (await status(exchange.market_open, "ETH", True, 1))["filled"]["avgPx"] == "2500.0"
        stop = {"trigger": {"triggerPx": 2400, "isMarket": True, "tpsl": "sl"}}
        await status(exchange.order, "ETH", False, 1, 2200, stop, reduce_only=True)
        [listed] = await asyncio.to_thread(exchange.info.frontend_open_orders, sim.api_key)
        assert (listed["orderType"], sim.covered("ETHUSDC"), sim.market("ETHUSDC").isolated) == (
            "Stop Market",
            True,
            True,
        )
        await status(exchange.market_close, "ETH")
        assert (sim.positions(), sim.open_orders()) == ([], [])


async def test_the_sdk_reads_the_streams():
    async with sdk() as (sim, url, exchange):
        reader, frames = await asyncio.to_thread(Info, url), []
        try:
            for kind in "orderUpdates", "userFills":
                reader.subscribe({"type": kind, "user": sim.api_key}, frames.append)
            reader.subscribe({"type": "candle", "coin": "ETH", "interval": "1m"}, frames.append)
            await until(lambda: len(sim.hub.subscribers) == 3)
            await status(exchange.order, "ETH", True, 1, 2490, GTC)
            sim.trade_at(2489, "ETHUSDC")
            await until(lambda: frames and frames[-1]["channel"] == "candle")
        finally:
            await asyncio.to_thread(reader.disconnect_websocket)
    snapshot, opened, filled, ended, candle = (frame["data"] for frame in frames)
    assert (snapshot["isSnapshot"], opened[0]["status"], ended[0]["status"]) == (True, "open", "filled")
    assert (filled["fills"][0]["px"], float(candle["c"])) == ("2490.0", 2489)


class Client:
    def __init__(self, rate_limits=True, **quirks):
        self.sim = Simulator(
            "hyperliquid", ["ETHUSDC"], wall=loop_clock(), quirks=Quirks(**quirks), rate_limits=rate_limits
        )
        self.nonce = self.sim.clock.wall()

    async def post(self, path, body):
        reply = await self.sim.network.request("POST", f"http://venue/{path}", {}, json.dumps(body))
        return json.loads(reply.text) if reply.status == 200 else reply.status

    def signed(self, action, *, nonce=None, expires=None, mainnet=True):
        self.nonce += 1
        nonce = nonce or self.nonce
        signature = sign_l1_action(Account.from_key(self.sim.api_secret), action, None, nonce, expires, mainnet)
        return {"action": action, "nonce": nonce, "signature": signature, "expiresAfter": expires}

    async def act(self, action, **options):
        return json.dumps(await self.post("exchange", self.signed(action, **options)))


def placing(*changes):
    usual = {"a": 0, "b": True, "p": "2400", "s": "1", "r": False, "t": GTC}
    return {"type": "order", "orders": [usual | each for each in changes or [{}]], "grouping": "na"}


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (placing({"p": "2400.0"}), "does not exist"),
        (placing({"c": "5c" * 16}), "does not exist"),
        (dict(reversed(placing().items())), "does not exist"),
        ({"type": "cancel", "cancels": [{"a": 0, "o": 1}], "f": False}, "does not exist"),
        (placing({"p": 2400}), "422"),
        (placing({"p": "2400.01"}), "tick size"),
        (placing({}, {"p": "400"}), "80% away"),
        (placing({"s": "0.0015"}), "invalid size"),
        (placing({"s": "0.004"}), "minimum value"),
        (placing({"s": "1000"}), "Insufficient margin|margin tier"),
        (placing({"p": "2510", "t": {"limit": {"tif": "Alo"}}}), "Post only"),
        (placing({"t": {"limit": {"tif": "Ioc"}}}), "could not immediately match"),
        (placing({"b": False, "p": "2600", "r": True}), "Reduce only"),
        (placing({"b": False, "t": {"trigger": {"isMarket": True, "triggerPx": "2300", "tpsl": "sl"}}}), "TP/SL"),
        (placing() | {"builder": {"b": AGENT, "f": 1}}, "Builder fee"),
    ],
)
@in_virtual_time
async def test_refusals(action, words):
    client = Client()
    said = await client.act(action)
    assert any(each in said for each in words.split("|"))
    assert (AGENT not in said, client.sim.open_orders()) == (True, [])


@in_virtual_time
async def test_nonces_expiry_networks_and_wallets():
    client = Client()
    sim, now, noop = client.sim, client.sim.clock.wall(), {"type": "noop"}
    body = client.signed(placing())
    assert [(await client.post("exchange", body))["status"] for _ in range(2)] == ["ok", "err"]
    assert "too low" in await client.act(noop, nonce=now - 2 * DAY_MS)
    assert "too high" in await client.act(noop, nonce=now + 2 * DAY_MS)
    assert '"ok"' in await client.act(noop, nonce=now - 1_000)
    for _ in range(100):
        await client.act(noop)
    assert "too low" in await client.act(noop, nonce=now - 999)
    used = sim.dialect.budget.used
    assert "already expired" in await client.act(placing(), expires=now - 1)
    assert sim.dialect.budget.used == used + 5
    assert "does not exist" in await client.act(placing(), mainnet=False)
    sim.dialect.wallets.agents[AGENT] = now
    assert f"{AGENT} does not exist" in await client.act(placing())
    assert len(sim.open_orders()) == 1


@in_virtual_time
async def test_a_spent_budget_allows_one_action_in_ten_seconds_and_volume_refills_it():
    client = Client()
    client.sim.dialect.budget.used = 10_000
    assert ["resting" in await client.act(placing()) for _ in range(2)] == [True, False]
    await asyncio.sleep(10)
    assert ["resting" in await client.act(placing()) for _ in range(2)] == [True, False]
    client.sim.trade_at(2400)
    assert (await client.post("info", {"type": "userRateLimit", "user": client.sim.api_key}))["nRequestsCap"] == 14_800
    assert "resting" in await client.act(placing())


@in_virtual_time
async def test_the_weight_limit_lifts_by_itself_and_a_wallets_address_reads_as_empty():
    client = Client()
    client.sim.manual_order("buy", 1, price=2400)
    asked = {"type": "frontendOpenOrders", "user": AGENT}
    assert [await client.post("info", asked) for _ in range(100)] == [[]] * 60 + [429] * 40
    await asyncio.sleep(60)
    assert len(await client.post("info", asked | {"user": client.sim.api_key})) == 1


@in_virtual_time
async def test_a_quiet_bar_is_neither_pushed_nor_listed_and_a_silent_socket_is_closed():
    client = Client(bar_opens_without_trade=False)
    sim, topic = client.sim, {"type": "candle", "coin": "ETH", "interval": "1m"}
    socket, start = await sim.network.connect("ws://venue/ws"), sim.market().tape.start
    for _ in range(2):
        await socket.send(json.dumps({"method": "subscribe", "subscription": topic}))
    sim.close_bar()
    sim.close_bar(2510)
    assert [frame["channel"] for frame in await drain(socket)] == ["subscriptionResponse", "error", "candle"]
    span = {"coin": "ETH", "interval": "1m", "startTime": start}
    request = {"type": "info", "payload": {"type": "candleSnapshot", "req": span}}
    await socket.send(json.dumps({"method": "post", "id": 1, "request": request}))
    [reply] = await drain(socket)
    assert [row["t"] for row in reply["data"]["response"]["payload"]["data"]] == [start + 60_000]
    await asyncio.sleep(61)
    with pytest.raises(ConnectionResetError):
        await socket.recv()


@pytest.mark.parametrize("kind", info.route.routes)
@in_virtual_time
async def test_every_read_answers_however_wrong_its_request(kind):
    client = Client(rate_limits=False)
    client.sim.manual_order("buy", 1)
    client.sim.pay_funding("0.0001")
    sound = {"type": kind, "user": client.sim.api_key, "coin": "ETH", "oid": 1, "startTime": 0, "interval": "1h"}
    assert not isinstance(await client.post("info", sound), int)
    for name in sound:
        for wrong in None, [], {}, -1, "x":
            reply = await client.post("info", sound | {name: wrong})
            assert not isinstance(reply, int) or reply in (422, 500)
