"""The operator's commands and the daily loss limit, judged by what the exchange holds."""

import asyncio

import pytest

from livebot.errors import UserError
from livebot.strategy.calls import Failure
from tests.support.exchange import ETH
from tests.support.stage import ladder, limit, staged


@pytest.mark.parametrize("cause", ["flatten", "loss limit"])
@staged
async def test_a_halt_closes_everything_despite_races_and_survives_a_restart(stage, cause):
    sim, bot = await stage.start(max_daily_loss_pct=5, sim={"balance": 2_000})
    await stage.bar(lambda env: (env.open_long(2_000, stop_loss=80), ladder([90, 89, 88, 87], 1, stop_loss=80)(env)))
    stage.faults.delay_request("place_entry", 2)
    await stage.bar(limit(86, 1, stop_loss=80))
    stage.faults.before("cancel", lambda: sim.trade_at(90))
    stage.faults.reject("place_close", "unavailable")
    stops_at_close = []
    sim.observe(lambda e: e.kind == "accepted" and e.order.role == "close" and stops_at_close.append(len(sim.stops())))
    if cause == "flatten":
        await bot.trader.flatten()
    else:
        await stage.trade_at(94)
        await stage.wait(10)
        assert len(bot.alerted("daily_loss_limit")) == 1
    assert (stage.position(), sim.open_orders(), stops_at_close[0] > 0) == (0, [], True)
    await bot.restart()
    await stage.go_long(1)
    assert stage.position() == 0
    await bot.trader.resume()
    await stage.go_long(1)
    assert stage.position() == 1


@staged
async def test_flatten_does_not_report_success_while_the_exchange_cannot_confirm(stage):
    _, bot = await stage.start()
    await stage.go_long(1, stop_loss=90)
    stage.faults.reject("read_positions", "unavailable", times=None)
    flatten = asyncio.create_task(bot.trader.flatten())
    await stage.wait(30)
    assert (stage.position(), flatten.done()) == (0, False)
    stage.faults.lift()
    await asyncio.wait_for(flatten, 10)


@staged
async def test_a_deposit_or_a_withdrawal_does_not_move_the_daily_result(stage):
    sim, bot = await stage.start(max_daily_loss_pct=1)
    sim.engine.account.wallet /= 2
    await stage.wait(70)
    await stage.go_long(1, stop_loss=90)
    assert (stage.position(), bot.alerts) == (1, [])


@staged
async def test_pause_takes_back_entries_and_keeps_managing_the_position(stage):
    _, bot = await stage.start()
    await stage.bar(lambda env: (env.open_long(100, stop_loss=90), limit(95, 1)(env)))
    await bot.trader.pause(ETH)
    await stage.bar(lambda env: (env.set_stop_loss(92), limit(96, 1)(env)))
    assert (stage.position(), stage.resting("entry"), stage.resting("stop")) == (1, [], [(92, 1)])
    with pytest.raises(UserError, match="does not trade"):
        await bot.trader.pause("BTC/USDT:USDT")


@staged
async def test_a_teardown_that_a_crash_interrupts_is_finished_by_the_next_run(stage):
    sim, bot = await stage.start()
    await stage.bar(lambda env: (env.open_long(100, stop_loss=90), limit(95, 1)(env)))
    stage.faults.reject("place_close", "unavailable", times=None)
    teardown = asyncio.create_task(bot.trader.teardown())
    await asyncio.sleep(2)
    assert not teardown.done()
    teardown.cancel()
    await bot.restart()
    stage.faults.lift()
    await stage.wait(20)
    assert (stage.position(), sim.open_orders(), bot.trader.torn_down) == (0, [], True)


@staged
async def test_resume_calls_off_a_teardown(stage):
    _, bot = await stage.start()
    await stage.go_long(1, stop_loss=90)
    stage.faults.reject("place_close", "unavailable", times=4)
    teardown = asyncio.create_task(bot.trader.teardown())
    await asyncio.sleep(0.2)
    await bot.trader.resume()
    with pytest.raises(UserError, match="resumed"):
        await teardown
    await stage.wait(20)
    assert (stage.position(), bot.trader.torn_down) == (0, False)


@staged
async def test_a_command_is_delivered_once_whatever_is_repeated(stage):
    _, bot = await stage.start()
    await bot.trader.send(7, command_id="a")
    await bot.restart()
    await bot.trader.send(7, command_id="a")
    await asyncio.sleep(1)
    assert stage.heard == [("command", 7)]


@staged
async def test_a_symbol_that_left_the_config_is_exit_only_until_it_is_flat(stage):
    sim, bot = await stage.start()
    await stage.bar(lambda env: (env.open_long(100, stop_loss=90), limit(95, 1)(env)))
    bot.settings.symbols = []
    await bot.restart()
    await stage.bar(lambda env: (env.set_stop_loss(92), env.open_long(100)))
    assert (stage.position(), stage.resting("entry"), stage.resting("stop")) == (1, [], [(92, 1)])
    await stage.trade_at(91)
    await stage.wait(70)
    assert (bot.trader.symbols, sim.open_orders(), len(bot.disk.trades)) == ([], [], 1)


@staged
async def test_directions_cannot_change_under_an_open_position(stage):
    _, bot = await stage.start()
    await stage.go_long(1, stop_loss=90)
    bot.settings.directions = ["net"]
    with pytest.raises(UserError, match="directions cannot change"):
        await bot.restart()
    bot.kill()


@pytest.mark.parametrize("kind", ["state", "host"])
@staged
async def test_a_strategy_that_cannot_run_keeps_its_stops_and_later_hears_all_that_it_missed(stage, kind):
    _, bot = await stage.start()
    await stage.bar(lambda env: (env.open_long(100, stop_loss=90, take_profit=104), limit(95, 1)(env)))
    broken = bot.make_host()
    broken.call = lambda call, bootstrap: asyncio.sleep(0, Failure(kind, "It is broken."))
    await bot.trader.swap_host(broken)
    await stage.bar(price=101)
    await stage.wait(20)
    assert (stage.resting("entry"), stage.resting("stop"), len(bot.alerts)) == ([], [(90, 1)], 1)
    await stage.trade_at(104)
    await bot.trader.swap_host(bot.make_host())
    await asyncio.sleep(1)
    assert (stage.heard, stage.state("closes")) == ([("entry", 1), ("take_profit", 1)], [100, 101])
