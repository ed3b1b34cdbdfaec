"""What a direction adds, so that a backtest predicts the live runner."""

from decimal import Decimal

import pytest
from pytest import approx

from livebot import RiskLimits, run_backtest
from livebot.backtest.account import BacktestSettings
from livebot.backtest.replay import replay
from livebot.backtest.runner import RunnerSpec
from livebot.data.dataset import Candles, SymbolData
from livebot.testing import START, make_bars
from ports.rules import MarketRules
from ports.terms import MarketTerms
from tests.support.scripted import Scripted


def run(strategy, prices, direction="long", timeframe="1m", **limits):
    return run_backtest(strategy, make_bars(prices, timeframe), timeframe, direction, limits=RiskLimits(**limits))


def round_trips(result):
    return [(trade.entry_price, trade.exit_price, trade.exit_reason) for trade in result.trades]


def ladder(*prices, **terms):
    return lambda env: [env.place_limit_order("buy", price, 100, **terms) for price in prices]


def test_an_entry_on_the_other_side_is_there_until_the_hook_returns_and_then_refused():
    seen = []
    strategy = Scripted(lambda env: seen.append(env.get_position(env.open_short(100)).side))
    result = run(strategy, [100, 90])
    assert (seen, result.trades, result.final_balance) == (["short"], [], 10_000)
    assert strategy.heard == [("rejected", "this runner trades long only")]
    assert [event.type for event in result.events] == ["market_entry_rejected"]
    assert "trades long only" in result.warnings[0]


def test_an_order_that_answers_a_refusal_is_refused_without_another_callback():
    strategy = Scripted(lambda env: env.open_short(100), rejected=lambda order, env: env.open_short(100))
    assert (len(run(strategy, [100]).events), len(strategy.heard)) == (2, 1)


def test_rungs_above_the_stop_fill_before_it_and_those_below_are_cancelled():
    result = run(Scripted(ladder(90, 97, 99, stop_loss=95)), [100, 98, 80, 70])
    assert round_trips(result) == [(99, 95, "stop_loss"), (97, 95, "stop_loss")]


def test_the_same_holds_for_a_short_ladder_within_one_bar():
    strategy = Scripted(lambda env: [env.place_limit_order("sell", at, 100, stop_loss=105) for at in (110, 103, 101)])
    assert round_trips(run(strategy, [100, 120], "short")) == [(101, 105, "stop_loss"), (103, 105, "stop_loss")]


def test_a_close_cancels_the_entries_placed_before_it_and_not_those_after():
    def reload(env):
        env.place_limit_order("buy", 98, 100)
        env.close_all_positions()
        env.place_limit_order("buy", 97, 100)

    result = run(Scripted(lambda env: env.open_long(100), reload), [100, 100, 90])
    assert [trade.entry_price for trade in result.trades] == [100, 97]


def test_stops_and_stop_entries_that_a_bar_opens_beyond_fill_at_the_open():
    strategy = Scripted(lambda env: env.place_stop_order("buy", 105, 105, stop_loss=100))
    result = run(strategy, [100, (110, 111, 109, 110), (90, 99, 85, 95)])
    assert round_trips(result) == [(110, 90, "stop_loss")]
    assert result.trades[0].commission == approx((110 + 90) * 0.0004)


@pytest.mark.parametrize(("close", "reason"), [(106, "end_of_data"), (103, "stop_loss"), (99.5, "stop_loss")])
def test_a_breakout_is_stopped_on_its_own_bar_only_by_prices_after_it(close, reason):
    strategy = Scripted(lambda env: env.place_stop_order("buy", 105, 100, stop_loss=104))
    assert run(strategy, [100, (100, 107, 99, close)]).trades[0].exit_reason == reason


def test_a_stop_entry_that_is_already_crossed_enters_at_the_market():
    assert run(Scripted(lambda env: env.place_stop_order("buy", 95, 100)), [100, 120]).trades[0].entry_price == 100


@pytest.mark.parametrize(("close", "reason"), [(100.5, "end_of_data"), (102, "take_profit")])
def test_a_take_profit_fills_on_its_entry_bar_only_if_the_close_is_beyond_it(close, reason):
    [trade] = run(Scripted(ladder(99, take_profit=101)), [100, (100, 103, 98, close)]).trades
    assert (trade.exit_reason, trade.exit_price) == (reason, min(close, 101))


def test_a_fill_callback_cannot_see_the_bar_that_is_forming():
    seen = []

    def filled(order, env):
        seen.extend([env.get_current_bar().close, env.get_bar_index(), env.get_position().pnl])

    run(Scripted(ladder(99), filled=filled), [100, 90])
    assert seen == [100, 1, 0]


def test_a_position_left_without_a_stop_joins_the_latest():
    strategy = Scripted(lambda env: (env.open_long(100, stop_loss=90), ladder(98)(env)))
    assert round_trips(run(strategy, [100, 97, 80])) == [(100, 90, "stop_loss"), (98, 90, "stop_loss")]


