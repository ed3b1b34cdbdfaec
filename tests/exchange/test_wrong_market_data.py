"""A whole bot, on a venue whose prices, bars and times are wrong."""

import asyncio
from math import inf, nan

import pytest

from livebot.simulator import Instrument, Quirks
from tests.support.exchange import ETH
from tests.support.stage import staged

MINUTE = 60_000
FLAWS = {
    "jump": 1.0,
    "nan": nan,
    "infinite": inf,
    "zero": 0,
    "negative": -5,
    "high under low": "high_under_low",
    "tomorrow": "tomorrow",
    "wick": lambda b: (*b[:3], 1.0, *b[4:]),
    "all prices": lambda b: (b[0], 1.0, 1.0, 1.0, 1.0, b[5]),
    "close outside": lambda b: (*b[:4], b[2] + 1, b[5]),
    "negative volume": lambda b: (*b[:5], -1),
    "off the grid": lambda b: (b[0] + 7_000, *b[1:]),
}


def record_bars(stage):
    bars = []
    stage.every_bar = lambda env: bars.append(env.get_current_bar())
    return bars


def is_on_time(sim, bot):
    return bot.trader.status().runners[0].last_bar_time == sim.market().tape.start - MINUTE


@pytest.mark.parametrize("flaw", FLAWS)
@staged
async def test_f34_one_wrong_frame_closes_nothing_and_reaches_no_strategy(stage, flaw):
    sim, bot = await stage.start(max_daily_loss_pct=5)
    await stage.go_long(200, stop_loss=50)
    bars = record_bars(stage)
    stage.faults.wrong_bar("price", FLAWS[flaw])
    await stage.trade_at(101)
    stage.faults.wrong_bar("bar", FLAWS[flaw])
    await stage.bar(price=102)
    assert [(bar.low, bar.high, bar.close) for bar in bars] == [(100, 102, 102)]
    assert (stage.position(), stage.resting("stop"), bot.trader.status().faults) == (200, [(50, 200)], [])

    await stage.trade_at(60)
    await asyncio.sleep(2)
    assert stage.position() == 0  # the limit still trips
    assert is_on_time(sim, bot)


@pytest.mark.parametrize("where", ["read_bar", "read_price"])
@pytest.mark.parametrize("flaw", ["jump", "nan", "tomorrow", "wick", "all prices"])
@staged
async def test_one_wrong_reply_reaches_neither_history_nor_catch_up(stage, where, flaw):
    sim = stage.open().sim
    stage.faults.wrong_bar(where, FLAWS[flaw], skip=where == "read_price")  # the first only asks for the time
    bot = await stage.new_bot().start()
    stage.faults.drop_events("kline", times=None)
    stage.faults.wrong_bar(where, FLAWS[flaw])
    lows = []
    await stage.bar(lambda env: (lows.extend(bar.low for bar in env.get_history(5)), env.open_long(1_000)))
    await asyncio.sleep(70)
    assert (len(lows), min(lows) > 95, is_on_time(sim, bot), stage.state("closes")) == (5, True, True, [100])


@pytest.mark.not_on("hyperliquid", because="a sound frame of the next bar follows each close")
@staged
async def test_f34_wrong_frames_that_go_on_are_alerted_while_rest_supplies_the_bars(stage):
    _, bot = await stage.start()
    stage.faults.wrong_bar("bar", nan, times=4)
    for price in 101, 102, 103, 104:
        await stage.bar(price=price)
        await asyncio.sleep(59)
    assert stage.state("closes") == [101, 102, 103, 104]
    assert "impossible" in bot.alerted("feed_stale")[0].message
    await stage.bar()
    assert not bot.trader.status().faults


@staged
async def test_a_price_that_rest_could_not_confirm_is_no_fault_once_rest_is_back(stage):
    _, bot = await stage.start()
    outage = stage.faults.reject("read_bars", "unavailable", times=None)
    for price in 120, 121, 122, 123:
        await stage.trade_at(price)
    assert "cannot be confirmed" in bot.trader.status().runners[0].feed_fault
    outage.lift()
    await asyncio.sleep(5)  # in which the coin does not trade
    assert bot.trader.status().runners[0].feed_fault is None


