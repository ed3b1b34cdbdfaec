"""Several runners on one clock and one balance."""

import pytest
from pytest import approx

from livebot import RiskLimits
from livebot.backtest.account import BacktestSettings
from livebot.backtest.replay import replay
from livebot.backtest.runner import RunnerSpec
from livebot.data.dataset import Candles, SymbolData
from livebot.testing import START, make_bars
from tests.support.scripted import Scripted

MINUTE = 60_000
FREE = {"maker_rate": 0, "taker_rate": 0}


def run(runners, **terms):
    data = {symbol: SymbolData(Candles.of(bars)) for symbol, (_, bars) in runners.items()}
    cast = [(strategy, RunnerSpec(symbol, "net", "1m")) for symbol, (strategy, _) in runners.items()]
    return replay(cast, data, BacktestSettings(**FREE, **terms))


def buy(size, **terms):
    return lambda env: env.open_long(size, **terms)


def test_a_runner_sees_the_other_symbols_fills_and_open_profit_of_the_same_bar():
    seen = []
    watcher = Scripted(*[lambda env: seen.append((env.get_balance(), env.get_equity()))] * 3)
    trader = Scripted(buy(1000, take_profit=120))
    run({"A": (watcher, make_bars([1, 1, 1])), "B": (trader, make_bars([100, 110, 125]))})
    assert seen == [(10_000, 10_000), (10_000, 10_100), (10_200, 10_200)]


def test_symbols_may_start_late_have_gaps_and_end_early():
    gappy, late = make_bars([100, 110, 0.1, 120]), make_bars([10, 11, 12], start=START + 3 * MINUTE)
    del gappy[2]
    result = run({"A": (Scripted(buy(100)), gappy), "B": (Scripted(buy(100)), late)})
    assert list(result.times) == [START + minute * MINUTE for minute in (0, 1, 3, 4, 5)]
    assert [value - 10_000 for value in result.equity] == approx([0, 10, 20, 30, 40])
    assert [(each.symbol, each.exit_time - START) for each in result.trades] == [("A", 3 * MINUTE), ("B", 5 * MINUTE)]


@pytest.mark.parametrize("limits", [RiskLimits(max_total_usd=150), RiskLimits(max_open_symbols=1)])
def test_account_limits_bind_all_runners_until_one_lets_go(limits):
    first = Scripted(lambda env: env.place_limit_order("buy", 99, 100, stop_loss=95))
    second = Scripted(buy(100), buy(100), buy(100))
    result = run({"A": (first, make_bars([100, 98, 90])), "B": (second, make_bars([1, 2, 3]))}, limits=limits)
    assert [(trade.symbol, trade.entry_price) for trade in result.trades] == [("A", 99), ("B", 3)]


@pytest.mark.parametrize(("low", "warned"), [(91, False), (90.3, True)])
def test_a_wick_that_would_have_liquidated_the_account_is_reported(low, warned):
    result = run({"A": (Scripted(buy(100_000)), make_bars([100, 100, (100, 100, low, 100), 105]))})
    assert result.final_balance == 15_000
    assert any("liquidated on 2024-01-01 00:02" in warning for warning in result.warnings) == warned


def test_two_wicks_add_up_but_a_hedge_on_one_symbol_does_not():
    bars = make_bars([100, (100, 106, 94, 100), 100])
    both = run({"A": (Scripted(buy(100_000)), bars), "B": (Scripted(buy(100_000)), bars)})
    cast = [(Scripted(lambda env: (env.open_long(200_000), env.open_short(200_000))), RunnerSpec("A", None, "1m"))]
    hedged = replay(cast, {"A": SymbolData(Candles.of(bars))}, BacktestSettings(**FREE))
    assert (len(both.warnings), hedged.warnings) == (1, [])


@pytest.mark.parametrize(("stop", "warned"), [(None, True), (85, True), (95, False)])
def test_an_isolated_position_is_liquidated_by_its_own_margin_unless_its_stop_comes_first(stop, warned):
    bars = make_bars([100, (100, 100, 80, 100), 100])
    result = run({"A": (Scripted(buy(100, stop_loss=stop)), bars)}, leverage=10, isolated=True)
    assert any("isolated position would have been liquidated" in each for each in result.warnings) == warned
