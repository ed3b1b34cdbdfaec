"""Ways in which live bots have lost money on orders, judged by what the exchange holds.

Sizes in contracts are tested in tests/exchange, since neither simulated venue counts in contracts.
"""

import asyncio

import pytest

from livebot.simulator.faults.scripts import Mishap
from tests.support.stage import ladder, limit, staged


def enter_when_flat(quantity):
    return lambda env: env.get_position() or env.open_long(quantity * 100, stop_loss=95)


@pytest.mark.parametrize("reply", ["lost", "unknown", "timeout", "reset", "truncated", "empty"])
@staged
async def test_an_entry_with_an_unknown_outcome_is_traced_and_never_sent_again(stage, reply):
    sim, _ = await stage.start()
    stage.every_bar = enter_when_flat(0.5)
    stage.faults.kill_streams("private")
    stage.faults.script("place_entry", Mishap(reply=reply))
    stage.faults.lag(9)
    for _ in range(30):
        await stage.bar()
    assert len(sim.orders(role="entry")) == 1
    assert (stage.position(), stage.resting("stop")) == (0.5, [(95, 0.5)])


@staged
async def test_an_entry_that_never_arrived_blocks_others_until_it_is_proved_absent(stage):
    sim, _ = await stage.start()
    stage.faults.lose_request("place_entry")
    await stage.bar(limit(98, 1))
    await stage.bar(limit(97, 2))
    await stage.wait(12)
    assert [order.price for order in sim.orders(role="entry")] in ([], [97])  # one asked before the doubt may go
    await stage.wait(30)
    assert stage.resting("entry") == [(97, 2), (98, 1)]


@staged
async def test_a_fill_that_comes_after_the_proof_of_absence_is_still_booked(stage):
    await stage.start()
    stage.faults.kill_streams("private")
    stage.faults.lose_reply("place_entry")
    stage.faults.lag(50, lasting=50)
    await stage.go_long(1, stop_loss=95)
    await stage.wait(90)
    assert (stage.position(), stage.resting("stop")) == (1, [(95, 1)])
    assert stage.heard == [("rejected", 100), ("entry", 1)]


@pytest.mark.parametrize("act", range(12))
@staged
async def test_a_kill_at_any_step_of_an_entry_leaves_one_covered_position(stage, act):
    sim, bot = await stage.start()
    acts = iter(range(1_000))
    bot.on_act = lambda what: next(acts) == act and bot.kill()
    await stage.go_long(2, stop_loss=95)
    bot.on_act = lambda what: None
    bot.kill()
    await stage.wait(20)
    await bot.restart()
    await stage.wait(40)
    entries = sim.orders(role="entry")
    assert stage.resting("stop") == [(95, 2)] * len(entries)
    # Killed between the disk and the wire, it cannot know that nothing was sent, and lets the signal go.
    assert stage.heard == ([("entry", 2)] if entries else [("rejected", 100)])


@pytest.mark.parametrize(("filled", "replacement"), [(4, [(101, 5.94)]), (10, [])])
@staged
async def test_a_repriced_order_waits_for_the_old_ones_final_fill(stage, filled, replacement):
    sim, _ = await stage.start()
    await stage.trade_at(103)
    await stage.bar(limit(100, 10, stop_loss=90))
    stage.faults.before("cancel", lambda: (sim.trade_at(100, liquidity=filled), sim.trade_at(103)))
    stage.faults.delay_events("private", 2, times=None)
    await stage.bar(lambda env: env.modify_order_price("o1", 101))
    await stage.wait(10)
    assert (stage.position(), stage.resting("entry")) == (filled, replacement)  # the same 1,000 USD in all


@staged
async def test_a_lagging_position_reading_neither_doubles_the_entry_nor_drops_its_stop(stage):
    sim, _ = await stage.start()
    stage.every_bar = enter_when_flat(8)
    stage.faults.lag(90, "positions")
    await stage.bar()
    gaps = stage.watch_cover()
    await stage.wait(200)
    assert (len(sim.orders(role="entry")), stage.position(), stage.resting("stop"), gaps) == (1, 8, [(95, 8)], [])


@pytest.mark.parametrize("hang", [False, True])
@staged
async def test_no_order_is_written_off_in_an_outage(stage, hang):
    sim, bot = await stage.start(directions=["short"])
    await stage.bar(ladder([101, 102, 103, 104, 105, 106], 0.2, "sell", stop_loss=120))
    stage.faults.outage(600, hang=hang)
    sim.trade_at(104)
    await stage.wait(660)
    assert (stage.position(), stage.resting("stop")) == (-0.8, [(120, 1.2)])
    assert stage.resting("entry") == [(105, 0.2), (106, 0.2)]
    assert len(sim.orders(role="entry")) == 6
    assert [alert.kind for alert in bot.alerts] == ["outage"]


