"""Commands for one side or one position, and `pause --finish`, judged by what the exchange holds."""

import asyncio

import pytest

from livebot.daemon.control.operator import carry_out
from livebot.daemon.control.remote import RemoteControl
from livebot.daemon.control.requests import Close, Flatten, Pause, Resume, Teardown
from livebot.errors import OperationFailed, UserError
from livebot.web.commands import Command
from tests.support.exchange import ETH
from tests.support.stage import ladder, limit, staged


def either_side(env):
    if env.direction == "long":
        env.open_long(100, stop_loss=90)
    else:
        env.open_short(200, stop_loss=110)


@staged
async def test_a_direction_leaves_the_other_side_alone(stage):
    _, bot = await stage.start(directions=["long", "short"], sim={"hedge": True})
    await stage.bar(either_side)
    question = RemoteControl(bot.trader).consequences(Command("flatten", ETH, "short"))
    assert question == [f"{ETH} short 2"]

    await carry_out(bot.trader, Flatten(symbol=ETH, direction="short"))
    await stage.bar(either_side)
    assert (stage.position("long"), stage.position("short")) == (2, 0)

    await carry_out(bot.trader, Pause(direction="long"))
    await carry_out(bot.trader, Resume(symbol=ETH, direction="short"))
    await stage.bar(either_side)
    assert (stage.position("long"), abs(stage.position("short"))) == (2, 2)

    await stage.bar(either_side)
    await carry_out(bot.trader, Resume())
    await stage.bar(either_side)
    long_ids, short_ids = ({held.id for held in runner.positions} for runner in bot.trader.status().runners)
    with pytest.raises(UserError, match="Name the symbol and direction"):
        await carry_out(bot.trader, Close(min(long_ids & short_ids)))


@staged
async def test_close_ends_one_position_and_the_other_keeps_its_stop(stage):
    _, bot = await stage.start()
    await stage.go_long(1, stop_loss=90)
    await stage.go_long(2, stop_loss=80)
    first, _ = bot.trader.status().runners[0].positions

    assert "is closed, and the exchange agrees" in await carry_out(bot.trader, Close(first.id))
    await stage.wait(2)
    assert (stage.position(), stage.resting("stop"), stage.heard[-1]) == (2, [(80, 2)], ("operator", 1))
    with pytest.raises(UserError, match="No position"):
        await carry_out(bot.trader, Close(first.id))
    await stage.go_long(1, stop_loss=80)
    assert stage.position() == 3


@staged
async def test_finish_lets_a_ladder_run_its_course_through_a_restart_and_starts_no_other(stage):
    sim, bot = await stage.start()
    await stage.bar(ladder([99, 98, 97], 1, stop_loss=90, take_profit=102))
    await stage.trade_at(98.9)
    assert "is finishing" in await carry_out(bot.trader, Pause(finish=True))
    await bot.restart()
    await stage.trade_at(97.9)
    await stage.bar(limit(96, 1, stop_loss=90))
    assert (stage.position(), stage.resting("entry")) == (2, [(96, 1), (97, 1)])

    await stage.trade_at(102.5)
    await stage.bar(ladder([101, 100], 1, stop_loss=90))
    await stage.wait(15)
    assert (stage.position(), sim.open_orders(), bot.trader.summary().faults) == (0, [], [])
    await carry_out(bot.trader, Resume())
    await stage.bar(limit(101, 1, stop_loss=90))
    assert stage.resting("entry") == [(101, 1)]


@staged
async def test_finish_refuses_a_new_position_from_the_call_that_closes_the_last(stage):
    _, bot = await stage.start()
    await stage.go_long(1, stop_loss=90)
    await bot.trader.finish()
    await stage.bar(lambda env: (env.close_position(), env.open_long(100, stop_loss=90)))
    assert stage.position() == 0


@staged
async def test_finish_pauses_a_flat_runner_and_lifts_no_halt(stage):
    _, bot = await stage.start()
    await stage.bar(ladder([99, 98], 1, stop_loss=90))
    assert "is paused" in await carry_out(bot.trader, Pause(finish=True))
    assert stage.resting("entry") == []

    await bot.trader.resume()
    await stage.go_long(1, stop_loss=90)
    await bot.trader.pause()
    await bot.trader.finish()
    await stage.go_long(1, stop_loss=90)
    assert stage.position() == 1


@staged
async def test_a_pause_is_no_success_while_an_entry_still_rests(stage):
    _, bot = await stage.start()
    await stage.bar(ladder([99, 98], 1, stop_loss=90))
    for request in ("cancel", "read_positions"):
        stage.faults.reject(request, "unavailable", times=None)
    with pytest.raises(OperationFailed, match="2 may STILL rest"):
        await carry_out(bot.trader, Pause())
    await stage.wait(10)
    assert bot.trader.summary().outage

    stage.faults.lift()
    await stage.wait(20)
    assert (stage.resting("entry"), bot.trader.summary().outage) == ([], None)


@staged
async def test_resume_names_the_loss_limit_even_after_a_pause(stage):
    _, bot = await stage.start(max_daily_loss_pct=5, sim={"balance": 2_000})
    await stage.go_long(20, stop_loss=80)
    await stage.trade_at(94)
    await stage.wait(10)
    await bot.trader.pause()
    assert "Lifted: The daily loss limit" in await carry_out(bot.trader, Resume())


@staged
async def test_teardown_says_that_a_foreign_position_remains(stage):
    sim, bot = await stage.start()
    sim.manual_order("buy", 3)
    await stage.wait(65)
    message = await asyncio.wait_for(carry_out(bot.trader, Teardown()), 60)
    assert (f"A foreign position REMAINS: {ETH} long 3" in message, stage.position()) == (True, 3)


@staged
async def test_status_tells_a_stop_that_waits_for_its_entry_from_one_that_covers_a_position(stage):
    _, bot = await stage.start()
    await stage.bar(lambda env: (limit(99, 1, stop_loss=90)(env), limit(98, 1, stop_loss=80)(env)))
    await stage.trade_at(98.9)
    stops = {order.price: order.ahead for order in bot.trader.status().runners[0].orders if order.role == "stop"}
    assert (stops.pop(90), all(stops.values())) == (False, True)
    assert sorted([90, *stops]) == [price for price, _ in stage.resting("stop")]
