"""The daily loss limit and the account's margin, judged by what the exchange holds."""

import pytest

from livebot.simulator import Instrument
from ports.durations import DAY_MS
from tests.support.exchange import ETH
from tests.support.stage import limit, staged

OTHER_COLLATERAL = {"okx": "USDC", "binanceusdm": "BNFCR", "bybit": "USDC"}


async def pass_midnight(stage):
    day = stage.sim.market().tape.start // DAY_MS
    while stage.sim.market().tape.start // DAY_MS == day:
        stage.sim.close_bar()


@pytest.mark.not_on("hyperliquid", because="only its own currency is margin")
@staged
async def test_the_limit_trips_on_an_account_that_holds_no_usdt(stage):
    funds = {"balance": 0, "collateral": {OTHER_COLLATERAL[stage.venue]: 10_000}}
    _, bot = await stage.start(max_daily_loss_pct=5, sim=funds)
    seen = []
    await stage.bar(lambda env: (seen.append(env.get_balance()), env.open_long(10_000, stop_loss=50)))
    await stage.trade_at(96)
    assert (stage.position(), seen, bot.trader.status().faults) == (100, [10_000], [])
    await stage.trade_at(94.9)
    await stage.wait(2)
    assert (stage.position(), len(bot.alerted("daily_loss_limit"))) == (0, 1)
    assert "daily loss limit" in bot.trader.status().faults[0]


@staged
async def test_an_empty_wallet_holds_entries_and_a_transfer_sets_the_limits_base(stage):
    sim, bot = await stage.start(max_daily_loss_pct=5, sim={"balance": 0})
    await stage.bar(limit(99, 1))
    await stage.wait(70)
    assert (sim.orders(), len(bot.alerted("loss_limit_unjudged"))) == ([], 1)
    assert "margin at 0.00" in bot.trader.status().faults[0]
    sim.transfer(10_000)
    await stage.wait(12)
    assert (stage.resting("entry"), bot.trader.status().day_result, bot.trader.status().faults) == ([(99, 1)], 0, [])
    await stage.go_long(100, stop_loss=50)
    await stage.trade_at(96)
    assert stage.position() == 101
    await stage.trade_at(94.9)
    await stage.wait(2)
    assert stage.position() == 0


@staged
async def test_a_margin_that_cannot_be_read_holds_entries_and_keeps_stops(stage):
    _, bot = await stage.start(max_daily_loss_pct=5)
    await stage.go_long(1, stop_loss=90)
    stage.faults.refuse("read_account", -77777, "No figures today", times=None)
    await stage.wait(300)
    await stage.bar(limit(99, 1))
    assert (stage.resting("entry"), stage.resting("stop")) == ([], [(90, 1)])
    assert "No figures today" in bot.alerted("loss_limit_unjudged")[0].message
    stage.faults.lift()
    await stage.wait(15)
    assert (stage.resting("entry"), bot.trader.status().faults) == ([(99, 1)], [])


@staged
async def test_a_restart_within_a_bar_judges_the_limit_on_current_prices(stage):
    _, bot = await stage.start(max_daily_loss_pct=5, sim={"balance": 5_000})
    await stage.bar(lambda env: env.place_stop_order("buy", 104, 10_400, stop_loss=80), price=100)
    await stage.trade_at(104)
    await stage.trade_at(106)
    await bot.restart()
    await stage.wait(20)
    assert (stage.position(), bot.alerts) == (100, [])
    assert bot.trader.status().day_result == pytest.approx(200 - float(stage.sim.fees))


@staged
async def test_a_loss_made_while_the_bot_was_down_trips_the_limit_with_no_new_trade(stage):
    sim, bot = await stage.start(max_daily_loss_pct=5, sim={"balance": 5_000})
    await stage.go_long(100, stop_loss=80)
    bot.kill()
    sim.trade_at(97)
    await bot.restart()
    await stage.wait(5)
    assert stage.position() == 0


@staged
async def test_one_slightly_wrong_price_trips_nothing(stage):
    _, bot = await stage.start(max_daily_loss_pct=1, sim={"balance": 10_000})
    await stage.go_long(300, stop_loss=80)
    stage.faults.wrong_bar("price", 99.5)
    await stage.trade_at(100.01)
    await stage.wait(20)
    assert (stage.position(), bot.alerts) == (300, [])