@pytest.mark.parametrize(
    ("asked", "ending"), [(None, (95, "emergency_stop")), (80, (95, "emergency_stop")), (98, (98, "stop_loss"))]
)
def test_the_emergency_stop_stands_in_for_a_missing_or_looser_one(asked, ending):
    result = run(Scripted(lambda env: env.open_long(100, stop_loss=asked)), [100, 70], emergency_stop_pct=5)
    assert round_trips(result) == [(100, *ending)]


def test_the_position_limit_counts_resting_entries_and_frees_cancelled_ones():
    strategy = Scripted(ladder(99, 98, 97), lambda env: (env.cancel_order("o1"), ladder(96, 95)(env)))
    result = run(strategy, [100, 100, 90], max_position_usd=200)
    assert [trade.entry_price for trade in result.trades] == [98, 96]


def test_an_entry_or_a_reprice_far_from_the_market_is_refused():
    result = run(Scripted(ladder(99, 9), lambda env: env.modify_order_price("o1", 990)), [100, 100, 98])
    assert [event.type for event in result.events] == ["entry_order_rejected", "reprice_rejected"]
    assert result.trades[0].entry_price == 99


def test_a_net_runner_reverses_only_after_closing():
    steps = lambda env: env.open_long(100), lambda env: env.open_short(100)
    result = run(Scripted(*steps, lambda env: (env.close_long(), env.open_short(100))), [100, 101, 102], "net")
    assert [(trade.side, trade.entry_price) for trade in result.trades] == [("long", 100), ("short", 102)]


def test_the_daily_loss_limit_closes_everything_and_ends_trading():
    strategy = Scripted(lambda env: (env.open_long(5000), ladder(60)(env)), *[None] * 3, lambda env: env.open_long(1))
    result = run(strategy, [100, 99, 95, 50, 50], timeframe="8h", max_daily_loss_pct=2)
    assert round_trips(result) == [(100, 95, "daily_loss_limit")]
    assert result.trades[0].exit_time == START + 24 * 3_600_000  # the close of the third bar
    assert [kind for kind, _ in strategy.heard] == ["entry", "rejected", "closed", "rejected"]
    assert "max_daily_loss_pct was reached on 2024-01-01 16:00" in result.warnings[-1]


def test_each_day_has_its_own_loss():
    result = run(Scripted(lambda env: env.open_long(5000)), [100, 97, 94, 91], timeframe="1d", max_daily_loss_pct=2)
    assert round_trips(result) == [(100, 91, "end_of_data")]


def test_history_is_as_deep_as_a_live_runner_keeps_it():
    seen = []
    run(Scripted(*[None] * 1100, lambda env: seen.append(len(env.get_history(5000)))), [100] * 1101)
    assert seen == [999]


def test_a_venues_rules_round_prices_to_the_tick_and_sizes_down_to_the_step():
    rules = MarketRules("X", *map(Decimal, ["0.5", "0.1", "0.1", "20", "1000", "1000"]))
    strategy = Scripted(
        lambda env: (ladder(99.1, stop_loss=90.3)(env), env.open_long(19)),
        lambda env: env.modify_order_price("o1", 95.2),
        lambda env: env.close_position(fraction=0.33),
    )
    data = {"X": SymbolData(Candles.of(make_bars([100, 100, 94, 80])), terms=MarketTerms(rules))}
    result = replay([(strategy, RunnerSpec("X", "long", "1m"))], data, BacktestSettings())
    assert round_trips(result) == [(95, 94, "close"), (95, 90.5, "stop_loss")]
    assert [trade.size_usd / 95 for trade in result.trades] == approx([0.3, 0.7])
    assert "under the venue's minimum" in strategy.heard[0][1]


def test_an_order_rests_on_the_tick_but_shows_the_price_that_was_asked():
    rules = MarketRules("X", *map(Decimal, ["0.5", "0.1", "0.1", "20", "1000", "1000"]))
    shown = []
    strategy = Scripted(ladder(99.1), lambda env: shown.extend(order.price for order in env.get_pending_order_list()))
    data = {"X": SymbolData(Candles.of(make_bars([100, 99.1, 99])), terms=MarketTerms(rules))}
    result = replay([(strategy, RunnerSpec("X", "long", "1m"))], data, BacktestSettings())
    assert (shown, result.trades[0].entry_price) == ([99.1], 99)


def test_a_stop_entry_that_gaps_past_its_take_profit_leaves_at_the_market():
    strategy = Scripted(lambda env: env.place_stop_order("buy", 101, 100, take_profit=102))
    assert round_trips(run(strategy, [100, (105, 106, 104, 105)])) == [(105, 105, "take_profit")]


def test_an_order_meets_the_market_as_its_hook_left_it():
    def think_again(env):
        env.cancel_order(env.place_stop_order("buy", 95, 100))
        env.modify_order_price(env.place_limit_order("buy", 101, 100, post_only=True), 99)

    result = run(Scripted(think_again), [100, 98])
    assert (round_trips(result), result.events) == ([(99, 98, "end_of_data")], [])
