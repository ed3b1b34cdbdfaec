import asyncio
import json

import pytest

from livebot import Bar, Strategy
from livebot.config.backtest import BacktestConfig
from livebot.errors import UserError
from livebot.paper.state import STATE_FILE
from tests.support.dice import Dice
from tests.support.exchange import BTC, ETH, until
from tests.support.parity import Setup, random_bars
from tests.support.virtual_time import in_virtual_time


class BuyOnce(Strategy):
    """At the first close: a limit buy of 1 at 2490, with its stop at 2450."""

    name = "Buy once"
    version = "1"
    warmup_bars = 2

    def on_bar(self, bar, ma, env):
        if env.get_bar_index() == 0:
            env.place_limit_order("buy", 2490, 2490, stop_loss=2450)

    def on_external_command(self, command, env):
        env.open_long(2500, stop_loss=command)


def flat(price):
    return Bar(0, price, price, price, price, 1)


def exits(setup):
    return [(t.entry_price, t.exit_price, t.exit_reason) for t in setup.notebooks["paper"].trades.values()]


@pytest.fixture
def setup(tmp_path):
    return Setup(BuyOnce, tmp_path, history=20, costs=BacktestConfig(initial_balance=5000))


@in_virtual_time
async def test_paper_books_fees_and_profit_and_never_touches_the_account(setup):
    bars = [flat(2500), Bar(0, 2500, 2500, 2480, 2485, 1), Bar(0, 2485, 2486, 2440, 2445, 1)]

    (status,) = await setup.run(bars, "paper")

    assert exits(setup) == [(2490, 2450, "stop_loss")]
    assert status.balance == pytest.approx(5000 - 40 - 2490 * 0.0002 - 2450 * 0.0005)
    assert (setup.sim.orders(), setup.notebooks["paper"].alerts) == ([], [])


@pytest.mark.parametrize("use_funding", [True, False])
@in_virtual_time
async def test_funding_is_paid_as_in_a_backtest(tmp_path, use_funding):
    setup = Setup(BuyOnce, tmp_path, history=20, funding_rate=0.001, costs=BacktestConfig(use_funding=use_funding))
    bars = [flat(2500), Bar(0, 2500, 2500, 2480, 2480, 1), *[flat(2480)] * 20, Bar(0, 2480, 2480, 2440, 2440, 1)]

    (status,) = await setup.run(bars, "paper")

    result = await setup.backtest()
    assert result.trades[0].funding == pytest.approx(-2.48 * use_funding)
    assert status.balance == pytest.approx(result.final_balance)
    assert [trade.funding for trade in setup.notebooks["paper"].trades.values()] == [pytest.approx(-2.48 * use_funding)]


@in_virtual_time
async def test_a_stop_is_filled_by_a_bar_that_closed_while_the_bot_was_dead(setup):
    setup.simulator()
    async with setup.bot("paper"):
        await setup.play(flat(2500))
        await setup.play(Bar(0, 2500, 2500, 2480, 2485, 1))
    for bar in (Bar(0, 2485, 2486, 2440, 2470, 1), *[flat(2470)] * 200):
        await setup.play(bar)

    async with setup.bot("paper") as trader:
        await until(lambda: exits(setup))
        assert trader.status().runners[0].quantity == 0

    assert exits(setup) == [(2490, 2450, "stop_loss")]
    assert next(iter(setup.notebooks["paper"].trades.values())).exit_time == setup.start + 3 * 60_000 - 1


@in_virtual_time
async def test_an_entry_that_filled_while_the_bot_was_dead_gets_its_stop(setup):
    setup.simulator()
    async with setup.bot("paper"):
        await setup.play(flat(2500))
    await setup.play(Bar(0, 2500, 2500, 2480, 2485, 1))

    async with setup.bot("paper") as trader:
        await trader.settled()
        runner = trader.status().runners[0]

    assert (runner.quantity, runner.uncovered) == (1, 0)


@in_virtual_time
async def test_bars_lost_in_an_outage_fill_orders_when_it_ends(setup):
    sim = setup.simulator()
    async with setup.bot("paper"):
        await setup.play(flat(2500))
        await setup.play(Bar(0, 2500, 2500, 2480, 2485, 1))
        sim.faults.outage()
        for bar in (Bar(0, 2485, 2486, 2440, 2470, 1), *[flat(2470)] * 150):
            await setup.play(bar)
        sim.faults.lift()
        await until(lambda: exits(setup), 120)

    assert exits(setup) == [(2490, 2450, "stop_loss")]


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 20))])
@in_virtual_time
async def test_kills_between_bars_change_no_trade(tmp_path, seed):
    setup = Setup(Dice, tmp_path, {"seed": seed, "manner": "reckless"}, ("net",), history=20)
    setup.simulator()
    bars = random_bars(seed, 48)

    for start in range(0, len(bars), 6):
        async with setup.bot("paper"):
            for bar in bars[start : start + 6]:
                await setup.play(bar)

    assert setup.made("paper") == setup.predicted(await setup.backtest()) != []


