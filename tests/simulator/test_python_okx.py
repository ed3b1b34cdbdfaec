"""OKX's own client, which nobody here wrote, against the OKX dialect."""

import asyncio
import json
from contextlib import ExitStack
from functools import partial

import pytest
import websockets
from okx import Account, MarketData, Trade
from okx.websocket.WsPrivateAsync import WsPrivateAsync
from okx.websocket.WsPublicAsync import WsPublicAsync

from livebot.simulator import Simulator

pytestmark = pytest.mark.filterwarnings("ignore:Use 'content=:DeprecationWarning")  # in how it calls httpx

ETH = "ETH-USDT-SWAP"
ORDER = {"instId": ETH, "tdMode": "cross"}


class Okx:
    """Its REST client blocks, so that runs in threads while the simulator serves from the test's loop."""

    def __init__(self, sim, url, stack):
        self.sim, self.url, self.listeners = sim, url, []
        keys = sim.api_key, sim.api_secret, sim.api_passphrase
        kinds = Trade.TradeAPI, Account.AccountAPI, MarketData.MarketAPI
        self.clients = [stack.enter_context(kind(*keys, flag="1", domain=url)) for kind in kinds]
        for client in self.clients:
            client.timeout = 60

    async def reply(self, method, **params):
        client = next(client for client in self.clients if hasattr(client, method))
        return await asyncio.to_thread(partial(getattr(client, method), **params))

    async def call(self, method, **params):
        reply = await self.reply(method, **params)
        assert reply["code"] == "0", reply
        return reply["data"]

    async def listen(self, address, argument):
        """Subscribe, and return a function that gives the next row."""
        sim, url, frames = self.sim, f"{self.url.replace('http', 'ws')}/ws/v5/{address}", asyncio.Queue()
        private = "instType" in argument
        client = WsPrivateAsync(sim.api_key, sim.api_passphrase, sim.api_secret, url) if private else WsPublicAsync(url)
        client.factory.connect = partial(websockets.connect, url, proxy=None)  # its own insists on TLS
        self.listeners.append((client, await client.start()))
        if private:  # `subscribe` does the same, with a pause of five seconds
            await client.login()
            await client.send("subscribe", [argument], frames.put_nowait)
        else:
            await client.subscribe([argument], frames.put_nowait)

        async def next_with(field, value=None):
            while True:
                frame = json.loads(await asyncio.wait_for(frames.get(), 30))
                if field in frame and value in (None, frame[field]):
                    return frame[field][0]

        await next_with("event", "subscribe")
        return partial(next_with, "data")


@pytest.fixture
async def okx(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    sim = Simulator("okx", ["ETHUSDT"])
    sim.dialect.demo_key = True
    async with sim.serve() as url:
        with ExitStack() as stack:
            client = Okx(sim, url, stack)
            yield client
        for listener, reading in client.listeners:
            await listener.websocket.close()
            await reading


async def test_places_amends_and_cancels_and_hears_of_each(okx):
    update = await okx.listen("private", {"channel": "orders", "instType": "SWAP"})
    await okx.call("place_order", **ORDER, side="buy", ordType="limit", sz="10", px="2480", clOrdId="a")
    assert (await update())["state"] == "live"
    await okx.call("amend_order", instId=ETH, clOrdId="a", newPx="2485", reqId="r")
    assert {"px": "2485", "amendResult": "0", "reqId": "r"}.items() <= (await update()).items()
    assert [row["px"] for row in await okx.call("get_order_list", instType="SWAP")] == ["2485"]
    assert [order.quantity for order in okx.sim.open_orders()] == [1]
    await okx.call("cancel_order", instId=ETH, clOrdId="a")
    assert (await update())["state"] == "canceled"
    assert okx.sim.open_orders() == []
    assert (await okx.reply("cancel_order", instId=ETH, clOrdId="a"))["data"][0]["sCode"] == "51400"


async def test_follows_a_position_from_entry_to_stop(okx):
    update = await okx.listen("business", {"channel": "orders-algo", "instType": "SWAP"})
    await okx.call("set_position_mode", posMode="long_short_mode")
    await okx.call("set_leverage", instId=ETH, lever="5", mgnMode="cross")
    await okx.call("place_order", **ORDER, side="buy", posSide="long", ordType="market", sz="20")
    assert [(row["pos"], row["lever"]) for row in await okx.call("get_positions")] == [("20", "5")]
    stop = {"side": "sell", "posSide": "long", "ordType": "conditional", "sz": "20", "slOrdPx": "-1"}
    for name, level in (("s", "2400"), ("spare", "2300")):
        await okx.call("place_algo_order", **ORDER, **stop, slTriggerPx=level, algoClOrdId=name)
    await okx.call("cancel_algo_order", params=[{"instId": ETH, "algoClOrdId": "spare"}])
    await okx.call("amend_algo_order", instId=ETH, algoClOrdId="s", newSlTriggerPx="2450")
    okx.sim.trade_at(2300)
    rows = [await update() for _ in range(5)]
    assert [row["state"] for row in rows] == ["live", "live", "canceled", "live", "effective"]
    (child,) = await okx.call("get_order", instId=ETH, ordId=rows[-1]["ordIdList"][0])
    assert (child["algoClOrdId"], child["avgPx"], child["pnl"]) == ("s", "2450", "-100")
    assert (await okx.call("get_account_balance"))[0]["details"][0]["cashBal"] == "9896.04"


async def test_batches_and_pages(okx):
    rungs = [ORDER | {"side": "buy", "ordType": "limit", "sz": "1", "px": "2400"} for _ in range(5)]
    rungs[2]["px"] = "9000"
    reply = await okx.reply("place_multiple_orders", orders_data=rungs)
    assert (reply["code"], [item["sCode"] for item in reply["data"]]) == ("2", ["0", "0", "51137", "0", "0"])
    first = await okx.call("get_order_list", limit="3")
    rest = await okx.call("get_order_list", limit="3", after=first[-1]["ordId"])
    assert len({row["ordId"] for row in first + rest}) == 4


async def test_reads_bars_from_the_stream_and_from_rest(okx):
    bar = await okx.listen("business", {"channel": "candle1m", "instId": ETH})
    okx.sim.play_bar((2500, 2510, 2490, 2505, 7))
    forming, closed = await okx.call("get_candlesticks", instId=ETH, bar="1m", limit="2")
    assert await bar() == closed
    assert ([float(cell) for cell in closed[1:]], forming[8]) == ([2500, 2510, 2490, 2505, 70, 7, 17535, 1], "0")
