"""How the runner turns a strategy's book into orders when nothing goes wrong, or little."""

import asyncio

import pytest

from livebot.simulator import Instrument
from tests.support.exchange import BTC, ETH
from tests.support.stage import ladder, limit, staged, stop_at


@pytest.mark.not_on("hyperliquid", because="its caps are by value, and far higher")
@staged
async def test_a_limit_above_the_cap_rests_in_pieces_and_makes_one_position(stage):
    await stage.start(sim={"rules": {"max_limit_quantity": 4}})
    await stage.bar(limit(99, 10, stop_loss=90))
    assert stage.resting("entry") == [(99, 2), (99, 4), (99, 4)]
    await stage.trade_at(99)
    (position,) = stage.bot.trader.status().runners[0].positions
    assert (position.quantity, stage.resting("stop")) == (10, [(90, 10)])


@pytest.mark.not_on("hyperliquid", because="its caps are by value, and far higher")
@staged
async def test_a_reduced_landing_is_topped_up_a_few_times_only(stage):
    sim, _ = await stage.start()
    halve = sim.engine.place

    def place(order):
        order.quantity /= 2
        return halve(order)

    sim.engine.place = place
    await stage.bar(limit(99, 16))
    await stage.wait(20)
    assert stage.resting("entry") == [(99, 1), (99, 2), (99, 4), (99, 8)]


@staged
async def test_a_paced_ladder_rests_one_rung_at_a_time_nearest_first(stage):
    await stage.start(resting_rungs=1)
    await stage.bar(ladder([97, 99, 98], 1, stop_loss=90))
    assert stage.resting("entry") == [(99, 1)]
    await stage.trade_at(99)
    assert (stage.resting("entry"), stage.resting("stop")) == ([(98, 1)], [(90, 2)])
    await stage.bar(lambda env: env.cancel_order("o1"))
    await stage.trade_at(98)
    assert (stage.resting("entry"), len(stage.sim.orders(role="entry"))) == ([], 2)


@staged
async def test_a_position_takes_the_real_price_of_its_fills(stage):
    await stage.start(sim={"slippage": "0.01"})
    seen = []
    stage.on_fill = lambda order, env: seen.append((order.type, order.price, env.get_position().entry_price))
    await stage.bar(lambda env: (env.open_long(200), seen.append(env.get_position().entry_price)))
    assert seen == [100, ("market", 101, 101)]


@staged
async def test_each_distinct_level_gets_an_order_and_a_scale_out_leaves_the_rest_covered(stage):
    await stage.start()
    await stage.bar(lambda env: [env.open_long(100, stop_loss=90, take_profit=target) for target in (102, 104, 104)])
    assert (stage.resting("stop"), stage.resting("take_profit")) == ([(90, 3)], [(102, 1), (104, 2)])
    await stage.trade_at(102)
    assert (stage.resting("stop"), stage.resting("take_profit")) == ([(90, 2)], [(104, 2)])


@staged
async def test_a_position_without_a_stop_joins_the_one_set_last(stage):
    await stage.start()
    await stage.bar(lambda env: (env.open_long(100, stop_loss=90), env.open_long(100, stop_loss=92), limit(99, 1)(env)))
    await stage.trade_at(99)
    assert stage.resting("stop") == [(90, 1), (92, 2)]


@staged
async def test_a_stop_records_its_reason(stage):
    _, bot = await stage.start()
    await stage.go_long(1, stop_loss=95, stop_loss_reason="floor")
    await stage.trade_at(94)
    assert [trade.exit_reason for trade in bot.disk.trades.values()] == ["floor"]


@pytest.mark.parametrize("end", ["stop", "take_profit", "close", "by hand"])
@staged
async def test_the_ladder_is_cancelled_when_the_position_ends(stage, end):
    sim, _ = await stage.start()
    await stage.bar(lambda env: (env.open_long(100, stop_loss=98, take_profit=102), ladder([90, 80], 1)(env)))
    if end == "close":
        await stage.bar(lambda env: env.close_all_positions())
    elif end == "by hand":
        sim.manual_order("sell", 1, reduce_only=True)
    await stage.trade_at({"stop": 97, "take_profit": 103}.get(end, 100))
    assert (stage.position(), sim.open_orders()) == (0, [])


