"""Ways in which live bots have lost stops, judged by what the exchange holds."""

import pytest

from livebot.simulator import Quirks
from tests.support.stage import ladder, limit, staged, stop_at


@staged
async def test_a_position_whose_stop_is_always_refused_is_closed_after_15_seconds(stage):
    sim, bot = await stage.start()
    refusals = stage.faults.reject("place_stop", "wrong_endpoint", times=None)
    await stage.go_long(1, stop_loss=95)
    assert bot.alerted("stop_refused")
    await stage.bar(limit(98, 1))
    await stage.wait(11)
    assert (stage.position(), len(sim.orders(role="entry"))) == (1, 1)
    await stage.wait(7)
    assert (stage.position(), sim.open_orders()) == (0, [])
    assert refusals.hits < 20
    assert len(bot.alerted("stop_refused")) == len(bot.alerted("closed_unprotected")) == 1


@pytest.mark.parametrize("trouble", ["outage", "rate_limit", "revoked key"])
@staged
async def test_time_in_which_nothing_can_be_sent_is_no_refusal(stage, trouble):
    _, bot = await stage.start()
    await stage.go_long(1, stop_loss=95)
    if trouble == "revoked key":
        stage.faults.revoke_key()
    elif trouble == "rate_limit":
        stage.faults.rate_limit(40)
    else:
        stage.faults.reject("any", "maintenance", times=None)
    await stage.bar(stop_at(97))
    await stage.wait(45)
    assert len(bot.alerted("key_refused")) == (trouble == "revoked key")
    stage.faults.lift()
    await stage.wait(59)
    assert (stage.position(), stage.resting("stop")) == (1, [(97, 1)])


@pytest.mark.parametrize("trouble", ["refused", "lost request", "lost reply", "killed"])
@staged
async def test_a_stop_that_fails_to_move_leaves_no_gap(stage, trouble):
    sim, bot = await stage.start()
    await stage.go_long(5, stop_loss=95)
    gaps = stage.watch_cover()
    for operation in ("place_stop", "amend"):
        if trouble == "refused":
            stage.faults.reject(operation, "price_range", times=None)
        elif trouble == "killed":
            stage.faults.after(operation, bot.kill)
        else:
            (stage.faults.lose_request if trouble == "lost request" else stage.faults.lose_reply)(operation)
    await stage.bar(stop_at(97))
    await stage.wait(5)
    assert gaps == []
    await stage.trade_at(90)
    assert stage.position() == 0
    if trouble == "killed":
        await bot.restart()
    await stage.wait(45)
    assert (stage.position(), sim.open_orders()) == (0, [])


@staged
async def test_a_venue_that_lets_no_two_stops_overlap_gets_a_short_and_reported_gap(stage):
    _, bot = await stage.start(sim={"hedge": True, "quirks": Quirks(stops_may_exceed_position=False)})
    await stage.go_long(5, stop_loss=95)
    await stage.bar(stop_at(97))
    await stage.wait(50)  # the first time, it waits out any fill that could explain the refusals
    assert (stage.position(), stage.resting("stop")) == (5, [(97, 5)])
    await stage.bar(stop_at(98))
    assert stage.resting("stop") == [(98, 5)]
    assert len(bot.alerted("stop_gap")) == (stage.venue == "binanceusdm")  # Bybit amends


@pytest.mark.parametrize("earlier_stop", [None, 95])
@staged
async def test_a_stop_that_is_already_crossed_is_a_market_exit(stage, earlier_stop):
    sim, _ = await stage.start()
    await stage.go_long(1, stop_loss=earlier_stop)
    for operation in ("place_stop", "amend"):
        stage.faults.before(operation, lambda: sim.trade_at(99.2))
    await stage.bar(stop_at(99.5))
    assert (stage.position(), sim.open_orders()) == (0, [])
    assert [order.reducing for order in sim.orders(role="close")] == [True]
    assert [kind for kind, _ in stage.heard] == ["entry", "stop", "stop_loss"]


@staged
async def test_the_stop_follows_each_partial_fill_and_each_reduction(stage):
    await stage.start()
    stage.on_fill = lambda order, env: stop_at(90)(env)
    await stage.bar(lambda env: (limit(99, 10)(env), limit(98, 5)(env), limit(97, 8, take_profit=99)(env)))
    await stage.trade_at(99, liquidity=3)
    assert (stage.resting("stop"), stage.resting("entry")[-1]) == ([(90, 23)], (99, 7))  # the rungs inherit it
    await stage.trade_at(97)
    assert stage.resting("stop") == [(90, 23)]
    await stage.trade_at(99.5)
    assert (stage.position(), stage.resting("stop")) == (15, [(90, 15)])


@pytest.mark.parametrize("cancels_fail", [False, True])
@staged
async def test_no_leftover_stop_closes_a_later_position(stage, cancels_fail):
    await stage.start()
    await stage.go_long(4, stop_loss=95, take_profit=102)
    if cancels_fail:
        stage.faults.reject("cancel", "unavailable", times=6)
    await stage.trade_at(102)
    await stage.bar(limit(96, 4, stop_loss=90))
    assert not ((95, 4) in stage.resting("stop") and stage.resting("entry"))
    await stage.wait(50)
    await stage.trade_at(94.5)
    assert (stage.position(), stage.resting("stop")) == (4, [(90, 4)])


