"""Trades by hand and forced fills, where they meet fills that are heard late, out of order or in part."""

import asyncio

import pytest

from ports.execution import Cause
from tests.support.stage import limit, staged


def booked(bot):
    return [(held.side, held.quantity, held.foreign) for held in bot.trader.status().runners[0].positions]


@staged
async def test_an_old_round_trip_does_not_close_a_position_whose_fill_came_without_its_true_time(stage):
    sim, bot = await stage.start(directions=["net"])
    await stage.bar(limit(101, 1, "sell", stop_loss=110))
    await stage.wait(120)
    stage.faults.drop_events("private", times=None)
    sim.manual_order("buy", 2)
    sim.manual_order("sell", 2)
    stage.faults.lift()
    stage.faults.misdate_events("private", -30, times=None)
    await stage.trade_at(101)
    stage.faults.lift()
    await bot.restart()  # which reads the history
    await stage.wait(40)
    assert (stage.position(), stage.resting("stop"), bot.disk.trades) == (-1, [(110, 1)], {})


@staged
async def test_a_sale_by_hand_waits_for_a_history_that_lags(stage):
    sim, bot = await stage.start()
    await stage.go_long(1, stop_loss=90)
    stage.faults.drop_events("private", times=None)
    sim.manual_order("buy", 2)
    stage.faults.lift()
    stage.faults.lag(8, "fills")
    sim.manual_order("sell", 2)
    sim.manual_order("buy", 2)
    stage.faults.drop_events("private", times=None)
    sim.manual_order("sell", 2)
    await stage.wait(40)
    assert (stage.position(), stage.resting("stop"), bot.disk.trades) == (1, [(90, 1)], {})


@pytest.mark.parametrize("stop", [90, 99.5], ids=["far from the stop", "near enough to be the stop"])
@staged
async def test_a_sale_by_hand_is_not_booked_until_the_history_has_been_read(stage, stop):
    sim, bot = await stage.start()
    await stage.go_long(1, stop_loss=stop)
    stage.faults.drop_events("private", times=None)
    sim.manual_order("buy", 2)
    stage.faults.lift()
    sim.manual_order("sell", 2)
    sim.manual_order("buy", 2)  # with the sale, this explains the position
    stage.faults.drop_events("private", times=None)
    sim.manual_order("sell", 2)
    stage.faults.lift()
    await stage.wait(40)
    assert (stage.position(), stage.resting("stop"), bot.disk.trades) == (1, [(stop, 1)], {})


@staged
async def test_an_entry_is_not_netted_against_a_position_that_was_closed_unheard(stage):
    sim, bot = await stage.start(directions=["net"])
    await stage.bar(limit(101, 1, "sell", stop_loss=110))
    sim.manual_order("buy", 1)
    await stage.wait(20)
    stage.faults.drop_events("private", times=None)
    sim.manual_order("sell", 1)
    stage.faults.lift()
    await stage.trade_at(101)
    assert stage.resting("stop") == [(110, 1)]
    await stage.wait(40)
    assert (stage.position(), stage.resting("stop"), bot.disk.trades) == (-1, [(110, 1)], {})


@staged
async def test_an_entry_that_does_close_somebody_elses_position_leaves_nothing_behind(stage):
    sim, bot = await stage.start(directions=["net"])
    await stage.bar(limit(101, 1, "sell", stop_loss=110))
    sim.manual_order("buy", 1)
    await stage.wait(20)
    await stage.trade_at(101)
    await stage.wait(40)
    assert (stage.position(), sim.open_orders(), booked(bot), bot.alerted("stop_refused")) == (0, [], [], [])
    assert [(trade.exit_price, trade.exit_reason) for trade in bot.disk.trades.values()] == [(100, "external")]


@staged
async def test_an_exit_that_closes_too_much_takes_the_bots_own_size_first(stage):
    sim, bot = await stage.start()
    await stage.go_long(1, stop_loss=95)
    await stage.go_long(2, stop_loss=90)
    stage.faults.reject("cancel", Cause.BUSY, times=None)
    stage.faults.reject("amend", Cause.BUSY, times=None)
    sim.manual_order("sell", 1)  # the older position goes, and its stop cannot be cancelled
    await stage.wait(20)
    sim.manual_order("buy", 4)
    await stage.wait(20)
    await stage.trade_at(95)
    stage.faults.lift()
    await stage.wait(20)
    await stage.trade_at(98)
    sim.manual_order("sell", 4)
    await stage.wait(20)
    assert (stage.position(), stage.resting("stop")) == (1, [(90, 1)])
    assert sorted(trade.exit_price for trade in bot.disk.trades.values()) == [95, 100]