@staged
async def test_a_partial_close_leaves_its_exits_before_it_is_sent(stage):
    sim, _ = await stage.start()
    await stage.go_long(4, stop_loss=90, take_profit=110)
    at_close = []
    stage.faults.before("place_close", lambda: at_close.append(stage.resting("stop")))
    await stage.bar(lambda env: env.close_position(fraction=0.25))
    assert (at_close, stage.position(), stage.resting("take_profit")) == ([[(90, 3)]], 3, [(110, 3)])
    stage.faults.before("place_close", lambda: at_close.append(stage.resting("stop")))
    await stage.bar(lambda env: env.close_position())
    assert (at_close[1], sim.open_orders()) == ([(90, 3)], [])  # the last of it keeps its stop to the end


@staged
async def test_a_part_whose_close_keeps_failing_gets_its_stop_back(stage):
    await stage.start()
    await stage.go_long(4, stop_loss=90)
    stage.faults.reject("place_close", "no_liquidity", times=None)
    await stage.bar(lambda env: env.close_position(fraction=0.5))
    await stage.wait(20)
    assert (stage.resting("stop"), len(stage.bot.alerted("close_refused"))) == ([(90, 4)], 1)
    stage.faults.lift()
    await stage.wait(16)
    assert (stage.position(), stage.resting("stop")) == (2, [(90, 2)])


@staged
async def test_closing_a_position_whose_entry_is_unsent_withdraws_it(stage):
    sim, _ = await stage.start()
    await stage.bar(lambda env: env.close_position(env.open_long(100)))
    assert sim.orders() == []


@pytest.mark.parametrize("hedge", [False, True])
@staged
async def test_a_net_runner_reverses_only_after_its_close_is_confirmed(stage, hedge):
    await stage.start(directions=["net"], sim={"hedge": hedge})
    await stage.go_long(2, stop_loss=90)
    stage.faults.reject("place_close", "unavailable", times=3)
    await stage.bar(lambda env: (env.close_all_positions(), env.open_short(300, stop_loss=110)))
    await stage.wait(3)
    assert [(fill.order.role, float(fill.quantity)) for fill in stage.sim.fills()[1:]] == [("close", 2), ("entry", 3)]
    assert (stage.position(), stage.resting("stop")) == (-3, [(110, 3)])


@staged
async def test_a_hung_entry_delays_neither_a_fill_nor_its_stop(stage):
    sim, _ = await stage.start()
    await stage.bar(limit(99, 1, stop_loss=90))
    stage.faults.lose_request("place_entry", times=None)
    stage.bot.disk.write_seconds = 60
    await stage.bar(ladder([95, 94, 93], 1))
    sim.trade_at(99)
    await asyncio.sleep(0.05)
    assert (stage.position(), [price for price, _ in stage.resting("stop")], sim.covered()) == (1, [90], True)


@staged
async def test_a_failed_fill_callback_closes_the_position_that_it_left_bare(stage):
    _, bot = await stage.start()
    stage.on_fill = lambda order, env: 1 / 0
    await stage.go_long(1)
    assert (stage.position(), len(bot.alerted("closed_unprotected"))) == (0, 1)


@staged
async def test_a_strategy_that_never_asks_for_a_stop_is_alerted_and_not_closed(stage):
    _, bot = await stage.start()
    await stage.go_long(1)
    await stage.wait(150)
    assert (stage.position(), [(alert.kind, alert.covered) for alert in bot.alerts]) == (1, [("no_stop", False)])


@staged
async def test_the_emergency_stop_stands_in_for_a_missing_or_looser_one(stage):
    await stage.start(emergency_stop_pct=5)
    await stage.go_long(1)
    assert stage.resting("stop") == [(95, 1)]
    for asked, rests in ((90, 95), (97, 97)):
        await stage.bar(stop_at(asked))
        assert stage.resting("stop") == [(rests, 1)]