@pytest.mark.not_on("hyperliquid", because="it removes the stops of a closed position")
@staged
async def test_an_entry_that_waited_for_the_disk_also_waits_for_a_leftover_stop(stage):
    sim, bot = await stage.start()
    await stage.go_long(4, stop_loss=95, take_profit=102)
    bot.disk.write_seconds = 2
    stage.faults.reject("cancel", "unavailable", times=None)
    await stage.go_long(1, stop_loss=90)
    await stage.trade_at(102)
    await stage.wait(5)
    assert ((95, 4) in stage.resting("stop"), len(sim.orders(role="entry"))) == (True, 1)


@staged
async def test_a_stop_that_was_sent_as_the_bot_died_does_not_close_the_next_position(stage):
    _, bot = await stage.start()
    stage.on_fill = lambda order, env: env.set_stop_loss(order.position_id, 95)
    await stage.bar(limit(99, 1, take_profit=101))
    stage.faults.lag(8, "open_orders", lasting=8)
    stage.faults.after("place_stop", bot.kill)
    await stage.trade_at(99)
    await bot.restart()
    await stage.trade_at(101)
    await stage.bar(limit(96, 1, stop_loss=90))
    assert not ((95, 1) in stage.resting("stop") and stage.resting("entry"))
    await stage.wait(50)
    assert (stage.resting("stop"), stage.resting("entry")) == ([(90, 1)], [(96, 1)])


@staged
async def test_trailing_stops_do_not_pile_up_while_new_ones_cannot_be_found(stage):
    sim, _ = await stage.start()
    await stage.go_long(1, stop_loss=90)
    stage.faults.lag(5, "orders", "open_orders", "cancels")
    gaps, most = stage.watch_cover(), []
    sim.observe(lambda event: most.append(len(sim.stops())))
    for step in range(1, 51):
        await stage.bar(stop_at(90 + step / 10))
        await stage.wait(1)
    await stage.wait(20)
    assert (stage.resting("stop"), gaps) == ([(95, 1)], [])
    assert max(most) < 10


@pytest.mark.parametrize("silently", [False, True])
@staged
async def test_a_stop_that_the_venue_removes_is_placed_again(stage, silently):
    sim, bot = await stage.start()
    await stage.go_long(1, stop_loss=90)
    sim.cancel(sim.stops()[0], by="venue", silently=silently)
    await stage.wait(12 if silently else 1)
    assert stage.resting("stop") == [(90, 1)]
    assert len(bot.alerted("stop_removed")) == 1


@staged
async def test_a_stop_that_is_found_after_a_miss_is_not_worked_on_for_ever(stage):
    sim, _ = await stage.start()
    stage.faults.kill_streams("private")
    stage.faults.answer_unknown("place_stop")
    stage.faults.reject("place_stop", "unavailable", skip=1, times=None)
    stage.faults.lag(3, "orders", "open_orders")
    await stage.go_long(1, stop_loss=90)
    await stage.wait(20)
    sent = len(sim.requests)
    await stage.wait(20)
    assert stage.resting("stop") == [(90, 1)]
    assert [request for request in list(sim.requests)[sent:] if request.operation in ("amend", "place_stop")] == []


@staged
async def test_an_entry_waits_until_its_stop_has_a_slot_and_take_profits_give_way(stage):
    sim, _ = await stage.start()
    traits = stage.bot.trader._bot.port.traits
    usable = traits.conditional_slots - max(1, traits.conditional_slots // 40)
    for _ in range(usable - 2):
        sim.manual_order("buy", 1, trigger=150)
    await stage.wait(61)
    await stage.go_long(1, stop_loss=90, take_profit=104)
    assert stage.resting("take_profit") == [(104, 1)]
    await stage.bar(lambda env: (limit(99, 1, stop_loss=89)(env), limit(98, 1, stop_loss=88)(env)))
    assert (stage.resting("take_profit"), [price for price, _ in stage.resting("entry") if price < 100]) == ([], [99])
    await stage.trade_at(104.5)  # the bot watches the level itself
    assert (stage.position(), stage.heard[-1]) == (0, ("take_profit", 1))


@staged
async def test_the_sides_of_a_hedged_symbol_and_manual_orders_stay_apart(stage):
    sim, bot = await stage.start(sim={"hedge": True}, directions=["long", "short"])
    manual = sim.manual_order("buy", 1, price=80)

    def on(direction, step):
        return lambda env: env.direction == direction and step(env)

    await stage.bar(on("long", lambda env: env.open_long(200, stop_loss=90, take_profit=110)))
    await stage.bar(on("short", lambda env: env.open_short(300, stop_loss=112, take_profit=92)))
    untouched = [order.id for order in sim.open_orders() if order.trigger != 110]
    await stage.bar(on("long", lambda env: env.set_take_profit("p1", 108)))
    await bot.restart()
    assert [order.id for order in sim.open_orders() if order.trigger != 108] == untouched
    await stage.bar(on("long", lambda env: env.close_all_positions()))
    assert (stage.position("long"), stage.position("short")) == (0, -3)
    assert (stage.resting("stop"), stage.resting("take_profit"), manual.status) == ([(112, 3)], [(92, 3)], "open")


@staged
async def test_dust_gets_its_stop_and_its_close_where_the_venue_wants_a_minimum(stage):
    quirks = Quirks(stops_skip_min_notional=False, hedge_exits_skip_min_notional=False)
    sim, _ = await stage.start(sim={"hedge": True, "quirks": quirks})
    await stage.bar(ladder([99], 1, stop_loss=90))
    await stage.trade_at(99, liquidity="0.01")
    assert sim.covered()
    await stage.bar(lambda env: env.close_all_positions())
    assert (stage.position(), sim.open_orders()) == (0, [])
