"""Several runners on one clock and one balance."""

import pytest
from pytest import approx

from livebot import RiskLimits, run_backtest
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
    assert [(each.symbol, each.exit_time - START) for each in result.trades] == [("A", 4 * MINUTE), ("B", 6 * MINUTE)]


@pytest.mark.parametrize("limits", [RiskLimits(max_total_usd=150), RiskLimits(max_open_symbols=1)])
def test_account_limits_bind_all_runners_until_one_lets_go(limits):
    first = Scripted(lambda env: env.place_limit_order("buy", 99, 100, stop_loss=95))
    second = Scripted(buy(100), buy(100), buy(100))
    result = run({"A": (first, make_bars([100, 98, 90])), "B": (second, make_bars([1, 2, 3]))}, limits=limits)
    assert [(trade.symbol, trade.entry_price) for trade in result.trades] == [("A", 99), ("B", 3)]


@pytest.mark.parametrize(("low", "liquidated"), [(90.5, False), (90.4, True)])
def test_a_wick_to_the_maintenance_margin_takes_the_whole_balance(low, liquidated):
    result = run(
        {"A": (Scripted(buy(100_000), None, None, buy(100)), make_bars([100, 100, (100, 100, low, 100), 105]))}
    )
    assert (result.final_balance, result.metrics["liquidated"]) == ((0, True) if liquidated else (15_000, False))
    assert result.metrics["max_drawdown_pct"] == approx(100 if liquidated else 95)
    if liquidated:
        [trade] = result.trades
        assert (trade.exit_reason, trade.exit_price, trade.net_pnl) == (
            "liquidation",
            approx(90 / 0.995),
            approx(-10_000),
        )
        assert "liquidated on 2024-01-01 00:02" in result.warnings[0]


def test_a_gap_past_the_stop_and_the_liquidation_price_loses_no_more_than_the_balance():
    result = run({"A": (Scripted(buy(100_000, stop_loss=95)), make_bars([100, (50, 60, 50, 60), 60]))})
    assert [(trade.exit_reason, trade.net_pnl) for trade in result.trades] == [("liquidation", approx(-10_000))]
    assert list(result.equity) == [10_000, 0, 0]


def test_two_wicks_add_up():
    bars = make_bars([100, (100, 106, 94, 100), 100])
    both = run({"A": (Scripted(buy(90_000)), bars), "B": (Scripted(buy(90_000)), bars)})
    assert [(trade.symbol, trade.exit_reason) for trade in both.trades] == [("A", "liquidation"), ("B", "liquidation")]
    assert (sum(trade.net_pnl for trade in both.trades), list(both.equity)) == (approx(-10_000), [10_000, 0, 0])


def test_a_hedge_on_one_symbol_outlasts_a_wick():
    data = {"A": SymbolData(Candles.of(make_bars([100, (100, 130, 70, 100), 100])))}
    cast = [
        (Scripted(buy(90_000)), RunnerSpec("A", "long", "1m")),
        (Scripted(lambda env: env.open_short(90_000)), RunnerSpec("A", "short", "1m")),
    ]
    result = replay(cast, data, BacktestSettings(**FREE))
    assert (result.liquidated, result.final_balance, result.metrics["max_drawdown"]) == (False, 10_000, 0)


def test_another_symbols_profit_stands_behind_a_position():
    falling = Scripted(buy(100_000)), make_bars([100, 100, 85])
    assert run({"B": falling}).liquidated
    falling = Scripted(buy(100_000)), make_bars([100, 100, 85])
    assert not run({"A": (Scripted(buy(50_000)), make_bars([100, 120, 120])), "B": falling}).liquidated


def test_symbols_share_the_free_margin():
    second = Scripted(buy(15_000), buy(5_000))
    result = run({"A": (Scripted(buy(15_000)), make_bars([1, 1])), "B": (second, make_bars([1, 1]))}, leverage=2)
    assert [trade.size_usd for trade in result.trades] == [15_000, 5_000]
    assert second.heard[0] == (
        "rejected",
        "15,000.00 USD needs 7,500.00 of margin and fee at a leverage of 2, and 2,500.00 is free",
    )


@pytest.mark.parametrize(
    ("stop", "reason", "lost"), [(None, "liquidation", 10), (85, "liquidation", 10), (95, "stop_loss", 5)]
)
def test_an_isolated_position_loses_only_its_own_margin_unless_its_stop_comes_first(stop, reason, lost):
    bars = make_bars([100, (100, 100, 80, 100), 100])
    result = run({"A": (Scripted(buy(100, stop_loss=stop)), bars)}, leverage=10, isolated=True)
    assert ([trade.exit_reason for trade in result.trades], result.final_balance) == ([reason], approx(10_000 - lost))


def test_the_plain_rules_only_warn_of_a_liquidation():
    result = run_backtest(Scripted(buy(200_000)), make_bars([100, (100, 100, 90, 100), 101]))
    assert result.final_balance > 10_000
    assert "would have been liquidated by 2024-01-01 00:01" in result.warnings[0]
