"""Failures of market data, rate limits, clocks and strategies, judged by what the exchange holds."""

import asyncio

import pytest

from livebot.simulator import Instrument, Quirks, Simulator
from tests.support.process import bot_on
from tests.support.stage import limit, staged, stop_at


def coins(numbers):
    return [Instrument.of(f"C{number}USDT", 100, step="0.01") for number in numbers]


def names(numbers):
    return [f"C{number}/USDT:USDT" for number in numbers]


@pytest.mark.parametrize("silent", ["C3USDT", None])
@staged
async def test_silent_klines_are_fetched_over_rest_and_subscribed_again(stage, silent):
    count = 5 if stage.venue == "hyperliquid" else 10  # ten would take its rate budget a minute to start
    sim, bot = await stage.start(sim={"instruments": coins(range(count))}, symbols=names(range(count)))
    sim.silence_bars(silent)
    await stage.wait(70)
    assert {runner.last_bar_time for runner in bot.trader.status().runners} == {sim.market().tape.start - 60_000}
    stage.faults.reject("read_bars", "unavailable", times=None)
    await asyncio.sleep(50)  # a bar that closed before its time would need REST's word
    await stage.bar(limit(98, 1))
    assert len(stage.resting("entry")) == count


@staged
async def test_a_dead_feed_opens_nothing_keeps_stops_and_shows_in_the_health(stage):
    sim, bot = await stage.start()
    await stage.go_long(1, stop_loss=90)
    stage.faults.drop_events("kline", times=None)
    stage.faults.reject("read_bars", "unavailable", times=None)
    stage.every_bar = lambda env: env.open_long(100)
    await stage.wait(200)
    assert bot.trader.status().faults
    assert (len(bot.alerted("feed_stale")), len(sim.orders(role="entry")), stage.resting("stop")) == (1, 1, [(90, 1)])


@pytest.mark.not_on("hyperliquid", because="only the clock closes a quiet coin's bar")
@staged
async def test_a_bar_is_seen_once_with_its_final_close(stage):
    sim, _ = await stage.start(timeframe="1h", sim={"timeframe": "1h", "quirks": Quirks(provisional_seconds=1.5)})
    await stage.trade_at(102)
    stage.faults.kill_streams("market")
    await asyncio.sleep(3_604)  # the host's clock passes the hour before the venue closes the bar
    assert stage.state("closes") == []
    sim.close_bar(99)
    await asyncio.sleep(20)
    assert stage.state("closes") == [99]


@staged
async def test_missed_bars_are_replayed_in_order_with_their_exits_but_not_their_entries(stage):
    sim, bot = await stage.start(timeframe="5m", sim={"timeframe": "5m"})
    await stage.go_long(1, stop_loss=90)
    stage.faults.outage(1_020)
    steps = [lambda env: (env.open_long(500), limit(99.5, 1)(env), limit(95, 1)(env)), stop_at(93), None]
    for step, price in zip(steps, (100, 98, 96), strict=True):
        await asyncio.sleep(300)
        stage.close_bar(step, price)
    stage.faults.repeat_events("bar", times=None)
    await asyncio.sleep(180)
    sim.trade_at(96)
    await stage.bar()
    assert stage.state("closes") == [100, 100, 98, 96, 96]
    assert (stage.position(), stage.resting("stop"), stage.resting("entry")) == (1, [(93, 2)], [(95, 1)])
    assert [event["price"] for event in bot.recorded("entry_order_rejected")] == [99.5]


@pytest.mark.not_on("hyperliquid", because="a hole is a bar without trades")
@staged
async def test_bars_that_the_venue_cannot_supply_are_flagged(stage):
    sim, bot = await stage.start()
    await stage.bar()
    bot.kill()
    lost = sim.market().tape.start
    sim.close_bar(101)
    sim.close_bar(102)
    sim.hide_bars(lost, lost)
    await bot.restart()
    await asyncio.sleep(1)
    assert (stage.state("closes"), len(bot.alerted("bars_missing"))) == ([100, 102], 1)


