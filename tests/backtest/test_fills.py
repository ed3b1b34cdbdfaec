"""The fill model without a direction, and what it shares with the live runner's rules."""

from math import nan

import pytest
from pytest import approx

from livebot import Bar, RiskLimits, Strategy, run_backtest
from livebot.errors import UserError
from livebot.testing import START, make_bars
from tests.support.scripted import Scripted

MINUTE = 60_000
either = pytest.mark.parametrize("direction", [None, "long"])


def run(strategy, prices, direction=None, **options):
    return run_backtest(strategy, make_bars(prices), direction=direction, **options)


@either
def test_a_limit_pays_the_maker_rate_and_its_exit_the_taker_rate(direction):
    strategy = Scripted(lambda env: env.place_limit_order("buy", 98, 980, take_profit=105))
    result = run(strategy, [100, 97, 106], direction)
    [trade] = result.trades
    assert (trade.pnl, trade.commission) == approx((70, 980 * 0.0002 + 1050 * 0.0004))
    assert list(result.equity) == approx([10_000, 9_990 - 0.196, 10_000 + trade.net_pnl])
    assert strategy.heard == [("entry", 98), ("closed", "take_profit")]


@either
def test_a_stop_beats_a_take_profit_on_the_same_bar(direction):
    strategy = Scripted(lambda env: env.open_long(100, stop_loss=95, take_profit=105, stop_loss_reason="tight"))
    run(strategy, [100, (100, 110, 90, 99)], direction)
    assert strategy.heard == [("entry", 100), ("stop", 95), ("closed", "tight")]


@either
def test_a_market_entry_is_announced_after_the_hook_that_asked_returns(direction):
    strategy = Scripted(lambda env: (env.open_long(100), strategy.heard.append("returned")))
    run(strategy, [100], direction)
    assert strategy.heard == ["returned", ("entry", 100)]


@either
def test_a_stop_on_the_wrong_side_exits_at_the_current_price(direction):
    [trade] = run(Scripted(lambda env: env.open_long(100, stop_loss=120)), [100, 130], direction).trades
    assert (trade.exit_price, trade.exit_time, trade.exit_reason) == (
        100,
        START + MINUTE * bool(direction),
        "stop_loss",
    )


@either
def test_in_a_callback_an_order_waits_a_bar_and_a_market_order_trades_at_the_fill(direction):
    def filled(order, env):
        if order.id == "o1":
            env.place_limit_order("buy", 97, 100)
            env.open_long(100)

    strategy = Scripted(lambda env: env.place_limit_order("buy", 98, 100), filled=filled)
    trades = run(strategy, [100, (100, 100, 90, 99), 96], direction).trades
    assert [(each.entry_price, (each.entry_time - START) / MINUTE) for each in trades] == [(98, 1), (98, 1), (97, 2)]


@either
def test_partial_closes_share_the_costs(direction):
    strategy = Scripted(lambda env: env.open_long(1000), lambda env: env.close_position(None, "scale", fraction=0.25))
    result = run(strategy, [100, 110, 120], direction, funding=[(START + MINUTE * (2 if direction else 1), 0.001)])
    paid = -1.1 if direction else -1  # on the value at the time, or at the entry
    assert [(each.size_usd, each.pnl) for each in result.trades] == [(250, 25), (750, 150)]
    assert [each.funding for each in result.trades] == approx([paid * 0.25, paid * 0.75])
    assert result.trades[0].commission == approx((250 + 275) * 0.0004)
    assert strategy.heard[1:] == [("closed", "scale")]


@either
def test_a_market_entry_pays_no_funding_from_before_it(direction):
    funding = [
        (START + 3, 0.5),
        *([(START + MINUTE, 0.5), (START + 2 * MINUTE, 0.001)] if direction else [(START + MINUTE, 0.001)]),
    ]
    assert (
        run(Scripted(lambda env: env.open_long(1000)), [100, 100], direction, funding=funding).trades[0].funding == -1
    )


