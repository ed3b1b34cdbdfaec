"""How many round trips each step of the order path takes, from the venue's frame to the arrival of its last order."""

import asyncio

from tests.support.stage import limit, staged, stop_at

ROUND_TRIP = 0.2


async def start(stage):
    await stage.start(sim={"round_trip": ROUND_TRIP})
    await asyncio.sleep(5)


async def round_trips(stage, event):
    stage.sim.requests.clear()
    began = stage.sim.clock.wall()
    event()
    await asyncio.sleep(5)
    last = max(each.time for each in stage.sim.requests if each.operation.startswith(("place", "amend")))
    return round((last - began) / 1000 / ROUND_TRIP)


async def after_a_bar(stage, step):
    """It closes on the minute, since a bar that comes early is checked by a second reading."""
    await asyncio.sleep(60.01 - stage.sim.clock.seconds() % 60)
    return await round_trips(stage, lambda: (stage.close_bar(step), stage.sim.trade_at(stage.sim.price())))


@staged
async def test_a_bare_entry_and_then_the_stop_of_its_callback_take_one_each(stage):
    await start(stage)
    stage.on_fill = lambda order, env: stop_at(90)(env)
    assert await after_a_bar(stage, limit(99, 1)) == 1
    assert await round_trips(stage, lambda: stage.sim.trade_at(99)) == 1
    assert stage.resting("stop") == [(90, 1)]


@staged
async def test_a_limit_entry_behind_its_stop_takes_two_and_its_fill_needs_no_order(stage):
    await start(stage)
    assert await after_a_bar(stage, limit(99, 1, stop_loss=90)) == 2
    stage.sim.requests.clear()
    await stage.trade_at(99)
    assert not [each for each in stage.sim.requests if each.operation.startswith(("place", "amend", "cancel"))]
    assert (stage.position(), stage.resting("stop")) == (1, [(90, 1)])


@staged
async def test_a_market_entry_with_its_stop_a_moved_stop_and_a_close_take_one_each(stage):
    await start(stage)
    assert await after_a_bar(stage, lambda env: env.open_long(100, stop_loss=90)) == 1
    assert await after_a_bar(stage, stop_at(95)) == 1
    assert stage.resting("stop") == [(95, 1)]
    reads_a_price_first = stage.venue == "hyperliquid"  # it has no market orders
    assert await after_a_bar(stage, lambda env: env.close_position()) == 1 + reads_a_price_first
    assert stage.position() == 0
