"""What is particular to Binance."""

import asyncio
import json
from functools import partial

import pytest

from livebot.simulator import Instrument
from tests.support import wire_clients
from tests.support.virtual_time import in_virtual_time
from tests.support.wire_clients import drain, refusal

connect = partial(wire_clients.connect, "binanceusdm")
RUNG = {"symbol": "ETHUSDT", "side": "BUY", "type": "LIMIT", "timeInForce": "GTC", "quantity": "1", "price": "2400"}


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"type": "STOP_MARKET"}, -4120),
        ({"timeInForce": "GTX", "price": "2501"}, -5022),
        ({"timeInForce": "FOK"}, -5021),
        ({"timeInForce": None}, -1102),
        ({"timeInForce": "GTD", "goodTillDate": 1}, -5040),
        ({"quantity": "1e-1"}, -1102),
        ({"quantity": "0"}, -4003),
        ({"price": "2400.001"}, -1111),
        ({"positionSide": "LONG"}, -4061),
        ({"newClientOrderId": "x" * 37}, -4015),
        ({"symbol": "NOPEUSDT"}, -1121),
        ({"reduceOnly": "true"}, -2022),
    ],
)
@in_virtual_time
async def test_bad_orders(change, code):
    _, client = connect()
    assert await refusal(client.call("POST", "order", **RUNG | change)) == code


@in_virtual_time
async def test_hedge_mode_wants_a_side_and_no_reduce_only():
    _, client = connect(hedge=True)
    assert await refusal(client.call("POST", "order", **RUNG)) == -4061
    assert await refusal(client.order("sell", 1, exit=True, reduceOnly="true")) == -1106


@in_virtual_time
async def test_a_client_id_is_free_again_once_its_order_has_ended():
    sim, client = connect()
    await client.order("buy", 1, 2400, name="resting")
    assert await refusal(client.order("buy", 1, 2400, name="resting")) == -4116
    acknowledged = await client.order("buy", 1, name="twice")
    result = await client.order("buy", 1, name="twice", newOrderRespType="RESULT")
    assert (acknowledged["status"], result["status"], sim.position()) == ("NEW", "FILLED", 2)


@in_virtual_time
async def test_stops_live_apart_and_fire_under_a_new_id():
    sim, client = connect()
    await client.order("buy", 1)
    stop = await client.stop("sell", 1, 2450, name="s")
    await client.call("DELETE", "allOpenOrders", symbol="ETHUSDT")
    assert (await client.open_names(), await client.finds("s"), sim.covered()) == ([], False, True)
    assert await refusal(client.cancel("s")) == -2011
    sim.trade_at(2400)
    fired = await client.call("GET", "algoOrder", algoId=stop["algoId"])
    (trade,) = await client.call("GET", "userTrades", symbol="ETHUSDT", orderId=fired["actualOrderId"])
    assert (fired["algoStatus"], trade["price"]) == ("FINISHED", "2450.00")
    assert await refusal(client.call("DELETE", "algoOrder", clientAlgoId="s")) == -2011


@in_virtual_time
async def test_a_fresh_stop_can_dodge_its_cancel():
    sim, client = connect()
    sim.faults.lag(5, "cancels")
    await client.stop("sell", 1, 2450, name="s")
    assert await refusal(client.call("DELETE", "algoOrder", clientAlgoId="s")) == -2011
    await asyncio.sleep(5.1)
    await client.call("DELETE", "algoOrder", clientAlgoId="s")
    assert sim.stops() == []


@in_virtual_time
async def test_two_hundred_stops_fit_on_the_account():
    _, client = connect()
    for index in range(200):
        await client.stop("sell", 1, 2000, symbol=("ETHUSDT", "BTCUSDT")[index % 2])
    assert await refusal(client.stop("sell", 1, 2000)) == -4045


@in_virtual_time
async def test_close_position_stops():
    sim, client = connect()
    close_all = partial(client.stop, "sell", None, 2400, closePosition="true", reduceOnly=None)
    assert await refusal(close_all()) == -4509
    await client.order("buy", 1)
    await close_all()
    assert await refusal(close_all()) == -4130
    await client.order("buy", 2)
    sim.trade_at(2400)
    assert sim.position() == 0


@pytest.mark.parametrize("checked_at", ["placement", "trigger"])
@in_virtual_time
async def test_a_stop_above_the_market_cap_protects_nothing(checked_at):
    sim, client = connect([Instrument.of("ETHUSDT", max_market_quantity=2)], {"stop_cap_checked_at": checked_at})
    await client.order("buy", 3, 2501)
    if checked_at == "placement":
        assert await refusal(client.stop("sell", 3, 2400)) == -4005
    else:
        await client.stop("sell", 3, 2400)
    sim.trade_at(2390)
    assert (sim.position(), sim.stops()) == (3, [])


@in_virtual_time
async def test_each_item_of_a_batch_is_judged_alone():
    sim, client = connect()
    sim.faults.reject("place_entry", "price_band", skip=2)
    sim.faults.reject("place_entry", "position_limit", skip=3)
    results = await client.call("POST", "batchOrders", batchOrders=json.dumps([RUNG] * 5))
    assert [result.get("code") for result in results] == [None, None, -4016, None, -2027]
    assert await refusal(client.call("POST", "batchOrders", batchOrders=json.dumps([RUNG] * 6))) == -4082
    ids = json.dumps([results[0]["orderId"], 5])
    cancelled = await client.call("DELETE", "batchOrders", symbol="ETHUSDT", orderidlist=ids)
    assert ([item.get("code") for item in cancelled], len(sim.open_orders())) == ([None, -2011], 2)


