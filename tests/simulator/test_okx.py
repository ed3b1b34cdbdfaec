"""What is particular to OKX, as its reference describes it."""

import asyncio

import pytest

from tests.support.virtual_time import in_virtual_time
from tests.support.wire_clients import connect, drain, refusal

ETH = {"instId": "ETH-USDT-SWAP"}


def told(frames, *names):
    return [tuple(row[name] for name in names) for frame in frames for row in frame["data"]]


@in_virtual_time
async def test_the_passphrase_and_the_demo_header_are_checked():
    sim, client = connect("okx")
    sim.dialect.demo_key = True
    assert await refusal(client.size()) == 50101
    client.headers["x-simulated-trading"] = "1"
    assert await client.size() == 0
    client.headers["OK-ACCESS-PASSPHRASE"] = "another"
    assert (await refusal(client.size()), client.reply.status) == (50105, 401)


@pytest.mark.parametrize(
    ("terms", "code"),
    [
        ({"clOrdId": "with-dash"}, 51000),
        ({"clOrdId": "x" * 33}, 51000),
        ({"sz": "0.015"}, 51121),
        ({"sz": "0.001"}, 51020),
        ({"sz": "20000"}, 51202),
        ({"posSide": "long"}, 51000),
        ({"tdMode": None}, 51000),
        ({"reduceOnly": True}, 51169),
        ({"instId": "ETHUSDT"}, 51001),
    ],
)
@in_virtual_time
async def test_refusals(terms, code):
    sim, client = connect("okx")
    assert (await refusal(client.order("buy", 1, **terms)), sim.orders()) == (code, [])


@in_virtual_time
async def test_a_client_id_is_unique_only_among_live_orders_of_its_kind():
    sim, client = connect("okx")
    await client.order("buy", 1, name="a")
    await client.order("buy", 1, name="a")
    await client.order("buy", 1, 2400, name="a")
    await client.stop("sell", 1, 2300, name="a")
    assert (await refusal(client.order("buy", 1, name="a")), sim.position()) == (51016, 2)
    assert await refusal(client.stop("sell", 1, 2300, name="a")) == 51065
    assert (await client.rows("trade/order", clOrdId="a"))[0]["px"] == "2400"


@pytest.mark.parametrize(
    ("side", "leg", "trigger", "code"),
    [("buy", "tp", 2600, 51277), ("buy", "sl", 2400, 51278), ("sell", "tp", 2400, 51279), ("sell", "sl", 2600, 51280)],
)
@in_virtual_time
async def test_a_crossed_trigger_is_refused(side, leg, trigger, code):
    _, client = connect("okx")
    assert await refusal(client.stop(side, 1, trigger, leg=leg)) == code


@in_virtual_time
async def test_an_order_that_fails_late_is_live_first():
    sim, client = connect("okx")
    socket = await client.private_stream()
    await client.order("buy", 1, 2510, ordType="post_only")
    await client.order("buy", 1, 2490, ordType="ioc")
    sim.faults.reject("place", "price_band", late=True)
    await client.order("buy", 1)
    steps = [step for source in ("31", "14", "15") for step in (("live", ""), ("canceled", source))]
    assert told(await drain(socket), "state", "cancelSource") == steps


@pytest.mark.parametrize(("split", "sizes"), [(False, ["20"]), (True, ["10", "10"])])
@in_virtual_time
async def test_a_stop_fills_through_children_with_their_own_ids(split, sizes):
    sim, client = connect("okx", quirks={"fired_stop_is_split": split, "taker_fill_pieces": 2})
    await client.order("buy", 2)
    await client.stop("sell", 2, 2400, name="s")
    assert (await client.open_names(), await client.finds("s")) == ([], False)
    sim.trade_at(2390)
    (stop,) = await client.rows("trade/order-algo", algoClOrdId="s")
    children = [(await client.rows("trade/order", ordId=child))[0] for child in stop["ordIdList"]]
    assert [(row["accFillSz"], row["algoId"], row["source"]) for row in children] == [
        (size, stop["algoId"], "7") for size in sizes
    ]
    assert {row["ordId"] for row in (await client.rows("trade/fills"))[:2]} == set(stop["ordIdList"])
    assert await refusal(client.call("POST", "trade/cancel-algos", [ETH | {"algoClOrdId": "s"}])) == 51416


@pytest.mark.parametrize(
    ("answer", "state", "children"), [("rejected", "order_failed", 0), ("expired", "effective", 1)]
)
@in_virtual_time
async def test_a_stop_that_fires_while_flat(answer, state, children):
    sim, client = connect("okx", quirks={"stop_fired_flat": answer})
    await client.stop("sell", 2, 2400, name="s")
    sim.trade_at(2390)
    (stop,) = await client.rows("trade/order-algo", algoClOrdId="s")
    assert (stop["state"], len(stop["ordIdList"]), sim.position()) == (state, children, 0)


