"""Exit orders rest as maker, end with their positions and never block a stop, judged by what the exchange holds."""

import pytest

from livebot.simulator import Quirks
from tests.live.test_stop_first import PROVED, held, where_stops_can_stay
from tests.support.stage import limit, staged

BLOCKING = Quirks(
    limit_exits_block_new_stops=True, limit_exits_block_fired_stops=True, market_exit_outranks_limits=False
)


def exits(*steps, **terms):
    return lambda env: [env.place_exit_order(price, fraction, **terms) for price, fraction in steps]


@staged
async def test_they_fill_in_steps_and_parts_as_maker_and_the_stop_follows(stage):
    sim, bot = await stage.start()
    await stage.go_long(10, stop_loss=95)
    await stage.bar(exits((101, 0.5), (102, 0.5), reason="grid", post_only=True))
    assert stage.resting("limit_exit") == [(101, 5), (102, 5)]
    await stage.trade_at(101, liquidity=2)
    assert (stage.resting("limit_exit"), stage.resting("stop")) == ([(101, 3), (102, 5)], [(95, 8)])
    await stage.trade_at(102)
    assert (sim.open_orders(), stage.heard[1:], bot.alerts) == ([], [("grid", 2), ("grid", 3), ("grid", 5)], [])
    assert all(fill.maker for fill in sim.fills()[1:])


@staged
async def test_they_are_moved_and_cancelled_and_outlive_a_restart(stage):
    sim, bot = await stage.start()
    await stage.go_long(10, stop_loss=95)
    await stage.bar(exits((101, 0.5), (102, 0.5)))
    await bot.restart()
    await stage.bar(lambda env: (env.modify_order_price("e2", 103), env.cancel_order("e3")))
    assert (stage.resting("limit_exit"), len(sim.orders(role="limit_exit"))) == ([(103, 5)], 3)


@staged
async def test_together_they_rest_for_no_more_than_is_held(stage):
    await stage.start()
    await stage.go_long(10, stop_loss=95)
    await stage.bar(exits((102, 1), (101, 0.6)))
    assert stage.resting("limit_exit") == [(101, 6), (102, 4)]
    await stage.bar(lambda env: env.close_position(fraction=0.5))
    assert (stage.position(), stage.resting("limit_exit"), stage.resting("stop")) == (5, [(101, 5)], [(95, 5)])


@pytest.mark.parametrize("end", ["stop", "close"])
@staged
async def test_they_block_neither_a_stop_nor_a_close_and_end_with_the_position(stage, end):
    sim, bot = await stage.start(sim={"quirks": BLOCKING})
    await stage.go_long(10, stop_loss=95)
    await stage.bar(exits((101, 0.5), (102, 0.5)))
    await (stage.trade_at(94) if end == "stop" else stage.bar(lambda env: env.close_all_positions()))
    await stage.wait(2)
    assert (stage.position(), sim.open_orders(), bot.alerts) == (0, [], [])


@where_stops_can_stay
@staged
async def test_beside_stops_for_parts_they_are_watched_unless_the_drill_has_cleared_them(stage):
    sim, bot = await stage.start(sim={"quirks": BLOCKING})
    await stage.bar(lambda env: [env.open_long(500, stop_loss=stop) for stop in (95, 90)])
    await stage.bar(lambda env: (exits((101, 0.2), (102, 0.8))(env), exits((103, 0.1), post_only=True)(env)))
    assert (stage.resting("limit_exit"), stage.heard[-1]) == ([], ("rejected", 103))
    assert held(bot) == [(101, "limit_exit"), (102, "limit_exit")]
    await stage.trade_at(101.1)
    assert (stage.position(), stage.resting("limit_exit")) == (8, [])
    bot.kill()
    sim.trade_at(94)
    assert stage.position() == 5


@where_stops_can_stay
@pytest.mark.parametrize(("facts", "rungs"), [(None, []), (PROVED, [(98, 1)])])
@staged
async def test_rungs_rest_beside_them_only_on_an_account_that_keeps_stops(stage, facts, rungs):
    await stage.start(drilled=facts)
    await stage.bar(lambda env: (env.open_long(100, stop_loss=95), limit(98, 1)(env)))
    await stage.bar(exits((101, 1)))
    assert (stage.resting("limit_exit"), stage.resting("entry")) == ([(101, 1)], rungs)
    await stage.trade_at(97.9)
    assert (stage.position(), stage.resting("stop")) == (2, [(95, 2)])


@staged
async def test_a_post_only_one_that_would_trade_at_once_is_rejected(stage):
    _, bot = await stage.start()
    await stage.go_long(1, stop_loss=95)
    await stage.bar(exits((99.9, 1), post_only=True))
    await stage.wait(5)
    assert (stage.position(), stage.heard[-1], bot.alerts) == (1, ("rejected", 99.9), [])


@staged
async def test_a_take_profit_can_be_removed(stage):
    await stage.start()
    await stage.go_long(1, stop_loss=95, take_profit=105)
    await stage.bar(lambda env: env.set_take_profit("p1", None))
    assert (stage.resting("take_profit"), stage.resting("stop")) == ([], [(95, 1)])


@staged
async def test_they_make_way_for_a_stop_that_they_keep_from_moving(stage):
    _, bot = await stage.start(sim={"quirks": BLOCKING}, drilled=PROVED)  # the venue has changed since the drill
    await stage.go_long(5, stop_loss=95)
    await stage.go_long(5, stop_loss=94)
    await stage.bar(exits((101, 0.5), (102, 0.5)))
    gaps, before = stage.watch_cover(), stage.resting("limit_exit")
    await stage.bar(lambda env: env.set_stop_loss("p1", 96))
    await stage.wait(2)
    assert (stage.resting("stop"), gaps, bot.alerted("stop_gap")) == ([(94, 5), (96, 5)], [], [])
    assert stage.resting("limit_exit") == before == [(101, 5), (102, 5)]


@staged
async def test_a_nearer_one_waits_until_the_one_whose_share_it_takes_is_gone(stage):
    await stage.start(drilled=PROVED)
    await stage.go_long(5, stop_loss=95)
    await stage.bar(exits((102, 1)))
    await stage.go_long(5, stop_loss=95)
    stuck = stage.faults.reject("cancel", "unavailable", times=None)
    await stage.bar(exits((101, 1), position_id="p1"))
    assert stage.resting("limit_exit") == [(102, 5)]  # the two together would close the second position too
    stuck.lift()
    await stage.wait(5)
    assert stage.resting("limit_exit") == [(101, 5)]
