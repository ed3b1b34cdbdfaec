"""An entry that carries a stop rests only behind it, judged by what the exchange holds."""

import asyncio

import pytest

from livebot.live.core.stop_facts import StopFacts
from livebot.simulator import Quirks
from tests.support.stage import ladder, limit, staged, stop_at

PROVED = StopFacts(keeps_stops=True, limit_exits_block_stops=False, drilled_at=1)
# For what only some venues leave open.
on_bybit = pytest.mark.parametrize("venue", ["bybit"])
where_stops_can_stay = pytest.mark.parametrize("venue", ["binanceusdm", "bybit"])


def watch_entries(stage):
    """Returns a list that gains an item whenever an order step leaves a position or a resting entry without a stop."""
    gaps, sim = [], stage.sim
    sim.observe(lambda event: event.fill is None and not sim.covered(with_entries=True) and gaps.append(event))
    return gaps


def held(bot):
    return [(order.price, order.role) for order in bot.trader.status().runners[0].orders if order.state == "held"]


@staged
async def test_a_ladder_costs_one_stop_and_its_fills_cost_no_request(stage):
    sim, _ = await stage.start()
    gaps = watch_entries(stage)
    await stage.bar(ladder([99, 98, 97], 1, stop_loss=95))
    assert [order.role for order in sim.orders()] == ["stop", "entry", "entry", "entry"]
    requests = [stage.faults.before(operation, lambda: None, times=None) for operation in ("place", "amend", "cancel")]
    await stage.trade_at(98)
    assert (stage.position(), stage.resting("stop"), gaps) == (2, [(95, 3)], [])
    assert [request.hits for request in requests] == [0, 0, 0]


@pytest.mark.parametrize("gap", [False, True])
@staged
async def test_rungs_that_fill_while_the_bot_is_dead_are_closed_by_their_stop(stage, gap):
    sim, bot = await stage.start()
    await stage.bar(ladder([99, 98], 1, stop_loss=95))
    bot.kill()
    sim.trade_at(94, gap=gap)
    assert (stage.position(), sim.open_orders(), len(sim.fills())) == (0, [], 3)
    await bot.restart()
    await stage.wait(3)
    assert stage.heard[:2] == [("entry", 1), ("entry", 1)]
    assert ([trade.exit_reason for trade in bot.disk.trades.values()], bot.alerts) == (["stop_loss"] * 2, [])


@staged
async def test_a_stop_that_is_heard_before_its_entry_is_no_overshoot(stage):
    sim, bot = await stage.start()
    await stage.bar(limit(99, 1, stop_loss=95))
    lost = stage.faults.drop_events("private", times=None)
    sim.trade_at(99)
    await asyncio.sleep(0.1)
    lost.lift()
    await stage.trade_at(94)
    await stage.wait(3)
    assert ([trade.exit_reason for trade in bot.disk.trades.values()], bot.alerts) == (["stop_loss"], [])


@pytest.mark.parametrize(("source", "stop"), [("a nearer rung", 95), ("a position", 94), ("emergency", 93.1)])
@staged
async def test_an_entry_without_a_level_of_its_own_is_covered_by_the_one_it_would_get(stage, source, stop):
    sim, _ = await stage.start(emergency_stop_pct=5 if source == "emergency" else None)
    if source == "a position":
        await stage.go_long(1, stop_loss=94)
    nearer = limit(99, 1, stop_loss=95) if source == "a nearer rung" else lambda env: None
    await stage.bar(lambda env: (nearer(env), limit(98, 2)(env)))
    assert ([price for price, _ in stage.resting("stop")], sim.covered(with_entries=True)) == ([stop], True)
    gaps = watch_entries(stage)
    await stage.trade_at(98)
    assert ([price for price, _ in stage.resting("stop")], gaps) == ([stop], [])


@staged
async def test_a_market_entry_leaves_together_with_its_stop(stage):
    sim, _ = await stage.start(sim={"round_trip": 0.2})
    times, now = {}, asyncio.get_running_loop().time
    sim.observe(lambda event: event.kind == "accepted" and times.setdefault(event.order.role, now()))
    await stage.go_long(2, stop_loss=95)
    assert (stage.resting("stop"), len(sim.orders(role="stop"))) == ([(95, 2)], 1)
    assert times["stop"] <= times["entry"] < times["stop"] + 0.05


@staged
async def test_a_stop_shrinks_only_after_its_entry_is_gone(stage):
    await stage.start()
    await stage.bar(ladder([99, 98], 1, stop_loss=95))
    gaps = watch_entries(stage)
    refusal = stage.faults.reject("cancel", "unavailable", times=None)
    await stage.bar(lambda env: env.cancel_order(env.get_pending_order_list()[1].id))
    assert stage.resting("stop") == [(95, 2)]
    refusal.lift()
    await stage.wait(5)
    assert (stage.resting("entry"), stage.resting("stop"), gaps) == ([(99, 1)], [(95, 1)], [])