@in_virtual_time
async def test_a_modify_keeps_the_order_or_cancels_it():
    sim, client = connect()
    await client.order("buy", 10, 2490, name="a")
    modify = partial(client.call, "PUT", "order", symbol="ETHUSDT", origClientOrderId="a", side="BUY")
    assert await refusal(modify(quantity=10, price=2490)) == -5027
    assert await refusal(modify(quantity=10, price=9000)) == -4016
    sim.trade_at(2490, liquidity=4)
    assert (await modify(quantity=8, price=2480))["status"] == "PARTIALLY_FILLED"
    assert (await modify(quantity=4, price=2480))["status"] == "CANCELED"


@in_virtual_time
async def test_orders_without_fills_are_forgotten_after_three_days():
    _, client = connect()
    await client.order("buy", 1, 2400, name="cancelled")
    await client.order("buy", 1, name="filled")
    await client.cancel("cancelled")
    await asyncio.sleep(3 * 86_400 + 1)
    assert (await client.finds("cancelled"), await client.finds("filled")) == (False, True)


@in_virtual_time
async def test_weights_and_order_counts_are_kept_and_told():
    _, client = connect()
    for _ in range(300):
        await client.order("buy", "0.01")
    assert client.reply.headers["X-MBX-ORDER-COUNT-10S"] == "300"
    assert await refusal(client.order("buy", "0.01")) == -1015
    for _ in range(60):
        await client.open_names()
    assert client.reply.headers["x-mbx-used-weight-1m"] == "2400"
    assert await refusal(client.open_names()) == -1003
    assert (client.reply.status, client.reply.headers["Retry-After"]) == (429, "60")
    await asyncio.sleep(60)
    await client.order("buy", "0.01")


@pytest.mark.parametrize(
    "path",
    ["/ws/ethusdt@kline_1m", "/public/ws/ethusdt@kline_1m", "/market/ws/ETHUSDT@kline_1m", "/private/ws/made-up"],
)
@in_virtual_time
async def test_a_wrong_route_connects_and_stays_silent(path):
    sim, client = connect()
    await client.private_stream()
    socket = await sim.network.connect(f"ws://venue{path}")
    await client.order("buy", 1)
    sim.close_bar(2501, "ETHUSDT")
    assert await drain(socket) == []


@in_virtual_time
async def test_a_listen_key_lasts_an_hour_from_its_renewal():
    _, client = connect()
    stream = await client.private_stream()
    await asyncio.sleep(3000)
    await client.call("PUT", "listenKey")
    await asyncio.sleep(3599)
    await client.order("buy", 1)
    await asyncio.sleep(2)
    await client.order("buy", 2)
    frames = await drain(stream)
    assert (client.fills_in(frames), frames[-1]["e"]) == ([1], "listenKeyExpired")
    assert await refusal(client.call("PUT", "listenKey")) == -1125


@in_virtual_time
async def test_sockets_end_after_a_day_or_too_many_frames():
    _, client = connect()
    old, chatty = await client.bar_stream("ETHUSDT"), await client.bar_stream("ETHUSDT")
    for _ in range(11):
        await chatty.send('{"method": "LIST_SUBSCRIPTIONS", "id": 1}')
    for socket, wait in ((chatty, 1), (old, 86_401)):
        with pytest.raises(ConnectionResetError):
            await drain(socket, wait)


@in_virtual_time
async def test_the_websocket_api_checks_signatures_and_types_and_takes_faults():
    sim, client = connect()
    socket = await sim.network.connect("ws://venue/ws-fapi/v1")
    sim.faults.lose_reply("place_entry")
    good = client.frame("order.place", **RUNG)
    for frame in (
        good,
        good,
        good.replace("2400", "2401"),
        client.frame("order.place", **RUNG | {"price": 2400.5}),
        "{",
    ):
        await socket.send(frame)
    replies = await drain(socket)
    assert [reply.get("error", {}).get("code") for reply in replies] == [None, -1022, -1102, -5000]
    assert len(sim.open_orders()) == 2


@in_virtual_time
async def test_the_countdown_takes_stops_too():
    sim, client = connect()
    await client.stop("sell", 1, 2400)
    await client.call("POST", "countdownCancelAll", symbol="ETHUSDT", countdownTime=1000)
    await asyncio.sleep(1.1)
    assert [order.ended_by for order in sim.orders()] == ["countdown"]


@in_virtual_time
async def test_settings_cannot_change_under_a_position():
    _, client = connect()
    margin = partial(client.call, "POST", "marginType", symbol="ETHUSDT")
    assert await refusal(margin(marginType="CROSSED")) == -4046
    await client.order("buy", 40)
    assert await refusal(margin(marginType="ISOLATED")) == -4048
    assert await refusal(client.call("POST", "positionSide/dual", dualSidePosition="true")) == -4068
    assert await refusal(client.call("POST", "leverage", symbol="ETHUSDT", leverage=101)) == -4028
    assert await refusal(client.call("POST", "leverage", symbol="ETHUSDT", leverage=2)) == -2019


@in_virtual_time
async def test_a_symbol_that_is_not_ascii():
    sim, client = connect({"示例USDT": 2})
    stream = await client.private_stream()
    await client.order("buy", 10, symbol="示例USDT")
    assert (sim.position(), (await drain(stream))[0]["o"]["s"]) == (10, "示例USDT")