@either
def test_a_post_only_order_that_would_cross_is_rejected(direction):
    strategy = Scripted(lambda env: [env.place_limit_order("buy", price, 100, post_only=True) for price in (101, 99)])
    result = run(strategy, [100, 98], direction)
    assert [kind for kind, _ in strategy.heard] == ["rejected", "entry"]
    assert [event.type for event in result.events] == ["entry_order_rejected"]


@either
def test_slippage_worsens_takers_only(direction):
    strategy = Scripted(lambda env: (env.open_long(100), env.place_limit_order("buy", 99, 100, stop_loss=90)))
    trades = run(strategy, [100, 80], direction, slippage=0.01).trades
    assert [(each.entry_price, each.exit_price) for each in trades] == [(99, approx(89.1)), (101, approx(79.2))]


@either
def test_callbacks_that_feed_each_other_are_stopped(direction):
    def again(order, env):
        env.close_all_positions()
        env.open_long(100)

    with pytest.raises(UserError, match="callbacks at one price"):
        run(Scripted(lambda env: env.open_long(100), filled=again), [100], direction)


def test_without_a_direction_levels_fill_at_their_own_price_and_the_ladder_stays():
    def begin(env):
        env.open_long(100, stop_loss=95)
        env.place_limit_order("buy", 92, 100)
        env.place_stop_order("sell", 93, 100)

    trades = run(Scripted(begin), [100, (90, 90, 90, 90)]).trades
    assert [(each.entry_price, each.exit_price) for each in trades] == [(100, 95), (92, 90), (93, 90)]


def test_a_declared_warmup_is_history_and_does_not_trade():
    class Warm(Strategy):
        warmup_bars = 3

        def on_bar(self, bar, ma, env):
            env.emit_event("bar", [env.get_bar_index(), bar.close, len(env.get_history(9))])

    result = run(Warm(), [1, 2, 3, 4, 5])
    assert [event.data for event in result.events] == [[0, 4, 3], [1, 5, 4]]
    assert len(result.equity) == 5
    assert "warm-up" in run(Warm(), [1, 2]).warnings[0]


def test_the_env_that_a_strategy_creates_is_the_one_its_hooks_get():
    class Adapted(Scripted):
        def create_trading_env(self, inner_env, options):
            class Wrapper:
                def __getattr__(self, name):
                    return getattr(inner_env, name)

                def get_config(self):
                    return {"size": options.parsed_params["sizes"][options.symbol]}

            return Wrapper()

    strategy = Adapted(lambda env: env.open_long(env.get_config()["size"]))
    assert run(strategy, [1], symbol="X", config={"sizes": {"X": 7}}).trades[0].size_usd == 7


def test_a_crash_names_its_bar():
    with pytest.raises(ZeroDivisionError) as caught:
        run(Scripted(None, lambda env: 1 / 0), [1, 1])
    assert "2024-01-01 00:01" in caught.value.__notes__[0]


def test_no_bars_give_an_empty_result():
    result = run(Scripted(), [])
    assert (result.final_balance, len(result.equity), result.metrics["trades"]) == (10_000, 0, 0)


@pytest.mark.parametrize(
    ("bars", "options", "message"),
    [
        (make_bars([1, 2])[::-1], {}, r"bars\[1\] is not later"),
        ([Bar(0, 1, 1, 1, nan, 0)], {}, r"bars\[0\] needs finite prices"),
        ([], {"direction": "both"}, "direction must be"),
        ([], {"limits": RiskLimits(100)}, "Give a direction"),
        ([], {"aux": {"volume": {}}}, "not an auxiliary series"),
        ([], {"resolution": "7m"}, "not a timeframe"),
    ],
)
def test_bad_input_is_named(bars, options, message):
    with pytest.raises(ValueError, match=message):
        run_backtest(Scripted(), bars, **options)
