"""Bybit's own client, which nobody here wrote, against the Bybit dialect."""

import asyncio
from decimal import Decimal
from functools import partial

import pytest
from pybit import unified_trading
from pybit.exceptions import InvalidRequestError

from livebot.simulator import Simulator

ETH = {"category": "linear", "symbol": "ETHUSDT"}


class Pybit:
    """pybit blocks, so it runs in threads while the simulator serves from the test's loop."""

    def __init__(self, sim, url):
        self.sim = sim
        self.keys = {"api_key": sim.api_key, "api_secret": sim.api_secret}
        self.http = unified_trading.HTTP(**self.keys, recv_window=60_000, timeout=60)
        self.http.endpoint = url
        self.http.client.trust_env = False
        self.sockets = []

    async def call(self, method, **params):
        return await asyncio.to_thread(partial(getattr(self.http, method), **params))

    async def rows(self, method, **params):
        return (await self.call(method, **params))["result"]["list"]

    async def listen(self, channel, streams):
        """Subscribe, and return a queue of frames for each stream."""
        loop = asyncio.get_running_loop()
        keys = self.keys | {"private_auth_expire": 60} if channel == "private" else {}
        socket = await asyncio.to_thread(unified_trading.WebSocket, channel, testnet=False, **keys)
        self.sockets.append(socket)
        queues = []
        for name, arguments in streams.items():
            queue, known = asyncio.Queue(), len(self.sim.hub.subscribers)
            queues.append(queue)
            receive = partial(loop.call_soon_threadsafe, queue.put_nowait)
            # pybit notes a request only after sending it, so the simulator's loop is held until it has.
            getattr(socket, name)(*arguments, receive)
            while len(self.sim.hub.subscribers) == known:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
        return queues


@pytest.fixture
async def bybit(monkeypatch):
    sim = Simulator("bybit", ["ETHUSDT"])
    async with sim.serve() as url:
        streams = url.replace("http", "ws")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(unified_trading, "PRIVATE_WSS", f"{streams}/v5/private")
        monkeypatch.setattr(unified_trading, "PUBLIC_WSS", streams + "/v5/public/{CHANNEL_TYPE}")
        client = Pybit(sim, url)
        yield client
        for socket in client.sockets:
            await asyncio.to_thread(socket.exit)
        client.http.client.close()


async def next_row(queue):
    return (await asyncio.wait_for(queue.get(), 30))["data"][0]


async def test_places_amends_and_cancels_and_hears_of_each(bybit):
    (orders,) = await bybit.listen("private", {"order_stream": ()})
    await bybit.call("place_order", **ETH, side="Buy", orderType="Limit", qty="1", price="2480", orderLinkId="a")
    assert (await next_row(orders))["orderStatus"] == "New"
    await bybit.call("amend_order", **ETH, orderLinkId="a", price="2485")
    assert (await next_row(orders))["price"] == "2485"
    assert [row["price"] for row in await bybit.rows("get_open_orders", **ETH)] == ["2485"]
    await bybit.call("cancel_order", **ETH, orderLinkId="a")
    assert (await next_row(orders))["orderStatus"] == "Cancelled"
    assert bybit.sim.open_orders() == []
    with pytest.raises(InvalidRequestError) as refusal:
        await bybit.call("cancel_order", **ETH, orderLinkId="a")
    assert refusal.value.status_code == 110001


async def test_follows_a_position_from_entry_to_stop(bybit):
    executions, positions = await bybit.listen("private", {"execution_stream": (), "position_stream": ()})
    await bybit.call("switch_position_mode", **ETH, mode=3)
    await bybit.call("set_leverage", **ETH, buyLeverage="5", sellLeverage="5")
    await bybit.call("place_order", **ETH, side="Buy", orderType="Market", qty="2", positionIdx=1)
    assert (await next_row(executions))["execPrice"] == "2500"
    assert (await next_row(positions))["size"] == "2"
    stop = {"triggerPrice": "2400", "triggerDirection": 2, "reduceOnly": True, "orderLinkId": "s", "positionIdx": 1}
    await bybit.call("place_order", **ETH, side="Sell", orderType="Market", qty="2", **stop)
    await bybit.call("amend_order", **ETH, orderLinkId="s", triggerPrice="2450")
    bybit.sim.trade_at(2300)
    fill = await next_row(executions)
    assert (fill["orderLinkId"], fill["execPrice"], fill["execPnl"]) == ("s", "2450", "-100")
    assert [row["size"] for row in await bybit.rows("get_positions", **ETH)] == ["0", "0"]
    (wallet,) = await bybit.rows("get_wallet_balance", accountType="UNIFIED")
    assert Decimal(wallet["totalWalletBalance"]) == Decimal("9896.04")


async def test_batches_and_pages(bybit):
    rungs = [{"symbol": "ETHUSDT", "side": "Buy", "orderType": "Limit", "qty": "1", "price": "2400"} for _ in range(5)]
    rungs[2]["price"] = "9000"
    reply = await bybit.call("place_batch_order", category="linear", request=rungs)
    assert [item["code"] for item in reply["retExtInfo"]["list"]] == [0, 0, 110003, 0, 0]
    first = (await bybit.call("get_open_orders", **ETH, limit=3))["result"]
    rest = await bybit.rows("get_open_orders", **ETH, limit=3, cursor=first["nextPageCursor"])
    assert len({row["orderId"] for row in first["list"] + rest}) == 4


async def test_reads_bars_from_the_stream_and_from_rest(bybit):
    (bars,) = await bybit.listen("linear", {"kline_stream": (1, "ETHUSDT")})
    bybit.sim.play_bar((2500, 2510, 2490, 2505, 7))
    bar = await next_row(bars)
    assert (bar["confirm"], bar["close"]) == (True, "2505.00")
    _forming, closed = await bybit.rows("get_kline", **ETH, interval="1", limit=2)
    assert closed[:6] == [str(bar["start"]), "2500.00", "2510.00", "2490.00", "2505.00", "7.000"]