@in_virtual_time
async def test_a_stop_outlives_its_position_unless_told_not_to():
    sim, client = connect("okx")
    await client.order("buy", 1)
    await client.stop("sell", 1, 2400, name="stays")
    await client.stop("sell", 1, 2400, name="goes", cxlOnClosePos=True)
    await client.order("sell", 1, exit=True)
    assert [order.client_id for order in sim.stops()] == ["stays"]


@pytest.mark.parametrize(("heeds", "stops"), [(False, 1), (True, 0)])
@in_virtual_time
async def test_a_late_stop_may_ignore_its_deadline(heeds, stops):
    sim, client = connect("okx", quirks={"algo_orders_heed_expiry": heeds})
    sim.faults.delay_request("place_stop", 20)
    await asyncio.gather(client.stop("sell", 1, 2400), return_exceptions=True)
    assert len(sim.stops()) == stops


@pytest.mark.parametrize(("answer", "resting"), [("cancelled", []), ("rests", [2])])
@in_virtual_time
async def test_the_remainder_of_a_market_order(answer, resting):
    sim, client = connect("okx", quirks={"market_remainder": answer})
    sim.set_depth(1)
    await client.order("buy", 3)
    assert (sim.position(), [order.remaining for order in sim.open_orders()]) == (1, resting)


@in_virtual_time
async def test_an_unfilled_order_is_forgotten_after_two_hours():
    _, client = connect("okx")
    await client.order("buy", 1, 2400, name="a")
    await client.cancel("a")
    assert await client.finds("a")
    await asyncio.sleep(7_201)
    assert (await client.finds("a"), await client.rows("trade/orders-history")) == (False, [])


@in_virtual_time
async def test_each_margin_mode_is_a_position_of_its_own():
    sim, client = connect("okx")
    await client.call("POST", "account/set-leverage", **ETH, mgnMode="isolated", lever="3")
    await client.order("buy", 1, tdMode="isolated")
    assert (sim.market().isolated, sim.market().leverage) == (True, 3)
    assert await refusal(client.order("sell", 1, exit=True, tdMode="cross")) == 51169
    _, pooled = connect("okx", multi_assets=True)
    assert await refusal(pooled.order("buy", 1, tdMode="isolated")) == 50072


@pytest.mark.parametrize("pushed", [True, False])
@in_virtual_time
async def test_a_liquidation(pushed):
    sim, client = connect("okx", quirks={"forced_orders_pushed": pushed})
    await client.order("buy", 1)
    socket = await client.private_stream()
    sim.liquidate()
    assert told(await drain(socket), "category", "tradeId")[-1:] == [("full_liquidation", "0")] * pushed
    fill = (await client.rows("trade/fills"))[0]
    assert (fill["subType"], fill["tradeId"][0]) == ("104", "-")


@in_virtual_time
async def test_limits_are_per_instrument_and_name_no_wait():
    _, client = connect("okx")
    for _ in range(20):
        await client.stop("sell", 1, 2400)
    assert (await refusal(client.stop("sell", 1, 2400)), client.reply.headers) == (50011, {})
    await client.stop("sell", 1, 50_000, symbol="BTCUSDT")
    await asyncio.sleep(2)
    await client.stop("sell", 1, 2400)


@in_virtual_time
async def test_the_countdown_spares_other_tags():
    sim, client = connect("okx")
    await client.order("buy", 1, 2400, name="tagged", tag="t")
    await client.order("buy", 1, 2400, name="other")
    await client.call("POST", "trade/cancel-all-after", timeOut="10", tag="t")
    await asyncio.sleep(11)
    assert [order.client_id for order in sim.open_orders()] == ["other"]


@in_virtual_time
async def test_each_channel_has_its_address_and_a_silent_socket_is_closed():
    sim, client = connect("okx")
    private, business = await client.private_stream(), await client.bar_stream()
    algos = {"channel": "orders-algo", "instType": "SWAP"}
    assert (await client.ask(private, "subscribe", algos))["code"] == "60018"
    assert (await client.ask(business, "subscribe", algos))["code"] == "60011"
    await client.bar_stream()
    with pytest.raises(ConnectionRefusedError):  # the fourth in a second
        await client.bar_stream()
    await asyncio.sleep(20)
    await private.send("ping")
    assert await private.recv() == "pong"
    await asyncio.sleep(20)
    assert len(sim.hub.connections) == 1
