"""Exit orders, under the plain rules and the live runner's."""

from decimal import Decimal
from types import ModuleType

import pytest
from pytest import approx

from livebot import run_backtest
from livebot.strategy.adapter import strategy_of
from livebot.testing import MockTradingEnv, StrategyTester, make_bars
from ports.rules import MarketRules
from ports.terms import MarketTerms
from tests.support.scripted import Scripted

both_rules = pytest.mark.parametrize("direction", [None, "long"])


def exits(result):
    return [(t.position_id, round(t.size_usd / t.entry_price, 9), t.exit_price, t.exit_reason) for t in result.trades]


def hold(*quantities):
    return lambda env: [env.open_long(quantity * 100) for quantity in quantities]


@both_rules
def test_a_position_closes_in_steps_at_their_own_prices_as_maker(direction):
    strategy = Scripted(
        hold(4), lambda env: (env.place_exit_order(104, reason="rest"), env.place_exit_order(102, 0.25))
    )
    result = run_backtest(strategy, make_bars([100, 100, 110]), direction=direction, taker_rate=0, slippage=0)
    assert exits(result) == [("p1", 1, 102, "exit_order"), ("p1", 3, 104, "rest")]
    assert result.metrics["fees"] == approx((102 + 3 * 104) * 0.0002)
    assert strategy.heard[1:] == [("closed", "exit_order"), ("closed", "rest")]


@both_rules
def test_a_fill_takes_from_its_positions_oldest_first_and_from_no_later_one(direction):
    strategy = Scripted(hold(1, 3), lambda env: (env.place_exit_order(102, 0.5), env.open_long(500)))
    result = run_backtest(strategy, make_bars([100, 100, 103]), direction=direction)
    assert exits(result)[:2] == [("p1", 1, 102, "exit_order"), ("p2", 1, 102, "exit_order")]
    assert [trade.exit_reason for trade in result.trades[2:]] == ["end_of_data"] * 2


@both_rules
def test_it_ends_with_its_positions_and_leaves_the_next_one_alone(direction):
    strategy = Scripted(hold(1), lambda env: env.place_exit_order(102), lambda env: (env.close_long(), hold(2)(env)))
    tester = StrategyTester(strategy, direction=direction)
    tester.bars([100, 100])
    assert [(order.price, order.quantity, order.position_ids) for order in tester.exit_orders] == [(102, 1, ("p1",))]
    tester.bars([100, 105])
    assert (tester.exit_orders, len(tester.positions)) == ([], 1)


@both_rules
def test_it_is_moved_and_cancelled_by_id_and_not_with_the_entries(direction):
    def change(env):
        first, second = env.get_exit_order_list()
        env.cancel_all_orders()
        assert env.cancel_order(first.id)
        assert env.modify_order_price(second.id, 107)
        assert (env.cancel_order(first.id), env.get_pending_order_list()) == (False, [])

    strategy = Scripted(hold(2), lambda env: [env.place_exit_order(price, 0.5) for price in (102, 103)], change)
    result = run_backtest(strategy, make_bars([100, 100, 100, 110]), direction=direction)
    assert exits(result) == [("p1", 1, 107, "exit_order"), ("p1", 1, 110, "end_of_data")]


@both_rules
def test_the_stop_wins_a_bar_that_reaches_both(direction):
    strategy = Scripted(lambda env: (env.open_long(100, stop_loss=95), env.place_exit_order(102)))
    result = run_backtest(strategy, make_bars([100, (100, 105, 90, 104)]), direction=direction)
    assert exits(result) == [("p1", 1, 95, "stop_loss")]


@both_rules
def test_one_with_nothing_to_close_or_a_crossing_post_only_is_rejected(direction):
    strategy = Scripted(
        lambda env: env.place_exit_order(102), hold(1), lambda env: env.place_exit_order(99, post_only=True)
    )
    result = run_backtest(strategy, make_bars([100, 100, 100]), direction=direction)
    assert [event.type for event in result.events] == ["exit_order_rejected"] * 2
    assert "2 exit orders were refused" in result.warnings[0]
    assert [kind for kind, _ in strategy.heard] == ["rejected", "entry", "rejected"]


def test_one_through_the_market_trades_at_once_as_taker():
    strategy = Scripted(lambda env: env.open_short(100), lambda env: env.place_exit_order(103))
    [trade] = run_backtest(strategy, make_bars([100, 101, 90]), direction="short").trades
    assert (trade.exit_price, trade.commission) == (101, approx(201 * 0.0004))


@pytest.mark.parametrize(("close", "reason"), [(100.5, "end_of_data"), (102, "exit_order")])
def test_one_from_a_fill_callback_fills_on_that_bar_only_if_the_close_is_beyond_it(close, reason):
    strategy = Scripted(
        lambda env: env.place_limit_order("buy", 99, 99), filled=lambda _, env: env.place_exit_order(101)
    )
    [trade] = run_backtest(strategy, make_bars([100, (100, 103, 98, close)]), direction="long").trades
    assert trade.exit_reason == reason


def test_shares_that_make_a_whole_leave_no_lot_step_over():
    terms = MarketTerms(MarketRules("X", *map(Decimal, ["0.5", "0.1", "0.1", "20", "1000", "1000"])))
    strategy = Scripted(hold(0.7), lambda env: [env.place_exit_order(price, 0.5) for price in (101.1, 102)])
    result = run_backtest(strategy, make_bars([100, 100, 110]), direction="long", terms=terms)
    assert exits(result) == [("p1", 0.3, 101, "exit_order"), ("p1", 0.4, 102, "exit_order")]


@both_rules
def test_a_removed_take_profit_does_not_fill(direction):
    strategy = Scripted(lambda env: env.open_long(100, take_profit=102), lambda env: env.set_take_profit("p1", None))
    assert exits(run_backtest(strategy, make_bars([100, 100, 110]), direction=direction)) == [
        ("p1", 1, 110, "end_of_data")
    ]


def test_the_mock_env_keeps_them():
    env = MockTradingEnv(make_bars([100]))
    env.open_short(300)
    order_id = env.place_exit_order(90, 0.5)
    assert [(order.id, order.side, order.quantity) for order in env.get_exit_order_list()] == [(order_id, "short", 1.5)]
    env.close_position()
    assert (env.get_exit_order_list(), env.cancel_order(order_id)) == ([], False)


def test_the_function_style_places_them_and_hears_of_them():
    module, events = ModuleType("steps"), []

    def decide(ctx):
        if not ctx.position:
            return ctx.decision(None if events else ctx.actions.open_long(200))
        steps = ctx.actions.place_exit_orders((99, 0.1), (102, 0.5), (104, 1), post_only=True)
        return ctx.decision(None if ctx.exit_orders else steps)

    module.decide, module.on_event = decide, lambda ctx: events.append(ctx.event.type)
    result = run_backtest(strategy_of(module, "Steps")(), make_bars([100, 100, 103, 105]), direction="long")
    assert exits(result) == [("p1", 1, 102, "exit_order"), ("p1", 1, 104, "exit_order")]
    assert events == ["exit_order_rejected", "position_closed", "position_closed"]
