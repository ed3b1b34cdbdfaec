"""What else befalls an account over months: partial outages, lost permissions, changed rules and slow disks."""

import asyncio

import pytest

from tests.support.stage import limit, staged, stop_at


@staged
async def test_a_known_position_is_covered_after_a_restart_although_fills_cannot_be_read(stage):
    sim, bot = await stage.start()
    await stage.go_long(5, stop_loss=90)
    bot.kill()
    sim.cancel(sim.stops()[0])
    stage.faults.reject("read_fills", "unavailable", times=None)
    bot.launch()
    await stage.wait(2)
    assert stage.resting("stop") == [(90, 5)]


@staged
async def test_nothing_is_planned_after_a_restart_until_the_open_orders_have_been_read(stage):
    sim, bot = await stage.start()
    await stage.go_long(5, stop_loss=90)
    stage.faults.lose_request("place_entry")
    stage.faults.reject("place_stop", "unavailable", times=None)
    stage.faults.reject("amend", "unavailable", times=None)
    await stage.bar(limit(98, 1))
    await stage.bar(stop_at(92))
    bot.kill()
    stage.faults.lift()
    stage.faults.reject("read_open_orders", "unavailable", times=None)
    before = [(order.trigger, order.status) for order in sim.orders()]
    bot.launch()
    await stage.wait(40)
    assert [(order.trigger, order.status) for order in sim.orders()] == before
    stage.faults.lift()
    await stage.wait(5)
    assert stage.resting("stop") == [(92, 6)]


@staged
async def test_an_entry_that_is_reported_filled_is_covered_although_its_fills_never_show(stage):
    sim, bot = await stage.start()
    await stage.bar(limit(99, 5, stop_loss=90))
    bot.kill()
    sim.trade_at(98)
    stage.faults.reject("read_fills", "unavailable", times=None)
    bot.launch()
    await stage.wait(45)
    stage.faults.lift()
    await stage.wait(45)
    assert (stage.resting("stop"), stage.heard) == ([(90, 5)], [("entry", 5)])
    assert len(bot.alerted("position_settled")) == 1


@pytest.mark.parametrize("venue", ["hyperliquid"])
@staged
async def test_no_price_is_estimated_while_the_read_of_the_fills_waits_for_its_turn(stage):
    sim, bot = await stage.start()
    await stage.bar(limit(99, 5, stop_loss=90))
    stage.faults.kill_streams()
    bot.exchange.port._client.budget.hold(55, ["fills"])
    sim.trade_at(99, liquidity=2)
    sim.trade_at(98)
    await stage.wait(59)
    assert (stage.heard, bot.alerted("position_settled")) == ([("entry", 2), ("entry", 3)], [])


@staged
async def test_a_position_is_not_given_up_for_a_fill_that_could_not_be_looked_for(stage):
    sim, bot = await stage.start()
    await stage.go_long(5, stop_loss=90)
    stage.faults.kill_streams()
    stage.faults.lag(20, "fills")
    sim.manual_order("sell", 5, reduce_only=True)
    await stage.bar(lambda env: env.close_long())
    await stage.wait(10)
    stage.faults.reject("read_fills", "unavailable", times=None)
    await stage.wait(150)
    stage.faults.lift()
    await stage.wait(15)
    assert (len(bot.disk.trades), bot.alerted("position_settled")) == (1, [])


@pytest.mark.parametrize("between", [20, 600])
@staged
async def test_a_second_outage_that_lasts_is_alerted_too(stage, between):
    _, bot = await stage.start()
    await stage.go_long(1, stop_loss=90)
    stage.faults.outage(50)
    await stage.wait(50 + between)
    stage.faults.outage()
    await stage.wait(900)
    assert len(bot.alerted("outage")) == 2


@staged
async def test_a_key_that_may_read_but_not_trade_is_alerted_at_once(stage):
    _, bot = await stage.start()
    stage.faults.reject("place", "no_permission", times=None)
    await stage.bar(limit(99, 1))
    await stage.wait(30)
    assert (len(bot.alerted("key_refused")), len(bot.trader.status().faults)) == (1, 1)
    assert stage.heard == [("rejected", 99)]
    stage.faults.lift()
    await stage.bar(limit(99, 1))
    assert (stage.resting("entry"), bot.trader.status().faults) == ([(99, 1)], [])