@staged
async def test_a_clean_stop_leaves_exactly_the_stops_of_what_is_held(stage):
    sim, bot = await stage.start()
    await stage.bar(ladder([99, 98, 97], 1, stop_loss=95))
    await stage.trade_at(99)
    gaps = watch_entries(stage)
    await bot.stop()
    assert (stage.resting("stop"), len(sim.open_orders()), gaps, bot.alerts) == ([(95, 1)], 1, [], [])


@staged
async def test_an_entry_whose_stop_is_gone_and_cannot_return_is_taken_off(stage):
    sim, _ = await stage.start()
    await stage.bar(limit(99, 1, stop_loss=95))
    refusal = stage.faults.reject("place_stop", "unavailable", times=None)
    sim.cancel(sim.stops()[0])
    await stage.wait(2)
    assert sim.open_orders() == []
    refusal.lift()
    await stage.wait(25)
    assert (stage.resting("entry"), stage.resting("stop")) == ([(99, 1)], [(95, 1)])


@staged
async def test_an_entry_whose_stop_is_refused_is_never_sent(stage):
    sim, bot = await stage.start()
    stage.faults.reject("place_stop", "price_range", times=None)
    await stage.bar(limit(99, 1, stop_loss=95))
    await stage.wait(20)
    assert (
        [order for order in sim.orders() if order.status != "rejected"],
        stage.heard,
        len(bot.alerted("entry_refused")),
    ) == ([], [("rejected", 99)], 1)


@staged
async def test_a_stop_entry_waits_in_the_bot_and_a_dead_bot_opens_nothing(stage):
    sim, bot = await stage.start()
    await stage.bar(lambda env: [env.place_stop_order("buy", price, price, stop_loss=99) for price in (101, 103)])
    await stage.wait(400)
    assert (sim.orders(), held(bot)) == ([], [(101, "entry"), (103, "entry")])
    await stage.trade_at(101)
    assert (stage.position(), stage.resting("stop")) == (pytest.approx(1), [(99, 1)])
    bot.kill()
    sim.close_bar(104)
    await bot.restart()
    await stage.wait(2)
    assert (stage.position(), stage.heard[-1]) == (1, ("rejected", 103))


@staged
async def test_bare_entries_may_be_allowed_to_rest(stage):
    await stage.start(allow_bare_entries=True)
    await stage.bar(lambda env: (env.place_stop_order("buy", 101, 101, stop_loss=99), limit(98, 1, stop_loss=95)(env)))
    assert (stage.resting("entry"), stage.resting("stop")) == ([(98, 1), (101, 1)], [(95, 1)])


@on_bybit
@staged
async def test_where_no_stop_rests_ahead_a_limit_is_sent_when_its_price_trades_and_never_rests(stage):
    quirks = Quirks(flat_stop_in_one_way_mode="refused", oversized_stop_in_one_way_mode="refused")
    sim, bot = await stage.start(sim={"quirks": quirks})
    await stage.bar(
        lambda env: (ladder([99, 98], 1, stop_loss=95)(env), limit(97, 1, stop_loss=95, post_only=True)(env))
    )
    assert (sim.open_orders(), held(bot), stage.heard) == ([], [(99, "entry"), (98, "entry")], [("rejected", 97)])
    assert "post-only" in bot.recorded("entry_order_rejected")[0]["reason"]
    stage.faults.before("place_entry", lambda: sim.trade_at(99.5))  # the price leaves again
    await stage.trade_at(99)
    assert (stage.position(), sim.open_orders()) == (0, [])
    await stage.trade_at(98.9)
    await stage.wait(2)
    assert (stage.position(), stage.resting("stop"), stage.resting("entry"), bot.alerts) == (1, [(95, 1)], [], [])


@pytest.mark.parametrize("venue", ["binanceusdm"])
@pytest.mark.parametrize(("partial_close", "lifted"), [(True, [(101, 1)]), (False, [])])
@staged
async def test_the_narrow_rule_holds_until_a_full_and_a_partial_close_have_left_a_stop_whole(
    stage, partial_close, lifted
):
    sim, bot = await stage.start()
    enter = ladder([99, 98], 1, stop_loss=95, take_profit=101)
    if partial_close:
        await stage.go_long(2, stop_loss=95)
        await stage.bar(lambda env: env.place_exit_order(100.5, 0.5))
        await stage.trade_at(100.5)
        await stage.trade_at(95)
        assert not sim.position()
    for take_profits in ([], lifted):
        await stage.bar(enter, price=100)
        await stage.trade_at(99)
        assert (stage.resting("take_profit"), stage.resting("entry")) == (take_profits, [(98, 1)])
        await stage.trade_at(101)
        await stage.wait(2)
        assert (stage.position(), stage.sim.open_orders(), bot.alerts) == (0, [], [])
        await bot.restart()


