"""A bot on many symbols comes back within the rate limit, and no symbol waits for another's history."""

import asyncio
from collections import Counter
from copy import deepcopy

import pytest

from livebot.live.reconcile.fill_reader import FillReader
from livebot.simulator import Instrument
from ports.execution import ReadFailed
from tests.support.stage import Puppet, limit, staged

SYMBOLS = [f"C{number}/USDT:USDT" for number in range(24)]
FIRST = SYMBOLS[0]
LAST = SYMBOLS[-1]
FILL_READS = "userTrades", "execution/list", "trade/fills"
SYMBOLS_ASKED_FOR_TIME = 3  # only a simulator is asked how far its market has run ahead
paced_settings = pytest.mark.parametrize("venue", ["bybit", "hyperliquid"])


def many(stage, symbols=SYMBOLS, sim=None, **settings):
    stage.open(instruments=[Instrument.of(symbol, 100, step="0.01") for symbol in symbols], **sim or {})
    return stage.sim, stage.new_bot(symbols=symbols, **settings)


async def close_on_time(sim, bars=1, then=5):
    """The market keeps real time, as a real venue's does. Every symbol trades before and after the close."""
    for _ in range(bars):
        for symbol in sim.symbols:
            sim.trade_at(100, symbol)
        await asyncio.sleep(60.01 - sim.clock.seconds() % 60)
        sim.close_bar()
        for symbol in sim.symbols:
            sim.trade_at(100, symbol)
    await asyncio.sleep(then)


async def settle_in(sim, bot):
    """A first start, and bars until the rate budget has forgotten it."""
    bot.launch()
    while not (bot.trader and bot.trader.ready.is_set()):
        await close_on_time(sim)
    await close_on_time(sim, 2)


async def timed_restart(sim, bot):
    """The seconds to ready, and the requests by operation."""
    sim.requests.clear()
    began = sim.clock.seconds()
    await bot.restart()
    return sim.clock.seconds() - began, Counter(request.operation for request in sim.requests)


def has_every_bar(sim, bot, symbol):
    times = [bar.time for bar in bot.trader.bars(symbol)]
    return times == list(range(times[0], sim.forming_since, 60_000))


def read_by_symbol(sim, *names):
    return [request.symbol for request in sim.requests if request.symbol and request.name.endswith(names)]


@pytest.mark.parametrize(("count", "crashes"), [(40, 3), pytest.param(500, 2, marks=pytest.mark.slow)])
@staged
async def test_crashes_in_a_row_are_each_ready_in_15_s_and_read_nothing_for_each_symbol(stage, count, crashes):
    symbols = [f"C{number}/USDT:USDT" for number in range(count)]
    sim, bot = many(stage, symbols, {"round_trip": 0.05})
    await settle_in(sim, bot)
    bot.alerts.clear()  # a first start on Hyperliquid is slow enough to be reported
    for _ in range(crashes):
        seconds, requests = await timed_restart(sim, bot)
        assert seconds < 15
        assert requests["read_bars"] == SYMBOLS_ASKED_FOR_TIME + 1 and requests["read_fills"] <= 2
        assert requests.total() < 35 + count / 20  # OKX gives the leverage of 20 in one request
        await asyncio.sleep(1)
    sim.requests.clear()
    await close_on_time(sim)
    assert all(has_every_bar(sim, bot, symbol) for symbol in symbols)
    assert not any(request.operation == "read_bars" for request in sim.requests)
    assert not bot.alerts


@staged
async def test_a_bar_that_closes_during_the_stop_costs_one_read_for_each_symbol(stage):
    sim, bot = many(stage, SYMBOLS[:12])
    await settle_in(sim, bot)
    await bot.stop()
    await close_on_time(sim, then=0.5)
    seconds, requests = await timed_restart(sim, bot)
    assert seconds < 15 and requests["read_bars"] == 12 + SYMBOLS_ASKED_FOR_TIME
    assert all(has_every_bar(sim, bot, symbol) for symbol in SYMBOLS[:12])


@staged
async def test_after_a_restart_that_read_no_bars_a_wrong_first_price_is_still_checked(stage):
    sim, bot = many(stage, [FIRST])
    await settle_in(sim, bot)
    await timed_restart(sim, bot)
    sim.requests.clear()
    await stage.trade_at(101)
    assert not sim.requests and bot.trader.status().runners[0].price == 101
    await timed_restart(sim, bot)
    sim.requests.clear()
    await stage.trade_at(150)
    assert "read_bars" in [request.operation for request in sim.requests]


@paced_settings
@staged
async def test_an_entry_has_its_symbols_settings_read_at_once_and_the_others_follow(stage):
    sim, bot = many(stage)
    await settle_in(sim, bot)
    await asyncio.sleep(50)
    sim.market(LAST).leverage = 7
    await timed_restart(sim, bot)
    [before] = bot.trader.runner_statuses(LAST)
    assert (before.leverage, before.blocked) == (20, None)

    stage.close_bar(lambda env: env.symbol == LAST and env.open_long(100, stop_loss=90), 100)
    await asyncio.sleep(0.3)
    [after] = bot.trader.runner_statuses(LAST)
    assert (after.leverage, after.quantity) == (7, 1)

    sim.market(SYMBOLS[-2]).leverage = 3
    await close_on_time(sim, 3)
    assert next(bot.trader.runner_statuses(SYMBOLS[-2])).leverage == 3