@pytest.mark.parametrize("way", ["refused", "no permission", "server error", "ended at once"])
@staged
async def test_however_stops_keep_failing_the_position_is_closed_and_no_other_is_opened(stage, way):
    sim, bot = await stage.start()

    def end_stops():
        for stop in sim.stops():
            sim.cancel(stop, by="venue")

    if way == "ended at once":
        sim.observe(lambda event: event.kind == "accepted" and asyncio.get_running_loop().call_later(0.05, end_stops))
    elif way == "server error":
        stage.faults.answer_unknown("place_stop", executed=False, times=None)
    else:
        stage.faults.reject("place_stop", "wrong_endpoint" if way == "refused" else "no_permission", times=None)
    if way == "server error":  # it would also fail an entry in the stop's batch
        await stage.go_long(1)
        await stage.bar(lambda env: env.set_stop_loss("p1", 90))
    else:
        await stage.go_long(1, stop_loss=90)
    await stage.wait(25)
    assert (stage.position(), len(bot.alerted("closed_unprotected"))) == (0, 1)
    await stage.wait(30)
    await stage.go_long(1, stop_loss=90)
    assert len(sim.orders(role="entry")) == 1


@staged
async def test_a_lost_close_for_a_crossed_stop_is_sent_again_without_waiting(stage):
    sim, _ = await stage.start()
    stage.faults.drop_link("place_close", executed=False)
    stage.faults.before("place_stop", lambda: sim.trade_at(98))
    await stage.go_long(5, stop_loss=99)
    await stage.wait(1)
    assert (stage.position(), len(sim.fills())) == (0, 2)


@staged
async def test_a_flatten_that_a_crash_cut_short_does_not_close_the_operators_next_trade(stage):
    sim, bot = await stage.start()
    await stage.go_long(5, stop_loss=90)
    stage.faults.after("place_close", bot.kill)
    flatten = asyncio.create_task(bot.trader.flatten())
    await asyncio.sleep(1)
    flatten.cancel()
    await bot.restart()
    await stage.wait(70)
    sim.manual_order("buy", 3)
    await stage.wait(30)
    assert stage.position() == 3


@staged
async def test_a_disk_that_hangs_is_alerted_and_sends_no_stale_entry(stage):
    sim, bot = await stage.start()
    await asyncio.sleep(2)
    bot.disk.write_seconds = 600
    await stage.go_long(5, stop_loss=90)
    bot.disk.write_seconds = 0.001
    await stage.wait(660)
    assert (sim.orders(role="entry"), sim.open_orders()) == ([], [])
    assert (stage.heard, len(bot.alerted("disk_failed"))) == ([("rejected", 100)], 1)


@staged
async def test_a_position_keeps_its_exits_when_the_lot_step_grows(stage):
    sim, _ = await stage.start()
    await stage.go_long(5.37, stop_loss=90)
    sim.change_rules(step="0.1", min_quantity="0.1")
    await stage.bar(stop_at(95))
    await stage.wait(10)
    assert ([price for price, _ in stage.resting("stop")], sim.covered()) == ([95], True)
    await stage.bar(lambda env: env.close_all_positions())
    await stage.wait(5)
    assert (stage.position(), sim.open_orders()) == (0, [])


@pytest.mark.not_on("hyperliquid", because="its rules follow from the size's decimals")
@staged
async def test_an_entry_kept_over_a_stop_follows_a_new_tick(stage):
    sim, bot = await stage.start()
    await stage.bar(limit(98.37, 5))
    await bot.stop()
    sim.change_rules(tick="0.1")
    await bot.start()
    await stage.bar()
    assert stage.resting("entry") == [(98.4, 4.99)]


@staged
async def test_a_clean_stop_first_makes_sure_that_the_stops_are_there(stage):
    sim, bot = await stage.start()
    await stage.go_long(5, stop_loss=90)
    sim.cancel(sim.stops()[0], silently=True)
    await bot.stop()
    assert stage.resting("stop") == [(90, 5)]


@staged
async def test_a_stop_during_an_outage_says_that_entries_still_rest(stage):
    _, bot = await stage.start()
    await stage.bar(limit(98, 1))
    stage.faults.outage()
    await bot.stop()
    assert len(bot.alerted("unclean_stop")) == 1