@pytest.mark.parametrize("death", ["silent socket", "lapsed session"])
@staged
async def test_a_dead_private_stream_is_noticed_and_rebuilt(stage, death):
    sim, _ = await stage.start()
    stage.on_fill = lambda order, env: env.set_stop_loss(order.position_id, 90)
    await stage.bar(ladder([99, 98], 3))
    stage.faults.kill_streams("private") if death == "silent socket" else sim.end_session(silently=True)
    sim.trade_at(99)
    await stage.wait(12)
    assert (stage.resting("stop"), stage.heard) == ([(90, 6)], [("entry", 3)])  # the next rung shares it
    await stage.wait(5)
    stage.faults.reject("read", "unavailable", times=None)
    await stage.trade_at(98)
    assert stage.heard == [("entry", 3)] * 2


@staged
async def test_a_fill_that_is_early_repeated_and_contradicted_counts_once(stage):
    sim, bot = await stage.start()
    stage.faults.delay_reply("place_entry", 3)
    await stage.bar(limit(99, 1, stop_loss=90))
    await stage.trade_at(99)
    await stage.wait(3)
    stage.faults.disconnect("private")
    await stage.wait(2)
    sim.replay_events()
    await bot.restart()
    sim.replay_events()
    sim.announce_cancel(sim.orders(role="entry")[0])
    await stage.wait(15)
    assert (stage.position(), stage.resting("stop"), stage.heard) == (1, [(90, 1)], [("entry", 1)])
    assert sum(fill.fee for fill in bot.disk.fills.values()) == sim.fees
    assert len(sim.orders(role="entry")) == 1


@pytest.mark.parametrize("transport", ["socket", "rest"])
@staged
async def test_each_rung_of_a_batch_is_judged_alone(stage, transport):
    sim, bot = await stage.start()
    stage.faults.reject("place_entry", "price_band", skip=2)
    stage.faults.reject("place_entry", "position_limit", skip=3)
    if transport == "rest":
        stage.faults.disconnect("orders")
    await stage.bar(ladder([99, 98, 97, 96, 95], 1, stop_loss=90))
    await stage.wait(20)
    assert stage.resting("entry") == [(96, 1), (98, 1), (99, 1)]
    assert sum(order.status != "rejected" for order in sim.orders(role="entry")) == 3
    assert sorted(stage.heard) == [("rejected", 95), ("rejected", 97)]
    assert len({event["reason"] for event in bot.recorded("entry_order_rejected")}) == 2
    assert len({alert.message for alert in bot.alerted("entry_refused")}) == len(bot.alerts) == 2
    assert [order.role for order in bot.trader.status().runners[0].orders].count("entry") == 3
    assert stage.resting("stop") == [(90, 3)]


@pytest.mark.not_on("hyperliquid", because="its caps are by value, and far higher")
@staged
async def test_stops_and_closes_are_split_under_the_market_cap_and_only_a_failed_piece_is_retried(stage):
    sim, _ = await stage.start(sim={"rules": {"max_market_quantity": 120, "max_limit_quantity": 1_000}})
    await stage.bar(limit(99, 300, stop_loss=90))
    stage.faults.reject("place_stop", "unavailable", skip=1)
    await stage.trade_at(99)
    await asyncio.sleep(3)
    assert stage.resting("stop") == [(90, 60), (90, 120), (90, 120)]
    assert len(sim.orders(role="stop")) == 3
    stage.faults.reject("place_close", "unavailable", skip=1)
    await stage.bar(lambda env: env.close_all_positions())
    await asyncio.sleep(3)
    assert sorted(order.filled for order in sim.orders(role="close")) == [60, 120, 120]
    assert (stage.position(), sim.open_orders()) == (0, [])


@staged
async def test_a_cap_that_shrinks_under_a_running_bot_is_learnt(stage):
    sim, _ = await stage.start()
    await stage.bar(limit(99, 300, stop_loss=90))
    sim.change_rules(max_market_quantity=120)
    await stage.trade_at(99)
    await stage.wait(10)
    assert stage.position() == 300
    assert sum(quantity for _, quantity in stage.resting("stop")) == 300