@staged
async def test_f35_a_wrong_close_sizes_no_order(stage):
    await stage.start(max_position_usd=2_000)
    stage.faults.wrong_bar("bar", 1.0)
    await stage.bar(lambda env: env.open_long(1_000))
    await asyncio.sleep(3)
    assert stage.position() == 10


@staged
async def test_a_true_crash_gets_through_at_once_and_ordinary_bars_cost_no_read(stage):
    sim, _ = await stage.start()
    await stage.bar()
    asked = len(sim.requests)
    for price in 104, 100, 96, 100:
        await stage.trade_at(price)
        await stage.bar()
    assert "read_bars" not in [request.operation for request in list(sim.requests)[asked:]]
    stage.close_bar(lambda env: env.open_long(400), price=40)
    await asyncio.sleep(0.1)
    assert stage.position() == 10


@pytest.mark.parametrize("kind", ["price", "bar"])
@staged
async def test_f36_a_frame_dated_tomorrow_moves_no_clock_and_stops_no_bar(stage, kind):
    sim, bot = await stage.start()
    for _ in range(2):  # before and after the market has begun to run ahead of the time endpoint
        stage.faults.misdate_events(kind)
        await stage.trade_at(sim.price() + 1)
        await stage.bar()
        assert bot.trader.status().time <= sim.clock.now()
    await bot.restart()
    await stage.go_long(1)
    assert (stage.state("closes"), stage.position()) == ([101, 102, 102], 1)


@staged
async def test_one_wrong_reply_of_the_time_endpoint_moves_nothing(stage):
    sim, bot = await stage.start()
    tomorrow = sim.clock.wall() + 86_400_000
    words = {"serverTime": tomorrow, "time": tomorrow, "result": {"timeNano": str(tomorrow * 10**6)}}
    fault = stage.faults.edit_reply(
        "any", lambda reply: reply | words, endpoint="exchangeStatus" if sim.venue == "hyperliquid" else "time"
    )
    for _ in range(55):
        await asyncio.sleep(1)
        assert abs(bot.trader.status().time - sim.clock.now()) < 1_000
    assert fault.hits == 1
    await stage.go_long(1)
    assert (stage.position(), bot.alerted("clock")) == (1, [])


@pytest.mark.not_on("hyperliquid", because="its weight allows about 30 symbols a minute")
@staged
async def test_f38_200_symbols_are_subscribed_in_frames_that_the_venue_answers(stage):
    coins = [Instrument.of(f"LONGNAME{number}USDT", 100, step="0.01") for number in range(200)]
    symbols = [f"LONGNAME{number}/USDT:USDT" for number in range(200)]
    settings = {"instruments": coins, "timeframe": "15m", "quirks": Quirks(long_frames_ignored=True)}
    sim, _ = await stage.start(sim=settings, symbols=symbols, timeframe="15m")
    await stage.bar(lambda env: env.symbol == symbols[-1] and env.open_long(100))
    await asyncio.sleep(2)
    assert sim.position(symbols[-1]) == 1


def fail_once(owner, name):
    original = getattr(owner, name)

    def failing(*_):
        setattr(owner, name, original)
        raise KeyError("a bug")

    setattr(owner, name, failing)


@pytest.mark.parametrize("method", ["on_bars", "on_fill"])
@staged
async def test_f56_a_bug_while_a_frame_is_handled_is_alerted_and_loses_nothing(stage, method, monkeypatch):
    _, bot = await stage.start()
    kind = type(bot.trader.runners.by_symbol[ETH][0])
    monkeypatch.setattr(kind, method, getattr(kind, method))
    fail_once(kind, method)
    await stage.go_long(1, stop_loss=90)
    await asyncio.sleep(2)
    assert (stage.state("closes"), stage.heard, stage.resting("stop")) == ([100], [("entry", 1)], [(90, 1)])
    assert [alert for alert in bot.alerts if "livebot itself" in alert.message and "a bug" in alert.message]
    bot.alerts.clear()