@staged
async def test_a_position_that_its_stop_closed_unheard_does_not_go_on_losing(stage):
    _, bot = await stage.start(max_daily_loss_pct=5, sim={"balance": 10_000})
    await stage.go_long(100, stop_loss=99)
    stage.faults.drop_events("private", times=None)
    await stage.trade_at(93)
    await stage.wait(30)
    assert (stage.position(), bot.alerted("daily_loss_limit")) == (0, [])


@staged
async def test_resume_allows_a_further_loss_and_leaves_the_days_result(stage):
    sim, bot = await stage.start(max_daily_loss_pct=5, sim={"balance": 10_000})
    await stage.go_long(100, stop_loss=50)
    await stage.trade_at(94)
    await stage.wait(5)
    await bot.trader.resume()
    assert bot.trader.status().day_result == pytest.approx(float(sim.wallet) - 10_000)
    await stage.go_long(100, stop_loss=50)
    await stage.trade_at(90)
    assert stage.position() == 100
    await stage.trade_at(89)
    await stage.wait(5)
    assert (stage.position(), len(bot.alerted("daily_loss_limit"))) == (0, 2)
    assert bot.trader.status().day_result == pytest.approx(float(sim.wallet) - 10_000)


@pytest.mark.parametrize(("yesterday", "today", "left"), [(93, 93, 100), (100, 93, 0), (110, 103, 0)])
@staged
async def test_a_bot_that_was_down_at_midnight_counts_from_midnights_price(stage, yesterday, today, left):
    sim, bot = await stage.start(max_daily_loss_pct=5, timeframe="1h", sim={"balance": 10_000, "timeframe": "1h"})
    await stage.go_long(100, stop_loss=50)
    bot.kill()
    sim.trade_at(yesterday)
    await pass_midnight(stage)
    sim.close_bar(today)
    await bot.restart()
    await stage.wait(20)
    assert stage.position() == left


@staged
async def test_a_stop_that_fired_yesterday_is_no_loss_of_today(stage):
    sim, bot = await stage.start(max_daily_loss_pct=5, timeframe="1h", sim={"balance": 10_000, "timeframe": "1h"})
    await stage.go_long(100, stop_loss=93)
    bot.kill()
    sim.trade_at(92)
    await pass_midnight(stage)
    sim.close_bar()
    await bot.restart()
    await stage.wait(20)
    assert (bot.trader.status().day_result, bot.alerts) == (pytest.approx(0, abs=1e-6), [])


@staged
async def test_the_loss_that_a_position_had_before_it_was_adopted_is_not_the_bots(stage):
    sim, bot = await stage.start(max_daily_loss_pct=5, sim={"balance": 10_000})
    sim.manual_order("buy", 100)
    await stage.trade_at(93)
    await bot.trader.adopt(ETH, 80)
    await stage.wait(15)
    assert (stage.position(), stage.resting("stop"), bot.trader.status().day_result) == (100, [(80, 100)], 0)


@staged
async def test_a_fill_well_past_the_position_limit_is_alerted(stage):
    sim, bot = await stage.start(max_position_usd=1_000, sim={"instruments": [Instrument.of("ETHUSDT", 100)]})
    stage.faults.before("place_entry", lambda: sim.trade_at(125, gap=True))
    await stage.go_long(10, stop_loss=50)
    assert "1250.00 USD" in bot.alerted("over_limit")[0].message


@pytest.mark.parametrize(("resumes", "paused", "held"), [(True, False, 1), (False, False, 0), (True, True, 0)])
@staged
async def test_midnight_lifts_the_limits_halt_if_asked_to_and_no_other(stage, resumes, paused, held):
    _, bot = await stage.start(
        max_daily_loss_pct=5, resume_next_day=resumes, timeframe="4h", sim={"balance": 10_000, "timeframe": "4h"}
    )
    await pass_midnight(stage)
    await stage.go_long(100, stop_loss=50)
    if paused:
        await bot.trader.pause()
    await stage.trade_at(94)
    await stage.wait(2)
    assert (stage.position(), len(bot.alerted("daily_loss_limit"))) == (0, 1)
    bot.kill()
    await pass_midnight(stage)
    await bot.start()
    await stage.wait(10)
    await stage.go_long(1, stop_loss=50)
    assert stage.position() == held
