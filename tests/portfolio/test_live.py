import asyncio

import pytest

from livebot.errors import UserError
from tests.support.portfolio import BTC, ETH, SOL, SYMBOLS, PortfolioStage, Scripted, pair
from tests.support.stage import staged
from tests.support.virtual_bot import VirtualBot
from tests.support.virtual_worker import VirtualHost, crash_worker


def buy(symbol, size=1000):
    return lambda portfolio: portfolio[symbol].open_long(size, stop_loss=90)


@staged
async def test_one_call_trades_every_symbol_behind_its_stop(stage):
    run = await PortfolioStage(stage).start(symbols=SYMBOLS[::-1])
    await run.bars(pair())
    assert run.held == {BTC: 10, ETH: -10} and run.sim.covered(BTC) and run.sim.covered(ETH)
    assert run.state("shown") == [list(SYMBOLS)] and sorted(run.state("heard")) == [["entry", BTC], ["entry", ETH]]
    assert not run.bot.trader._bot.account.groups


@staged
async def test_a_stop_on_one_leg_can_close_the_other_at_once(stage):
    run = await PortfolioStage(stage).start()
    run.on["stop"] = lambda symbol, portfolio: portfolio[BTC].close_all_positions()
    await run.bars(pair())
    run.sim.trade_at(111, ETH)
    await asyncio.sleep(1)
    assert not run.held and not run.sim.open_orders()


@staged
async def test_a_group_over_a_limit_sends_nothing(stage):
    run = await PortfolioStage(stage).start(max_total_usd=1500)
    await run.bars(pair())
    assert not run.sim.orders() and [each[:2] for each in run.state("heard")] == [["rejected", BTC], ["rejected", ETH]]


@staged
async def test_a_leg_that_the_venue_refuses_has_the_other_unwound_with_an_alert(stage):
    run = await PortfolioStage(stage).start()
    run.sim.faults.reject("place_entry", "margin", symbol=ETH)
    await run.bars(pair())
    await asyncio.sleep(5)
    assert not run.held and not run.sim.open_orders() and len(run.sim.fills(BTC)) == 2
    assert ["closed", BTC, "group_unwound"] in run.state("heard")
    assert [alert.symbol for alert in run.bot.alerted("group_unwound")] == [ETH]


@pytest.mark.parametrize("acts", range(9))
@staged
async def test_a_crash_between_two_legs_repeats_neither_and_leaves_both_or_none(stage, acts):
    run = await PortfolioStage(stage).start()
    await asyncio.sleep(5)
    left = iter(range(acts, -1, -1))
    run.bot.on_act = lambda what: next(left, None) == 0 and run.bot.kill()
    await run.bars(pair())
    run.bot.on_act = lambda what: None
    await run.bot.restart()
    await stage.wait(60)
    await asyncio.sleep(1)
    assert run.held in ({}, {BTC: 10, ETH: -10}) and all(run.sim.covered(symbol) for symbol in SYMBOLS)
    assert all(len([f for f in run.sim.fills(symbol) if f.order.role == "entry"]) <= 1 for symbol in SYMBOLS)
    outcomes = [symbol for kind, symbol, *_ in run.state("heard") if kind in ("entry", "rejected")]
    assert sorted(outcomes) == [BTC, ETH] and len(run.state("shown")) == 2


@staged
async def test_an_entry_waits_for_the_close_that_makes_room_for_it(stage):
    run = await PortfolioStage(stage).start(max_open_symbols=1)
    await run.bars(buy(SOL))
    run.sim.faults.delay_request("place_close", 2)
    await run.bars(lambda portfolio: portfolio.rebalance({BTC: 1000}, stop_loss_pct=10))
    assert run.held == {SOL: 10}
    await asyncio.sleep(3)
    assert run.held == {BTC: 10} and run.sim.covered(BTC)


