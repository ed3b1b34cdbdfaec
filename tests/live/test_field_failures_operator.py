"""What operators do to an account and a state folder, judged by what the exchange holds."""

import asyncio
from copy import copy

import msgspec
import pytest

from ports.durations import DAY_MS
from tests.support.exchange import ETH
from tests.support.stage import ladder, limit, staged, stop_at
from tests.support.virtual_bot import Disk


@pytest.mark.parametrize("purchase", ["heard", "unheard", "heard late"])
@staged
async def test_a_round_trip_by_hand_leaves_the_bot_its_position_and_stop(stage, purchase):
    sim, bot = await stage.start()
    await stage.go_long(0.4, stop_loss=90)
    gaps = []
    sim.observe(lambda event: event.order.role == "stop" and gaps.append(event))
    if purchase == "unheard":
        stage.faults.drop_events("private", times=None)
    elif purchase == "heard late":
        stage.faults.delay_events("private", 5, times=None)
    sim.manual_order("buy", 1)
    await asyncio.sleep(0.1)
    stage.faults.lift()
    sim.manual_order("sell", 1)
    await stage.wait(30)
    assert (stage.position(), stage.resting("stop"), gaps, stage.heard) == (0.4, [(90, 0.4)], [], [("entry", 0.4)])
    assert (bot.disk.trades, bot.trader.status().faults) == ({}, [])


@staged
async def test_an_entry_asked_in_ignorance_of_a_position_is_refused(stage):
    _, bot = await stage.start(max_position_usd=1_200)
    await stage.go_long(10, stop_loss=90)
    bot.disk = Disk()
    await bot.restart()
    await stage.bar(lambda env: (env.open_long(1_000), limit(99, 1)(env)))
    assert any("did not open" in fault or "another state folder" in fault for fault in bot.trader.status().faults)
    await bot.trader.adopt(ETH, 90)
    await stage.wait(5)
    assert (stage.position(), stage.resting("entry"), stage.heard) == (10, [], [("rejected", 100), ("rejected", 99)])


@staged
async def test_an_entry_that_waited_is_judged_by_the_limits_that_hold_when_it_leaves(stage):
    _, bot = await stage.start(max_position_usd=1_000, resting_rungs=1)
    await stage.bar(ladder([99, 98, 97], 3, stop_loss=90))
    bot.trader.set_limits(msgspec.structs.replace(bot.settings.limits, max_position_usd=600))
    await stage.trade_at(98.5)
    await stage.trade_at(97.5)
    await stage.trade_at(96)
    assert stage.position() == 6
    assert ("rejected", 97) in stage.heard


@staged
async def test_a_manual_trade_that_was_adopted_is_managed_like_any_other(stage):
    sim, bot = await stage.start()
    sim.manual_order("buy", 2)
    await stage.wait(12)
    assert "did not open" in bot.trader.status().faults[0]
    await bot.trader.adopt(ETH, 90)
    await stage.bar(stop_at(95))
    assert stage.resting("stop") == [(95, 2)]
    await stage.bar(lambda env: env.close_all_positions())
    assert (stage.position(), sim.open_orders(), bot.alerted("strategy_failed")) == (0, [], [])


@staged
async def test_fills_from_before_the_first_start_are_never_the_bots(stage):
    sim = stage.open().sim
    for side in ("buy", "sell"):  # on a simulator whose market has run ahead of its time endpoint
        for _ in range(5):
            sim.close_bar()
        sim.manual_order(side, 1)
    sim.close_bar()
    bot = await stage.new_bot().start()
    await stage.go_long(1, stop_loss=90)
    await bot.restart()
    await stage.wait(30)
    assert (stage.position(), stage.resting("stop"), bot.alerts, len(bot.disk.fills)) == (1, [(90, 1)], [], 1)


def copy_of(disk):
    older = copy(disk)
    older.bars, older.fills, older.trades = dict(disk.bars), dict(disk.fills), dict(disk.trades)
    return older


@pytest.mark.parametrize("since", ["it rests", "it filled", "it filled and closed"])
@staged
async def test_an_older_copy_of_the_state_repeats_no_entry(stage, since):
    sim, bot = await stage.start()
    await stage.bar()
    older = copy_of(bot.disk)
    await stage.bar(limit(99, 1, stop_loss=90, take_profit=101))
    for price in {"it rests": [], "it filled": [99, 100], "it filled and closed": [99, 101]}[since]:
        await stage.trade_at(price)
    await stage.wait(120)
    bot.kill()
    bot.disk = older
    await bot.restart()
    await stage.wait(45)
    assert (len(sim.orders(role="entry")), len(bot.alerted("stale_state")), sim.covered()) == (1, 1, True)
    await stage.bar(limit(95, 1))
    assert stage.resting("entry") == [(95, 1)]


@staged
async def test_an_older_copy_of_the_state_books_a_trade_that_the_history_shows_late(stage):
    sim, bot = await stage.start()
    await stage.bar()
    older = copy_of(bot.disk)
    await stage.bar(limit(99, 1, stop_loss=90, take_profit=101))
    for price in (99, 101):
        await stage.trade_at(price)
    await stage.bar(limit(95, 1))  # this order gives the copy away
    bot.kill()
    bot.disk = older
    stage.faults.lag(600, "fills", lasting=8)
    await bot.restart()
    await stage.wait(45)
    assert (len(bot.disk.fills), len(sim.fills()), len(bot.alerted("stale_state"))) == (2, 2, 1)


@staged
async def test_a_copy_made_after_a_clean_stop_does_not_place_its_ladder_twice(stage):
    sim, bot = await stage.start()
    await stage.bar(limit(99, 1, stop_loss=90, take_profit=101))
    await bot.stop()
    older = copy_of(bot.disk)
    await bot.start()
    await stage.wait(2)
    for price in (99, 101):
        await stage.trade_at(price)
    assert bot.alerts == []
    await bot.stop()
    bot.disk = older
    await bot.start()
    await stage.wait(20)
    assert (len(sim.fills()), sim.open_orders(), len(bot.alerted("stale_state"))) == (2, [], 1)


@staged
async def test_a_state_that_was_saved_with_a_bar_from_tomorrow_recovers(stage):
    _, bot = await stage.start()
    await stage.bar(limit(99, 1, stop_loss=90))
    runner = next(iter(bot.trader.runners))
    with runner._lock:
        runner._ledger.bar = msgspec.structs.replace(runner._ledger.bar, time=runner._ledger.bar.time + DAY_MS)
        runner._ledger.fills_from += DAY_MS
    await stage.wait(2)
    await bot.restart()
    await stage.trade_at(99)
    await stage.bar(stop_at(95))
    assert stage.resting("stop") == [(95, 1)]
