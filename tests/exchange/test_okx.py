"""What is particular to OKX: its wording, margin modes, stops' children and silent liquidations."""

import asyncio
from decimal import Decimal

import pytest
from msgspec.structs import replace

from livebot.simulator import Quirks
from ports.exchange import Credentials, open_exchange
from ports.execution import Accepted, Cause, KeyRefused, ReadFailed, Unknown
from tests.support.exchange import ETH, Tap, open_on, opened, order, trading, until
from tests.support.virtual_time import in_virtual_time

ID = {"instId": "ETH-USDT-SWAP"}


@pytest.mark.parametrize("hedge", [False, True])
@in_virtual_time
async def test_the_exact_requests(hedge):
    async with trading("okx", hedge=hedge) as (sim, port, _):
        entry, stop = order("market", 2), order("stop", 2, 2400)
        exit_ = order("limit", 1, 2600, reduces=True, post_only=True)
        moved = replace(stop, price=Decimal(2410))
        steps = (port.place, entry), (port.place, stop), (port.place, exit_), (port.amend, moved), (port.cancel, moved)
        for act, request in steps:
            assert isinstance(await act(request), Accepted)
        sent = [(each.name.rpartition("/")[2], each.params) for each in sim.requests if each.name.startswith("POST")]
    placed = ID | {"tdMode": "cross"} | ({"posSide": "long"} if hedge else {})
    algo = {"algoClOrdId": stop.client_id}
    trigger = {"ordType": "conditional", "slTriggerPx": "2400", "slOrdPx": "-1", "slTriggerPxType": "last"}
    limit = {"ordType": "post_only", "px": "2600"} | ({} if hedge else {"reduceOnly": True})
    assert sent == [
        ("order", placed | {"side": "buy", "ordType": "market", "sz": "20", "clOrdId": entry.client_id}),
        (
            "order-algo",
            placed | algo | trigger | {"side": "sell", "sz": "20", "reduceOnly": True, "clOrdId": stop.client_id},
        ),
        ("order", placed | limit | {"side": "sell", "sz": "10", "clOrdId": exit_.client_id}),
        (
            "amend-algos",
            ID | algo | {"newSz": "20", "newSlTriggerPx": "2410", "newSlOrdPx": "-1", "newSlTriggerPxType": "last"},
        ),
        ("cancel-algos", {"items": [ID | algo]}),
    ]


@in_virtual_time
async def test_a_demo_key_and_the_passphrase():
    async with opened("okx") as (sim, live):
        sim.dialect.demo_key = True
        with pytest.raises(KeyRefused, match=r"50101.*exchange\.demo"):
            await live.port.positions()
        async with open_on(sim, demo=True) as demo:
            assert await demo.port.positions() == []
        keys, tap = Credentials(sim.api_key, sim.api_secret, "another"), Tap(sim.network)
        async with open_exchange("okx", keys, demo=True, transport=tap, wall_clock=sim.clock.seconds) as wrong:
            with pytest.raises(KeyRefused, match="LIVEBOT_API_PASSPHRASE"):
                await wrong.port.positions()


@in_virtual_time
async def test_a_stop_cannot_land_after_the_receive_window():
    async with opened("okx") as (sim, exchange):
        sim.faults.delay_request("place_stop", exchange.port.traits.receive_window)
        assert isinstance(await exchange.port.place(order("stop", 1, 2400)), Unknown)
        await asyncio.sleep(30)
        assert sim.stops() == []


@pytest.mark.parametrize("children_first", [False, True])
@pytest.mark.parametrize("name", ["generated", "empty", "inherited"])
@in_virtual_time
async def test_a_split_stop_is_done_only_with_all_its_children(children_first, name):
    split = {"fired_stop_is_split": True, "taker_fill_pieces": 2}
    quirks = Quirks(**split, child_client_id=name, executions_before_orders=children_first)
    async with trading("okx", quirks=quirks) as (sim, port, heard):
        sim.manual_order("buy", 2, ETH)
        await port.place(stop := order("stop", 2, 2400))
        sim.trade_at(2390, ETH)
        await asyncio.sleep(0.1)
        done = [each.filled for each in heard.orders if each.request == stop and each.status == "done"]
        found = await port.look_up(stop)
        assert (done, found.status, found.filled) == ([2], "done", 2)
        for fill in heard.fills[-2:]:
            assert fill.client_id == (await port.identify(ETH, fill.order_id)).client_id == stop.client_id


@in_virtual_time
async def test_a_stop_whose_unfilled_child_is_forgotten_is_done():
    async with opened("okx", quirks=Quirks(stop_fired_flat="expired")) as (sim, exchange):
        await exchange.port.place(stop := order("stop", 2, 2400))
        sim.trade_at(2390, ETH)
        await asyncio.sleep(7_300)
        found = await exchange.port.look_up(stop)
        assert (found.status, found.filled) == ("done", 0)


@in_virtual_time
async def test_a_liquidation_that_pushes_no_order_has_the_account_read():
    async with trading("okx", quirks=Quirks(forced_orders_pushed=False)) as (sim, port, heard):
        await port.place(order("market", 1))
        await asyncio.sleep(1)
        assert heard.connects == 1
        sim.liquidate(ETH)
        await until(lambda: heard.connects == 2, 1)


@in_virtual_time
async def test_a_warning_of_a_restart_replaces_the_sockets_early():
    async with trading("okx") as (sim, _, heard):
        sim.dialect.announce_restart()
        await until(lambda: heard.connects == 2, 5)


@in_virtual_time
async def test_exits_follow_an_isolated_position_and_its_mode_is_kept():
    async with opened("okx", isolated=True) as (sim, exchange):
        sim.manual_order("buy", 1, ETH)
        await exchange.port.positions()
        assert isinstance(await exchange.port.place(order("stop", 1, 2400)), Accepted)
        assert "in isolated margin" in await exchange.port.prepare(ETH, hedge=False, leverage=None, margin="cross")
        assert isinstance(await exchange.port.place(order("market", 1, reduces=True)), Accepted)
        assert sim.position(ETH) == 0


@in_virtual_time
async def test_a_position_in_the_other_mode_is_left_alone_with_a_notice():
    async with trading("okx") as (sim, port, heard):
        sim.market(ETH).isolated = True
        sim.manual_order("buy", 1, ETH)
        assert [await port.positions(), await port.positions()] == [[], []]
        assert [kind for kind, _ in heard.notices] == ["margin_mode"]


@in_virtual_time
async def test_account_modes_that_lack_what_is_asked_for():
    async with opened("okx", multi_assets=True) as (sim, exchange):
        assert "Futures mode" in await exchange.port.prepare(ETH, hedge=False, leverage=None, margin="isolated")
        sim.dialect.account_mode = "1"
        await asyncio.sleep(6)
        with pytest.raises(ReadFailed, match="Spot mode"):
            await exchange.port.margin("USDT")


@in_virtual_time
async def test_a_stop_entry_whose_price_has_passed_is_refused():
    async with opened("okx") as (_, exchange):
        assert (await exchange.port.place(order("stop", 1, 2400, reduces=False))).cause is Cause.CROSSED


@in_virtual_time
async def test_stops_have_a_budget_for_each_symbol():
    names = [f"C{number}" for number in range(30)]
    async with opened("okx", symbols=[f"{name}USDT" for name in names], history=2) as (sim, exchange):
        stops = [order("stop", 1, 90, symbol=f"{name}/USDT:USDT") for name in names]
        await asyncio.gather(*map(exchange.port.place, stops))
        assert (len(sim.stops()), sim.throttle.refusals) == (30, 0)