@in_virtual_time
async def test_an_order_placed_within_a_bar_is_not_filled_by_that_bars_earlier_prices(setup):
    sim = setup.simulator()
    async with setup.bot("paper") as trader:
        sim.trade_at(2400)
        sim.trade_at(2510)
        await asyncio.sleep(1)
        await trader.send(2480)
        await until(lambda: [(o.role, o.state) for o in trader.status().runners[0].orders] == [("stop", "open")])
        await setup.close_bar()
        assert [(held.entry_price, held.stop_loss) for held in trader.status().runners[0].positions] == [(2510, 2480)]
        await setup.play(Bar(0, 2510, 2510, 2479, 2500, 1))

    assert exits(setup) == [(2510, 2480, "stop_loss")]


@in_virtual_time
async def test_a_stop_placed_within_a_bar_is_filled_by_that_bars_later_prices(setup):
    sim = setup.simulator()
    async with setup.bot("paper") as trader:
        await trader.send(2480)
        await asyncio.sleep(1)
        sim.trade_at(2478)
        await until(lambda: exits(setup))

    assert exits(setup) == [(2500, 2478, "stop_loss")]


@in_virtual_time
async def test_a_slow_strategy_holds_up_only_its_own_symbol(tmp_path):
    setup = Setup(BuyOnce, tmp_path, history=20, symbols=("ETHUSDT", "BTCUSDT"))
    sim, host = setup.simulator(), setup.host()
    answer = host.call

    async def slow_on_eth(call, bootstrap):
        await asyncio.sleep(4 * call.runner.startswith(ETH))
        return await answer(call, bootstrap)

    host.call = slow_on_eth
    async with setup.bot("paper", host) as trader:
        await setup.close_bar()
        sim.trade_at(2480, ETH)
        sim.trade_at(2480, BTC)
        sim.close_bar()
        await asyncio.sleep(1)
        assert [len(trader.bars(symbol)) for symbol in (ETH, BTC)] == [3, 4]
        await until(lambda: len(trader.bars(ETH)) == 4)


@in_virtual_time
async def test_a_full_disk_is_alerted_and_the_stop_still_works(setup):
    setup.simulator()
    async with setup.bot("paper"):
        await setup.play(flat(2500))
        (setup.folder / "paper" / f"{STATE_FILE}.new").mkdir()
        await setup.play(Bar(0, 2500, 2500, 2440, 2445, 1))

    assert exits(setup) == [(2490, 2450, "stop_loss")]
    assert ["cannot be saved" in alert.message for alert in setup.notebooks["paper"].alerts] == [True]


@pytest.mark.parametrize(("content", "message"), [("{", "cannot be read"), (json.dumps({"format": 99}), "format 99")])
@in_virtual_time
async def test_a_file_that_cannot_be_used_is_refused_and_kept(setup, content, message):
    path = setup.folder / "paper" / STATE_FILE
    path.parent.mkdir()
    path.write_text(content)
    setup.simulator()

    with pytest.raises(UserError, match=message):
        async with setup.bot("paper"):
            pass
    assert path.read_text() == content


@in_virtual_time
async def test_a_position_on_a_delisted_symbol_can_be_flattened(setup):
    sim = setup.simulator()
    async with setup.bot("paper") as trader:
        await setup.play(flat(2500))
        await setup.play(Bar(0, 2500, 2500, 2480, 2485, 1))
        sim.delist()
        await asyncio.sleep(3700)
        async with asyncio.timeout(60):
            await trader.flatten()
        await until(lambda: exits(setup))

    assert exits(setup) == [(2490, 2485, "flatten")]


@in_virtual_time
async def test_an_account_that_was_saved_with_a_bar_of_the_future_recovers(setup, tmp_path):
    setup.simulator()
    async with setup.bot("paper"):
        await setup.play(flat(2500))
        await setup.play(Bar(0, 2500, 2500, 2480, 2485, 1))
    path = next(tmp_path.rglob(STATE_FILE))
    state = json.loads(path.read_text())
    state["desks"][ETH]["walked_until"] += 86_400_000
    path.write_text(json.dumps(state))
    for bar in (Bar(0, 2485, 2486, 2440, 2470, 1), *[flat(2470)] * 5):
        await setup.play(bar)

    async with setup.bot("paper"):
        await until(lambda: exits(setup))

    assert exits(setup) == [(2490, 2450, "stop_loss")]
