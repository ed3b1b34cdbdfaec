"""A bot on many symbols comes back within the rate limit, and no symbol waits for another's history."""

import asyncio
from copy import deepcopy

import pytest

from livebot.simulator import Instrument
from tests.support.stage import limit, staged

pytestmark = pytest.mark.parametrize("venue", ["binanceusdm", "bybit"])

SYMBOLS = [f"C{number}/USDT:USDT" for number in range(24)]
FIRST = SYMBOLS[0]


def many(stage):
    stage.open(instruments=[Instrument.of(symbol, 100, step="0.01") for symbol in SYMBOLS])
    return stage.sim, stage.new_bot(symbols=SYMBOLS)


def read_by_symbol(sim, *names):
    return [request.symbol for request in sim.requests if request.symbol and request.name.endswith(names)]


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
    assert set(read_by_symbol(sim, "userTrades", "execution/list")) == {"C0USDT"}
    await bot.stop()

    bot.disk.snapshot, bot.disk.changes = older
    await bot.start()
    await stage.wait(20)
    assert len(bot.alerted("stale_state")) == 1 and not sim.open_orders()


@staged
async def test_a_symbol_trades_while_another_still_lacks_its_history(stage):
    sim, bot = many(stage)
    stage.faults.lose_request("read_bars", symbol="C23USDT", times=1_000)
    bot.launch()
    await asyncio.sleep(20)
    await stage.bar(lambda env: env.symbol == FIRST and env.open_long(100, stop_loss=90))
    await asyncio.sleep(2)
    assert sim.position(FIRST) == 1 and not bot.trader.ready.is_set()
