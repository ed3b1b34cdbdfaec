"""What the exchange holds when other symbols keep the worker busy, or a strategy asks for absurd things."""

import asyncio

import pytest

from livebot.simulator import Instrument
from tests.support.stage import limit, staged
from tests.support.virtual_worker import hang, take_time

SYMBOLS = [f"C{number:02}/USDT:USDT" for number in range(20)]
LAST = SYMBOLS[-1]
twenty_symbols = pytest.mark.not_on("hyperliquid", because="its rate budget takes two minutes to start so many")


async def rest_a_rung_on_the_last_symbol(stage):
    instruments = [Instrument.of(symbol, 100, step="0.01") for symbol in SYMBOLS]
    await stage.start(sim={"instruments": instruments}, symbols=SYMBOLS)
    stage.on_fill = lambda order, env: env.set_stop_loss(order.position_id, 95)
    await stage.bar(lambda env: env.symbol == LAST and limit(99, 1)(env))


@twenty_symbols
@pytest.mark.parametrize("fill_first", [True, False], ids=["own bar still to close", "own bar queued"])
@staged
async def test_a_fill_waits_for_one_running_call_and_its_own_earlier_bar(stage, fill_first):
    await rest_a_rung_on_the_last_symbol(stage)
    stage.every_bar = lambda env: take_time(0.4)
    for symbol in SYMBOLS[:-1] if fill_first else SYMBOLS:
        stage.sim.close_bar(symbol=symbol)
    await asyncio.sleep(0.5)
    stage.sim.trade_at(99, LAST)
    await asyncio.sleep(0.4 if fill_first else 0.8)
    assert stage.resting("stop") == [(95, 1)]


@twenty_symbols
@staged
async def test_four_hung_symbols_do_not_cost_a_healthy_one_its_position(stage):
    await rest_a_rung_on_the_last_symbol(stage)
    await stage.bar(lambda env: env.symbol in SYMBOLS[:4] and hang())
    stage.sim.trade_at(99, LAST)
    await asyncio.sleep(5)
    assert stage.resting("stop") == [(95, 1)]
    await asyncio.sleep(30)
    assert stage.sim.position(LAST) == 1
    assert {alert.symbol for alert in stage.bot.alerted("strategy_failed")} == set(SYMBOLS[:4])


@pytest.mark.parametrize("number", [1e-300, 1e-9, 1e15])
@pytest.mark.parametrize(
    "ask",
    [
        lambda env, n: env.place_limit_order("buy", n, 100),
        lambda env, n: env.place_limit_order("buy", n, 1e15),
        lambda env, n: env.place_stop_order("buy", n, 100),
        lambda env, n: env.open_long(n),
        lambda env, n: env.open_long(100, stop_loss=n),
        lambda env, n: env.place_limit_order("buy", 99, 100, stop_loss=n, take_profit=n),
        lambda env, n: env.modify_order_price(env.place_limit_order("buy", 99, 100), n),
        lambda env, n: env.set_take_profit(env.get_position().id, n),
        lambda env, n: env.set_stop_loss(n),
        lambda env, n: env.close_position(fraction=min(n, 1e-9)),
    ],
    ids=["limit", "large limit", "stop entry", "size", "its stop", "levels", "reprice", "target", "stop", "fraction"],
)
@staged
async def test_an_absurd_number_breaks_nothing_and_leaves_no_position_bare(stage, ask, number):
    await stage.start()
    await stage.go_long(1, stop_loss=95)
    await stage.bar(lambda env: ask(env, number))
    await stage.wait(30)
    assert sum(quantity for _, quantity in stage.resting("stop")) >= min(stage.position(), 1)


async def start_five(stage):
    instruments = [Instrument.of(symbol, 100, step="0.01") for symbol in SYMBOLS[:5]]
    await stage.start(sim={"instruments": instruments}, symbols=SYMBOLS[:5])
    await asyncio.sleep(5)


@staged
async def test_the_entries_of_bars_that_close_together_share_one_write(stage):
    await start_five(stage)
    acts = []
    stage.bot.on_act = acts.append
    stage.close_bar(lambda env: (take_time(0.001), limit(99, 1)(env)))
    await asyncio.sleep(0.1)
    assert len(stage.resting("entry")) == 5
    assert acts.count("written") == 1


@staged
async def test_an_entry_is_sent_while_another_runners_strategy_hangs(stage):
    await start_five(stage)
    stage.close_bar(lambda env: limit(99, 1)(env) if env.symbol == SYMBOLS[0] else hang())
    await asyncio.sleep(0.05)
    assert stage.resting("entry") == [(99, 1)]