@staged
async def test_the_protective_hold_freezes_moves_and_a_resync_finds_a_missing_stop(stage):
    sim, bot = await stage.start()
    (runner,) = bot.trader.runners
    await stage.go_long(1, stop_loss=90)
    runner.set_protective_sync_hold(True)
    await stage.bar(stop_at(92))
    assert stage.resting("stop") == [(90, 1)]
    runner.set_protective_sync_hold(False)
    await asyncio.sleep(1)
    sim.cancel(sim.stops()[0], by="venue", silently=True)
    runner.resync_protective_orders()
    await asyncio.sleep(1)
    assert stage.resting("stop") == [(92, 1)]


@staged
async def test_a_clean_stop_takes_entries_off_and_the_next_start_puts_back_those_not_passed(stage):
    sim, bot = await stage.start()
    await stage.bar(lambda env: (env.open_long(100, stop_loss=90), ladder([99, 97], 1)(env)))
    await bot.stop()
    assert (stage.resting("entry"), stage.resting("stop"), bot.alerts) == ([], [(90, 1)], [])
    sim.close_bar(98)
    await bot.start()
    await asyncio.sleep(1)
    assert (stage.resting("entry"), stage.heard[-1], stage.resting("stop")) == ([(97, 1)], ("rejected", 99), [(90, 2)])


@staged
async def test_a_fill_callback_after_a_restart_has_its_bars_at_once(stage):
    sim, bot = await stage.start()
    await stage.bar(limit(99, 1), price=101)
    await bot.stop()
    await bot.start()
    await asyncio.sleep(1)
    bot.kill()
    sim.trade_at(99)
    stage.faults.reject("read_bars", "unavailable", times=None)
    stage.on_fill = lambda order, env: stop_at(env.get_current_bar().close - len(env.get_history(5)))(env)
    bot.launch()
    await asyncio.sleep(1)
    assert stage.resting("stop") == [(96, 1)]


@staged
async def test_risk_limits_count_resting_entries_over_all_runners(stage):
    coins = [Instrument.of(symbol, 100, step="0.01") for symbol in (ETH, BTC, "SOLUSDT")]
    symbols = [ETH, BTC, "SOL/USDT:USDT"]
    limits = {"max_position_usd": 300, "max_total_usd": 500, "max_open_symbols": 2}
    sim, bot = await stage.start(sim={"instruments": coins}, symbols=symbols, **limits)
    await stage.bar(lambda env: [env.place_limit_order("buy", 99, 100) for _ in range(4)])
    assert [len(sim.open_orders(symbol)) for symbol in symbols] == [3, 2, 0]
    await stage.bar(lambda env: env.cancel_order("o1"))
    await stage.bar(lambda env: env.symbol == symbols[2] and env.place_limit_order("buy", 99, 100))
    assert "max_open_symbols" in bot.recorded("entry_order_rejected")[-1]["reason"]


@staged
async def test_an_entry_on_the_other_side_is_dropped_with_an_event(stage):
    sim, bot = await stage.start()
    await stage.bar(lambda env: env.open_short(100))
    assert (sim.orders(), bot.recorded("market_entry_rejected")[0]["reason"]) == ([], "this runner trades long only")


@staged
async def test_funding_reaches_the_journal_the_trade_and_the_days_result(stage):
    sim, bot = await stage.start()
    await stage.go_long(10, stop_loss=90)
    await stage.wait(3_540)
    sim.pay_funding("0.001")  # on the hour
    await stage.wait(4)
    assert bot.trader.status().day_result == pytest.approx(-1.4)
    await stage.bar(lambda env: env.close_all_positions())
    assert [trade.funding for trade in bot.disk.trades.values()] == [-1]
    assert [payment.amount for payment in bot.disk.payments.values()] == [sim.funding]


@staged
async def test_a_traded_bar_that_is_read_again_after_a_kill_is_not_journaled_as_warm_up(stage):
    _, bot = await stage.start()
    await stage.bar()
    await stage.bar()
    before = dict(bot.disk.warm_up)
    bot.disk.bars.clear()
    await bot.restart()
    assert {time: bot.disk.warm_up[time] for time in before} == before
    assert list(before.values())[-3:] == [True, False, False]