@staged
async def test_a_late_bar_is_waited_for_and_a_missing_one_takes_no_entry(stage):
    run = await PortfolioStage(stage).start()
    await run.bars(buy(SOL))
    run.sim.faults.delay_events("kline", 0.8, symbol=SOL, times=None)
    await run.bars()
    assert run.state("shown") == [list(SYMBOLS)] * 2

    def step(portfolio):
        assert portfolio.missing == (SOL,)
        portfolio[SOL].close_all_positions()
        buy(SOL)(portfolio)
        buy(BTC)(portfolio)

    run.sim.faults.lift()
    stage.script[run.sim.market().tape.start] = step
    for symbol in (BTC, ETH):
        run.sim.close_bar(symbol=symbol)
    run.sim.faults.lose_request("read_bars", symbol=SOL, times=None)
    run.sim.silence_bars(SOL)
    await asyncio.sleep(7)
    assert run.state("shown")[2:] == [[BTC, ETH]] and run.held == {BTC: 10}
    assert ["rejected", SOL, "the symbol's bar is missing"] in run.state("heard")


@staged
async def test_closes_that_were_missed_are_played_once_each_with_every_symbol(stage):
    run = await PortfolioStage(stage).start()
    await run.bars(pair())
    await run.bot.stop()
    run.close_bars(lambda portfolio: (portfolio[BTC].close_all_positions(), buy(SOL)(portfolio)))
    await stage.wait(180)
    await run.bot.start()
    await asyncio.sleep(2)
    assert run.state("shown") == [list(SYMBOLS)] * 5 and run.held == {ETH: -10}


@staged
async def test_a_call_that_raises_changes_nothing_and_three_pause_every_symbol(stage):
    def broken(portfolio):
        buy(BTC)(portfolio)
        raise RuntimeError("a bug")

    run = await PortfolioStage(stage).start()
    await run.bars(broken)
    await run.bars(lambda portfolio: portfolio.held or buy(ETH)(portfolio))
    assert run.held == {ETH: 10} and len(run.state("shown")) == 1
    for _ in range(3):
        await run.bars(broken)
    assert len(run.bot.alerted("strategy_failed")) == len(run.bot.alerted("strategy_paused")) == 1
    assert all(runner.view.halt for runner in run.bot.trader.runners)


@staged
async def test_a_new_worker_and_a_reload_go_on_with_every_book_and_the_state(stage):
    run = await PortfolioStage(stage).start()
    await run.bars(pair())
    crashes = iter([crash_worker])
    await run.bars(lambda portfolio: next(crashes, lambda: portfolio[ETH].close_all_positions())())
    await run.bot.trader.swap_host(VirtualHost(lambda: Scripted(stage.script, warmup=5)))
    await run.bars(lambda portfolio: portfolio.rebalance({BTC: portfolio[BTC].get_history(3)[0].close * 5}))
    assert run.held == {BTC: 5} and len(run.state("shown")) == 3
    await run.bot.trader.swap_host(VirtualHost(lambda: Scripted(stage.script, warmup=5)), reset_state=True)
    await run.bars()
    assert len(run.state("shown")) == 1


@staged
async def test_a_command_is_heard_once_and_a_teardown_closes_everything(stage):
    run = await PortfolioStage(stage).start()
    await run.bot.trader.send("hello")
    await run.bars(pair())
    await run.bot.trader.teardown()
    assert not run.held and run.state("heard").count(["command", "hello"]) == 1


@staged
async def test_symbols_join_and_leave_a_running_portfolio(stage):
    run = await PortfolioStage(stage).start(symbols=(BTC, ETH))
    await run.bars(buy(BTC))
    run.bot.trader.add_symbol(SOL)
    run.bot.trader.retire_symbol(BTC)
    await asyncio.sleep(5)
    await run.bars(lambda portfolio: portfolio.leaving == (BTC,) and portfolio.rebalance({SOL: 1000}, stop_loss_pct=5))
    await stage.wait(70)
    assert run.state("shown") == [[BTC, ETH], [BTC, ETH, SOL], [ETH, SOL]] and run.held == {SOL: 10}


@staged
async def test_callbacks_that_chase_each_other_across_symbols_are_paused(stage):
    run = await PortfolioStage(stage).start()
    run.on["entry"] = lambda symbol, portfolio: portfolio[symbol].close_all_positions()
    run.on["closed"] = lambda symbol, portfolio: buy(ETH if symbol == BTC else BTC)(portfolio)
    await run.bars(buy(BTC))
    await asyncio.sleep(20)
    assert run.bot.alerted("strategy_paused") and not run.held and len(run.sim.fills(BTC)) < 15


@staged
async def test_two_directions_are_refused(stage):
    with pytest.raises(UserError, match='Use \\["net"\\]'):
        await VirtualBot(stage.open().sim, Scripted, directions=("long", "short")).start()
