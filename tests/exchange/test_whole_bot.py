"""A whole bot on a venue that surprises it, judged by what the exchange holds."""

import asyncio

from tests.exchange.test_wrong_replies import FILL_PRICE, setting
from tests.support.stage import limit, staged, stop_at


@staged
async def test_a_rung_is_cancelled_at_once_after_the_recorded_order_reply(stage):
    await stage.start()
    await stage.bar(limit(95, 1))
    assert stage.resting("entry") == [(95, 1)]
    await stage.bar(lambda env: env.cancel_all_orders())
    assert stage.sim.open_orders() == []


@staged
async def test_a_fill_is_heard_on_the_stream_and_gets_its_stop_at_once(stage):
    await stage.start()
    stage.on_fill = lambda order, env: stop_at(90)(env)
    await stage.bar(limit(95, 1))
    stage.sim.trade_at(94)
    await asyncio.sleep(0.2)
    assert stage.resting("stop") == [(90, 1)]


@staged
async def test_a_proxys_page_delays_no_stop_and_no_restart(stage, tmp_path):
    bot = stage.open().new_bot()
    bot.disk.hold_file = tmp_path / "hold"
    await bot.start()
    await stage.go_long(1, stop_loss=90)
    block = stage.faults.block_at_proxy("read_positions")
    await stage.wait(15)
    assert not block.active
    await stage.bar(stop_at(92))
    assert stage.resting("stop") == [(92, 1)]
    async with asyncio.timeout(5):
        await bot.restart()
    await stage.bar(stop_at(94))
    assert stage.resting("stop") == [(94, 1)]


@staged
async def test_a_fill_at_an_impossible_price_is_booked_from_the_read_and_gets_its_stop(stage):
    sim, bot = await stage.start()
    stage.on_fill = lambda order, env: stop_at(90)(env)
    await stage.bar(limit(95, 1))
    stage.faults.edit_events("private", setting(FILL_PRICE, "NaN"), times=None)
    await stage.trade_at(94)
    assert stage.resting("stop") == [(90, 1)]
    await stage.wait(5)
    assert [fill.price for fill in bot.disk.fills.values()] == [fill.price for fill in sim.fills()] == [95]