@on_bybit
@staged
async def test_an_account_that_removes_stops_stays_under_the_narrow_rule(stage):
    _, bot = await stage.start(sim={"quirks": Quirks(stops_cancelled_when_flat=True)})
    for _ in range(2):
        await stage.bar(ladder([99, 98], 1, stop_loss=95, take_profit=101), price=100)
        await stage.trade_at(99)
        assert bot.trader.status().runners[0].positions[0].watched == ["take_profit"]
        await stage.trade_at(101)
        await stage.wait(2)


@where_stops_can_stay
@pytest.mark.parametrize(("facts", "resting"), [(None, []), (PROVED, [(96, 1)])])
@staged
async def test_a_rung_below_another_stop_rests_only_on_an_account_that_keeps_stops(stage, facts, resting):
    await stage.start(drilled=facts)
    await stage.bar(lambda env: (env.open_long(100, stop_loss=95), limit(96, 1, stop_loss=94)(env)))
    await stage.bar(stop_at(97))
    assert stage.resting("entry") == resting


@staged
async def test_a_part_whose_close_is_lost_gets_its_stop_back(stage):
    await stage.start()
    await stage.go_long(4, stop_loss=95)
    stage.faults.lose_request("place_close")
    await stage.bar(lambda env: env.close_position(fraction=0.5))
    await stage.wait(9)
    assert (stage.position(), stage.resting("stop")) == (4, [(95, 4)])
    await stage.wait(30)
    assert (stage.position(), stage.resting("stop")) == (2, [(95, 2)])


@staged
async def test_a_stop_that_a_crash_kept_from_leaving_does_not_spoil_the_next_clean_stop(stage):
    sim, bot = await stage.start()
    stage.faults.lose_request("place_stop")
    await stage.go_long(2, stop_loss=95)
    if not sim.position():
        pytest.skip("the entry was in the stop's batch")
    await bot.restart()
    await bot.stop()
    assert (stage.resting("stop"), bot.alerted("unclean_stop")) == ([(95, 2)], [])


@pytest.mark.parametrize("venue", ["binanceusdm", "hyperliquid"])  # where a stop is replaced, not amended
@staged
async def test_under_the_narrow_rule_a_rung_waits_until_a_tighter_stop_that_is_being_replaced_is_gone(stage):
    await stage.start()
    await stage.go_long(1, stop_loss=98)
    stuck = stage.faults.reject("cancel", "unavailable", times=None)
    await stage.bar(lambda env: (stop_at(90)(env), limit(95, 1, stop_loss=90)(env)))
    assert (stage.resting("stop"), stage.resting("entry")) == ([(90, 2), (98, 1)], [])
    stuck.lift()
    await stage.wait(5)
    assert (stage.resting("stop"), stage.resting("entry")) == ([(90, 2)], [(95, 1)])


@staged
async def test_an_entry_whose_stop_ends_while_it_waits_for_the_disk_waits_for_the_new_stop(stage):
    sim, bot = await stage.start()
    stage.faults.before("place_stop", lambda: setattr(bot.disk, "write_seconds", 2))
    await stage.bar(limit(99, 1, stop_loss=95))
    assert (stage.resting("stop"), stage.resting("entry")) == ([(95, 1)], [])
    gaps = watch_entries(stage)
    stage.faults.delay_request("place_stop", 3)
    sim.cancel(sim.stops()[0], by="venue")
    await stage.wait(20)
    assert (stage.resting("stop"), stage.resting("entry"), gaps) == ([(95, 1)], [(99, 1)], [])


@pytest.mark.parametrize("venue", ["binanceusdm", "hyperliquid"])
@pytest.mark.parametrize(("price", "stop", "resting"), [(96, 91.2, []), (99, 94.05, [99])])
@staged
async def test_a_repriced_entry_waits_for_its_old_stop_only_if_that_would_fire_first(stage, price, stop, resting):
    await stage.start(emergency_stop_pct=5)
    await stage.bar(limit(98, 1))
    stuck = stage.faults.reject("cancel", "unavailable", skip=1, times=None)
    await stage.bar(lambda env: env.modify_order_price("o1", price))
    assert (len(stage.resting("stop")), [at for at, _ in stage.resting("entry")]) == (2, resting)
    stuck.lift()
    await stage.wait(5)
    assert [[at for at, _ in stage.resting(role)] for role in ("stop", "entry")] == [[stop], [price]]


@staged
async def test_a_stop_entry_that_has_fired_is_not_topped_up_by_a_reprice(stage):
    sim, _ = await stage.start(directions=["short"])
    await stage.bar(lambda env: env.place_stop_order("sell", 99, 990, stop_loss=105), price=100)
    stage.faults.delay_request("place_entry", 3)
    await stage.trade_at(99)
    await stage.bar(lambda env: env.modify_order_price("o1", 97))
    await stage.trade_at(96)
    await stage.wait(10)
    assert (stage.position(), len(sim.orders(role="entry"))) == (-10, 1)