@staged
async def test_a_round_trip_changes_no_profit_after_the_bot_has_closed_what_was_gone_already(stage):
    sim, bot = await stage.start()
    await stage.go_long(1, stop_loss=90)
    await stage.bar(limit(99, 3, stop_loss=90))
    stage.faults.lose_request("read_fills", times=None)
    sim.manual_order("sell", 1)
    await stage.trade_at(99)
    await stage.bar(lambda env: env.close_position(env.get_position_list()[0].id))
    await stage.trade_at(103)
    sim.manual_order("buy", 2)
    sim.manual_order("sell", 2)
    stage.faults.lift()
    await stage.wait(40)
    assert (stage.position(), stage.resting("stop")) == (2, [(90, 2)])
    assert sorted(trade.exit_price for trade in bot.disk.trades.values()) == [99, 100]


@staged
async def test_a_round_trip_within_one_millisecond_is_booked_in_the_order_of_the_history(stage):
    sim, bot = await stage.start()
    await stage.go_long(1, stop_loss=90)
    await stage.trade_at(103)
    sim.clock.tick = sim.clock.now  # the simulator would date each trade later than the last
    lost = stage.faults.drop_events("private", times=None)
    sim.manual_order("buy", 2)
    lost.lift()
    sim.manual_order("sell", 2, reduce_only=True)
    await stage.wait(40)
    assert len({fill.time for fill in sim.fills()[1:]}) == 1
    assert (booked(bot), stage.resting("stop"), bot.disk.trades) == ([("long", 1, False)], [(90, 1)], {})


@staged
async def test_a_forced_fill_that_is_booked_after_the_bots_close_opens_nothing(stage):
    sim, bot = await stage.start()
    await stage.go_long(1, stop_loss=90)
    await stage.bar(limit(99, 1, stop_loss=90))
    stage.faults.lose_request("read_fills", times=None)
    sim.deleverage(1)
    await stage.trade_at(103)
    sim.manual_order("buy", 2)
    sim.manual_order("sell", 2)
    await stage.trade_at(99)  # where the venue has let the entry rest
    await stage.bar(lambda env: env.close_position(env.get_position_list()[0].id))
    stage.faults.lift()
    await stage.wait(40)
    assert (stage.position(), booked(bot)) == (0, [])
    assert sum(trade.pnl for trade in bot.disk.trades.values()) == pytest.approx(float(sim.realised_profit))


@staged
async def test_a_stop_that_is_refused_while_a_sale_waits_to_be_booked_closes_nothing(stage):
    sim, bot = await stage.start()
    await stage.bar(limit(99, 2, stop_loss=90))
    stage.faults.reject("place", Cause.NOTHING_TO_REDUCE, times=None)
    stage.faults.lose_request("read_fills", times=None)
    sim.trade_at(99)
    sim.manual_order("sell", 1)
    await asyncio.sleep(25)
    stage.faults.lift()
    await stage.wait(40)
    assert (stage.position(), stage.resting("stop"), bot.trader.status().runners[0].halt) == (1, [(90, 1)], None)


@staged
async def test_funding_that_is_read_after_the_close_goes_to_the_journal_after_its_trade(stage):
    sim, bot = await stage.start()
    await stage.go_long(10, stop_loss=90)
    sim.pay_funding("0.001")
    await stage.trade_at(90)
    await stage.wait(700)
    ((payment, (trade,)),) = bot.disk.late_payments.values()
    assert (trade.funding, payment.amount, sim.funding) == (0, -1, -1)
    assert trade.entry_time <= payment.time <= trade.exit_time


@staged
async def test_a_sale_that_is_booked_after_the_bots_own_close_keeps_its_price(stage):
    sim, bot = await stage.start()
    await stage.go_long(1, stop_loss=90)
    await stage.bar(limit(99, 1, stop_loss=90))
    stage.faults.lose_request("read_fills", times=None)
    sim.manual_order("sell", "0.5")
    await stage.trade_at(103)
    sim.manual_order("buy", 2)
    sim.manual_order("sell", 2)
    await stage.trade_at(99)
    await stage.bar(lambda env: env.close_position(env.get_position_list()[0].id))
    stage.faults.lift()
    await stage.wait(40)
    await stage.trade_at(90)
    await stage.wait(40)
    assert (stage.position(), booked(bot)) == (0, [])
    assert sum(trade.pnl for trade in bot.disk.trades.values()) == pytest.approx(float(sim.realised_profit))


@staged
async def test_a_stop_that_also_closed_a_purchase_by_hand_takes_nothing_from_a_later_entry(stage):
    sim, bot = await stage.start()
    await stage.go_long(1, stop_loss=97)
    stage.faults.delay_request("place_entry", 2)
    await stage.bar(lambda env: env.open_long(200, stop_loss=97))
    stage.faults.lose_request("read_fills", times=None)
    sim.manual_order("buy", "0.5")
    sim.trade_at(96.9)
    sim.trade_at(100)
    await stage.wait(5)
    stage.faults.lift()
    await stage.wait(50)
    assert not any(foreign for *_, foreign in booked(bot))
    assert sim.covered()