@pytest.mark.not_on("hyperliquid", because="it names no wait and bans nobody")
@pytest.mark.not_on("okx", because="it names no wait")
@staged
async def test_four_bots_on_one_address_honour_a_429_and_the_stop_goes_first(stage):
    sim = stage.open(instruments=coins(range(200))).sim
    bots = [stage.new_bot(name=f"bot{n}", symbols=names(range(n * 50, n * 50 + 50))) for n in range(4)]
    await asyncio.gather(*(bot.start() for bot in bots))
    stage.on_fill = lambda order, env: env.set_stop_loss(order.position_id, 90)
    await stage.bar(lambda env: env.symbol == "C0/USDT:USDT" and limit(99, 1)(env))
    stage.faults.rate_limit(30)
    sim.trade_at(99)
    await stage.bar(limit(95, 1))
    bots[1].kill()
    bots[1].launch()
    await asyncio.sleep(30)
    assert stage.resting("stop") == [(90, 1)]
    own = [order for order in sim.orders() if order.client_id[:8] == sim.stops()[0].client_id[:8]]
    assert [order.role for order in own[:2]] == ["entry", "stop"]
    await asyncio.sleep(28)
    await stage.bar()
    await stage.wait(118)  # the restarted bot reads 50 symbols' bars and fills in what the others leave of the budget
    assert len(stage.resting("entry")) == 200
    assert not [alert for bot in bots for alert in bot.alerts if "ban" in alert.message]


@staged
async def test_a_drifting_or_stepped_host_clock_changes_nothing_but_raises_a_warning(stage):
    sim, step = stage.open().sim, [0]
    bot = stage.new_bot()
    bot.wall_clock = lambda: sim.clock.seconds() + step[0]
    await bot.start()
    stage.faults.skew_clock(7)
    await stage.go_long(1, stop_loss=90)
    assert (stage.resting("stop"), len(sim.orders(role="entry"))) == ([(90, 1)], 1)
    assert "clock" in bot.alerted("venue_notice")[0].message
    step[0] = 60
    await stage.wait(125)
    await stage.bar(stop_at(92))
    assert (len(stage.state("closes")), stage.resting("stop")) == (4, [(92, 1)])


@staged
async def test_bad_requests_are_refused_one_by_one_and_repeated_faults_pause_entries(stage):
    sim, bot = await stage.start()
    await stage.go_long(2, stop_loss=90)
    await stage.bar(lambda env: (limit(1_000, 1)(env), stop_at(91)(env), limit(95, 1)(env)))
    assert (stage.resting("entry"), stage.resting("stop")) == ([(95, 1)], [(91, 3)])
    for _ in range(3):
        await stage.bar(lambda env: (env.open_long(100), stop_at(float("nan"))(env)))
    await stage.bar(lambda env: env.open_long(100))
    assert (stage.position(), stage.resting("stop"), stage.resting("entry")) == (2, [(91, 2)], [])
    assert [alert.kind for alert in bot.alerts] == ["strategy_failed", "strategy_paused"]
    await bot.trader.resume()
    await stage.go_long(1)
    assert sim.position() == 3


HANGS = """
from livebot import Strategy

class Hangs(Strategy):
    warmup_bars = 1

    def on_bar(self, bar, ma, env):
        if not env.get_pending_order_list() and not env.get_position():
            return env.place_limit_order("buy", 2400, 240, stop_loss=2300)
        while True:
            pass
"""


async def test_a_fill_gets_its_stop_and_commands_work_while_the_strategy_hangs(tmp_path):
    sim = Simulator(symbols=["ETHUSDT"], head_start=3_600)
    (tmp_path / "hangs.py").write_text(HANGS)
    async with bot_on(sim, tmp_path, strategy={"path": "hangs.py", "call_timeout": 3}) as bot:
        await bot.start()
        sim.close_bar()
        await bot.until(lambda: sim.open_orders(role="entry"))
        sim.close_bar()
        sim.trade_at(2_400)
        await bot.in_position()
        await bot.ask("pause")
        await bot.until(lambda: "strategy_failed" in str(bot.alerts()))
        assert sim.covered()
