"""The whole drill in virtual time: what it refuses, and that no fault or interruption makes it leave anything."""

import asyncio
import os
from random import Random

import pytest

from livebot.errors import OperationFailed, UserError
from livebot.simulator import Chaos, Quirks
from tests.support.exchange import smallest_drill
from tests.support.virtual_time import in_virtual_time


@pytest.mark.parametrize(
    ("order", "words"),
    [({}, "a position of 1 on"), ({"price": 2000}, "limit buy 1"), ({"trigger": 3000}, "stop buy 1")],
)
@in_virtual_time
async def test_it_refuses_a_symbol_that_is_in_use(account, order, words):
    sim = account.open()
    own = sim.manual_order("buy", 1, **order)
    with pytest.raises(UserError, match=words):
        await account.drill()
    assert sim.orders() == [own]


@in_virtual_time
async def test_it_refuses_a_size_past_the_risk_limit_a_bad_key_and_a_damaged_record(account):
    sim = account.open(risk={"max_position_usd": 6})
    with pytest.raises(UserError, match=rf"max_position_usd.*{smallest_drill(sim) * 2500:.2f} USD"):
        await account.drill()
    sim = account.open()
    sim.faults.revoke_key()
    with pytest.raises(UserError, match=r"refuses (LIVEBOT_API_KEY|exchange.account) or"):
        await account.drill()
    account.record.write_text("{")
    with pytest.raises(UserError, match="record cannot be read"):
        await account.drill()
    assert sim.orders() == []


@in_virtual_time
async def test_it_stops_when_someone_else_trades_and_closes_only_its_own_size(account):
    sim = account.open()
    sim.faults.before("place_take_profit", lambda: sim.manual_order("buy", 1))
    assert "did not ask for" in await account.fails()
    assert (sim.position(), sim.open_orders()) == (1, [])


@in_virtual_time
async def test_a_silent_private_stream_fails_a_step(account):
    account.open().faults.drop_events(times=None)
    assert "no fill came on the stream" in await account.fails()
    await account.check_clean()


@pytest.mark.not_on("hyperliquid", because="a look-up shows why it refused an order")
@in_virtual_time
async def test_a_refusal_with_an_unlisted_code_is_an_answer_and_no_failure(account):
    account.open(
        quirks=Quirks(oversized_exit="refused"),
        rewritten={"-4005": "-4999", "110017": "119999", "51275": "119999", "Reduce only order": "119999"},
    )
    await account.drill()
    assert any("Unclear: -4999" in line or "Unclear: 119999" in line for line in account.lines)
    await account.check_clean()


@pytest.mark.parametrize("venue", ["binanceusdm"])
@in_virtual_time
async def test_it_tells_when_a_fired_stop_trades_under_another_client_id(account):
    renamed = {}
    sim = account.open(rewritten=renamed)

    def fire(event):
        if event.kind == "accepted" and event.order.trigger and 2500 < event.order.trigger < 2501:  # the take-profit
            renamed[f'"c":"{sim.stops()[0].client_id}"'] = '"c":"the-venues-own"'
            asyncio.get_running_loop().call_later(0.5, sim.trade_at, 2499)

    sim.observe(fire)
    await account.drill()
    assert any("carry its client id?\n      No." in line for line in account.lines), account.lines
    await account.check_clean()


@in_virtual_time
async def test_a_part_filled_entry_fails_and_is_closed(account):
    sim = account.open()
    sim.set_depth("0.002")
    sim.faults.before("place_close", lambda: sim.change_rules(min_quantity="0.001"))  # so that the part can be closed
    assert f"only 0.002 of {smallest_drill(account.sim)}" in await account.fails()
    await account.check_clean()


@in_virtual_time
async def test_an_entry_that_arrives_after_the_interruption_is_closed(account):
    sim = account.open()
    sim.faults.delay_request("place_entry", 4, skip=3)
    asyncio.get_running_loop().call_later(3.5, account.interrupt)
    assert "market entry" in await account.fails("interrupted")
    await account.check_clean()
    assert [fill.quantity for fill in sim.fills()] == [smallest_drill(sim)] * 2


@in_virtual_time
async def test_an_outage_that_outlasts_the_cleanup_is_told_and_the_next_run_finishes(account):
    sim = account.open()
    sim.faults.after("place_stop", sim.faults.outage, skip=1)
    await account.fails("may have LEFT")
    assert sim.covered()
    sim.faults.lift()
    await account.drill(clean_up_only=True)
    await account.check_clean()


@pytest.mark.parametrize("seed", range(int(os.environ.get("DRILL_SEEDS", "12"))))
@in_virtual_time
async def test_no_mix_of_quirks_faults_and_interruption_leaves_anything(account, seed):
    random = Random(seed)
    sim = account.open(quirks=Quirks.draw(random, requests_before_ban=20), hedge=random.random() < 0.5, seed=seed)
    if seed % 3 == 0:
        await account.drill()
    else:
        sim.faults.before("any", account.interrupt, skip=random.randrange(10, 250))
        sim.faults.randomise(Chaos.uniform(0.02 if seed % 3 == 1 else 0.1), random)
        try:
            await account.drill()
        except OperationFailed as error:
            if "may have LEFT" in str(error):
                sim.faults.lift()
                await account.drill(clean_up_only=True)
    await account.check_clean()
