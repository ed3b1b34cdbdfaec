"""What is particular to Bybit."""

import asyncio
from functools import partial

import pytest

from livebot.simulator import Instrument
from tests.support import wire_clients
from tests.support.virtual_time import in_virtual_time
from tests.support.wire_clients import drain, refusal

connect = partial(wire_clients.connect, "bybit")
RUNG = {"symbol": "ETHUSDT", "side": "Buy", "orderType": "Limit", "qty": "1", "price": "2400"}


def statuses(frames):
    return [frame["data"][0]["orderStatus"] for frame in frames if frame["topic"] == "order"]


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"qty": 1}, 10001),
        ({"category": "spot"}, 10001),
        ({"positionIdx": 1}, 10001),
        ({"orderLinkId": "a.b"}, 10001),
        ({"qty": "0.001"}, 110094),
        ({"reduceOnly": True}, 110017),
        ({"triggerPrice": "2400", "triggerDirection": 1}, 110092),
        ({"triggerPrice": "2600", "triggerDirection": 2}, 110093),
    ],
)
@in_virtual_time
async def test_bad_orders(change, code):
    _, client = connect()
    assert await refusal(client.call("POST", "order/create", **RUNG | change)) == code
    assert client.reply.status == 200


@pytest.mark.parametrize("status", ["Cancelled", "Rejected"])
@in_virtual_time
async def test_an_acknowledgement_is_not_an_acceptance(status):
    sim, client = connect(quirks={"late_failure_status": status})
    stream = await client.private_stream()
    await client.order("buy", 1, 2501, timeInForce="PostOnly")
    sim.faults.reject("place_entry", "margin", late=True)
    await client.order("buy", 1)
    assert (statuses(await drain(stream)), sim.position()) == ([status, status], 0)


@in_virtual_time
async def test_a_fill_can_come_between_a_cancels_acknowledgement_and_its_act():
    sim, client = connect(quirks={"ack_lead_seconds": 0.2})
    stream = await client.private_stream()
    await client.order("buy", 1, 2490, name="a")
    assert not await client.finds("a")
    await asyncio.sleep(0.3)
    await client.cancel("a")
    sim.trade_at(2490)
    assert statuses(await drain(stream, 1)) == ["New", "Filled", "Filled"]


@in_virtual_time
async def test_a_finished_orders_id_stays_taken_for_a_while():
    _, client = connect(quirks={"finished_id_blocked_seconds": 60})
    await client.order("buy", 1, name="a")
    assert await refusal(client.order("buy", 1, name="a")) == 110072
    await asyncio.sleep(61)
    await client.order("buy", 1, name="a")


@in_virtual_time
async def test_ten_stops_fit_and_an_amend_needs_no_slot():
    sim, client = connect()
    await client.order("buy", 1)
    for index in range(10):
        await asyncio.sleep(0.2)
        await client.stop("sell", 1, 2400, name=f"s{index}")
    assert await refusal(client.stop("sell", 1, 2400)) == 110009
    stream = await client.private_stream()
    await client.call("POST", "order/amend", symbol="ETHUSDT", orderLinkId="s3", triggerPrice="2450")
    await client.cancel("s4")
    sim.trade_at(2450)
    assert statuses(await drain(stream)) == ["Untriggered", "Deactivated", "Triggered", "New", "Filled"]
    assert sim.fills()[-1].order.client_id == "s3"


@pytest.mark.parametrize(("quirk", "accepted"), [("cut", 2), ("split", 3)])
@in_virtual_time
async def test_an_exit_above_the_cap_may_be_cut_in_silence(quirk, accepted):
    sim, client = connect([Instrument.of("ETHUSDT", max_market_quantity=2)], {"exit_above_cap": quirk})
    assert await refusal(client.order("buy", 3)) == 10001
    await client.order("buy", 3, 2501)
    await client.stop("sell", 3, 2400)
    assert sim.stops()[0].quantity == accepted


@in_virtual_time
async def test_hedge_mode_is_per_symbol():
    sim, client = connect()
    switch = partial(client.call, "POST", "position/switch-mode", symbol="ETHUSDT")
    await switch(mode=3)
    assert await refusal(switch(mode=3)) == 110025
    legs = [[row["positionIdx"] for row in await client.rows("position/list", symbol=name)] for name in sim.symbols]
    assert legs == [[1, 2], [0]]
    await client.order("sell", 1)
    assert await refusal(switch(mode=0)) == 110024


@in_virtual_time
async def test_lists_come_in_pages():
    _, client = connect([f"C{index}USDT" for index in range(600)])
    first = await client.call("GET", "market/instruments-info")
    rest = await client.call("GET", "market/instruments-info", cursor=first["nextPageCursor"])
    assert (len(first["list"]), len(rest["list"]), rest["nextPageCursor"]) == (500, 100, "")
    assert len({row["symbol"] for row in first["list"] + rest["list"]}) == 600


@in_virtual_time
async def test_ten_orders_a_second_and_batches_apart():
    _, client = connect()
    for _ in range(10):
        await client.order("buy", 1, 2400)
    assert client.reply.headers["X-Bapi-Limit-Status"] == "0"
    assert await refusal(client.order("buy", 1, 2400)) == 10006
    assert int(client.reply.headers["X-Bapi-Limit-Reset-Timestamp"]) == client.now() + 1000
    batch = await client.envelope("POST", "order/create-batch", request=[RUNG] * 12)
    assert [item["code"] for item in batch["retExtInfo"]["list"]] == [0] * 10 + [10006] * 2


@in_virtual_time
async def test_a_flood_from_one_address_is_banned():
    _, client = connect()
    for _ in range(600):
        await client.call("GET", "market/time")
    assert await refusal(client.call("GET", "market/time")) == 403


@in_virtual_time
async def test_executions_hold_forced_closes_and_funding():
    sim, client = connect()
    await client.order("buy", 3, name="a")
    sim.pay_funding("0.0001")
    sim.deleverage(1)
    sim.delist()
    kinds = [row["execType"] for row in await client.rows("execution/list")]
    assert kinds == ["Delivery", "AdlTrade", "Funding", "Trade"]
    assert len(await client.rows("execution/list", execType="Trade")) == 1
    assert len(await client.rows("order/history")) == 2


@in_virtual_time
async def test_after_a_venue_restart_only_history_knows_a_finished_order():
    sim, client = connect()
    await client.order("buy", 1, name="a")
    sim.restart_venue()
    assert not await client.finds("a")
    assert len(await client.rows("order/history", orderLinkId="a")) == 1


@in_virtual_time
async def test_one_unknown_topic_fails_the_frame():
    sim, client = connect()
    socket = await sim.network.connect("ws://venue/v5/public/linear")
    assert not (await client.ask(socket, "subscribe", "kline.1.ETHUSDT", "kline.1.XYZUSDT"))["success"]
    sim.close_bar()
    assert await drain(socket) == []


@in_virtual_time
async def test_a_private_socket_needs_a_login_and_a_heartbeat():
    sim, client = connect()
    socket = await sim.network.connect("ws://venue/v5/private")
    assert not (await client.ask(socket, "auth", client.key, client.now() + 5000, "wrong"))["success"]
    assert not (await client.ask(socket, "subscribe", "order"))["success"]
    for _ in range(3):
        await asyncio.sleep(500)
        assert (await client.ask(socket, "ping"))["op"] == "pong"
    with pytest.raises(ConnectionResetError):
        await drain(socket, 601)