@paced_settings
@staged
async def test_a_new_leverage_in_the_config_is_set_on_every_symbol_before_ready(stage):
    sim, bot = many(stage, leverage=5)
    await settle_in(sim, bot)
    bot.settings.leverage = 4
    await bot.restart()
    assert {sim.market(symbol).leverage for symbol in SYMBOLS} == {4}


@pytest.mark.parametrize("venue", ["okx"])
@staged
async def test_a_contract_that_okx_has_dropped_spoils_no_other_ones_settings(stage):
    sim, bot = many(stage)
    await bot.start()
    del sim.engine.markets["C1USDT"]
    prepared = (bot.exchange.port.settings(symbol) for symbol in SYMBOLS[:3])
    first, dropped, third = await asyncio.gather(*prepared, return_exceptions=True)
    assert first.leverage == third.leverage == 20 and isinstance(dropped, ReadFailed)


@pytest.mark.parametrize("venue", ["binanceusdm", "bybit", "okx"])
@staged
async def test_a_restart_reads_the_fills_of_traded_symbols_only_and_still_finds_a_stale_state(stage):
    sim, bot = many(stage)
    await bot.start()
    await stage.bar()
    await bot.stop()
    older = deepcopy(bot.disk.snapshot), deepcopy(bot.disk.changes)
    await bot.start()
    await stage.bar(lambda env: env.symbol == FIRST and limit(99, 1, stop_loss=90, take_profit=101)(env))
    for price in (99, 101):
        await stage.trade_at(price)
    await bot.stop()
    assert len(sim.fills()) == 2 and not sim.positions()

    sim.requests.clear()
    await bot.start()
    assert set(read_by_symbol(sim, *FILL_READS)) == {"C0USDT"}
    await bot.stop()

    bot.disk.snapshot, bot.disk.changes = older
    await bot.start()
    await stage.wait(20)
    assert len(bot.alerted("stale_state")) == 1 and not sim.open_orders()


@pytest.mark.parametrize("venue", ["binanceusdm", "bybit", "okx"])
@staged
async def test_a_symbol_trades_while_another_still_lacks_its_history(stage):
    sim, bot = many(stage)
    stage.faults.lose_request("read_bars", symbol="C23USDT", times=1_000)
    bot.launch()
    await asyncio.sleep(20)
    await stage.bar(lambda env: env.symbol == FIRST and env.open_long(100, stop_loss=90))
    await asyncio.sleep(2)
    assert sim.position(FIRST) == 1 and not bot.trader.ready.is_set()
    await asyncio.sleep(40)
    assert LAST in bot.alerted("start_delayed")[0].message


@pytest.mark.parametrize("venue", ["binanceusdm", "bybit", "okx"])
@staged
async def test_a_symbols_two_runners_share_a_read_of_fills_and_each_gets_what_it_asked_for(stage):
    sim, bot = many(stage, sim={"hedge": True}, directions=["long", "short"])
    await bot.start()
    await stage.bar()
    await stage.bar(lambda env: env.symbol == FIRST and env.open_long(100, stop_loss=90))
    await stage.bar(lambda env: env.symbol == FIRST and env.open_short(200, stop_loss=110))
    reader = FillReader(bot.exchange.port, bot.trader.runners)
    sim.requests.clear()
    answers = await asyncio.gather(*(reader.fills(FIRST, fill.time) for fill in reversed(sim.fills())))
    assert [[fill.side for fill in fills] for fills in answers] == [["sell"], ["buy", "sell"]]
    assert read_by_symbol(sim, *FILL_READS) == ["C0USDT"]
    await bot.stop()

    sim.requests.clear()
    await bot.start()
    await stage.wait(30)
    assert read_by_symbol(sim, *FILL_READS) == ["C0USDT"]
    assert [status.quantity for status in bot.trader.runner_statuses(FIRST)] == [1, -2]
    assert not bot.alerts


@pytest.mark.parametrize("venue", ["binanceusdm"])
@staged
async def test_while_history_waits_for_the_rate_budget_symbols_get_ready_in_turn_without_an_alert(stage, monkeypatch):
    monkeypatch.setattr(Puppet, "warmup_bars", 1_600)  # two pages for each symbol
    sim, bot = many(stage, [f"C{number}/USDT:USDT" for number in range(180)], {"history": 1_700})
    bot.launch()
    await asyncio.sleep(55)
    assert 100 < sum(runner.history.loaded for runner in bot.trader.runners) < 180
    await close_on_time(sim, then=20)
    assert bot.trader.ready.is_set() and not bot.alerts
