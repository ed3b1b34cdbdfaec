"""A backtest with a direction must not report what could not have happened."""

from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from livebot import MarketInfo, RiskLimits, run_backtest
from livebot.backtest.account import BacktestSettings
from livebot.backtest.replay import replay
from livebot.backtest.rounding import Rounding
from livebot.backtest.runner import RunnerSpec
from livebot.book.book import MAX_ORDERS
from livebot.data.dataset import Candles, SymbolData
from livebot.risk.margin import Leg, MarginRules, liquidation_price
from livebot.testing import START, make_bars
from ports.durations import DAY_MS, HOUR_MS
from ports.rules import MarketRules, exact
from ports.terms import CONDITIONAL_LIMITS, FeeRates, MarginTier, MarketTerms
from tests.support.scripted import Scripted

RULES = MarketRules("X", *map(Decimal, ["0.5", "0.1", "0.1", "20", "1000", "1000"]), min_price=Decimal(10))
TIERS = MarginTier(50_000, 50, 0.004), MarginTier(250_000, 20, 0.01), MarginTier(1_000_000, 5, 0.05)
quick = settings(derandomize=True, max_examples=300, deadline=None, database=None)


def run(strategy, prices, timeframe="1m", direction="long", **options):
    return run_backtest(strategy, make_bars(prices, timeframe), timeframe, direction, **options)


def buy(size, **terms):
    return lambda env: env.open_long(size, **terms)


def ladder(prices, size=100, **terms):
    return lambda env: [env.place_limit_order("buy", price, size, **terms) for price in prices]


def refusals(strategy):
    return [reason for kind, reason in strategy.heard if kind == "rejected"]


# Margin


def test_an_entry_beyond_the_free_margin_is_refused():
    result = run(Scripted(buy(200_000)), [100, 200], leverage=2)
    assert (result.trades, result.final_balance) == ([], 10_000)
    assert "needs 100,080.00 of margin and fee at a leverage of 2, and 10,000.00 is free" in result.warnings[0]


def test_resting_rungs_tie_up_margin_nearest_first_until_they_are_cancelled():
    free = []
    strategy = Scripted(
        ladder([97, 98, 99], 4_000),
        lambda env: (free.append(env.get_free_margin()), env.cancel_order("o3"), ladder([96], 4_000)(env)),
    )
    result = run(strategy, [100, 100, 90], leverage=1)
    assert (free, [trade.entry_price for trade in result.trades]) == ([2_000], [98, 96])


def test_open_profit_frees_no_margin_at_a_leverage_of_one():
    strategy = Scripted(buy(9_000), buy(2_000))
    assert len(run(strategy, [100, 200], leverage=1).trades) == len(refusals(strategy)) == 1


def test_a_stop_entry_needs_its_margin_when_it_fires():
    strategy = Scripted(lambda env: (env.place_stop_order("buy", 101, 6_000), env.open_long(6_000)))
    assert [event.time for event in run(strategy, [100, 100, 102], leverage=1).events] == [START + 120_000]


def test_the_tiers_cap_a_position_by_its_leverage():
    strategy = Scripted(buy(40_000), buy(20_000))
    run(strategy, [100, 100], leverage=50, terms=MarketTerms(tiers=TIERS))
    assert refusals(strategy) == [
        "60,000.00 USD would be over the 50,000 that the venue's margin tiers allow at a leverage of 50"
    ]


@quick
@given(st.floats(-9_000, 9_000).filter(lambda quantity: abs(quantity) > 1), st.floats(1_000, 200_000), st.booleans())
def test_at_the_liquidation_price_just_the_maintenance_margin_is_left(quantity, balance, isolated):
    leg = Leg("X", MarginRules(TIERS, 5, isolated=isolated), quantity, quantity * 100, 100)
    collateral = leg.own_margin if isolated else balance
    if (price := liquidation_price(leg, balance, ())) is None:
        assert 0 < leg.cost <= collateral
    else:
        value = abs(quantity) * price
        slices = (
            min(value, 50_000) * 0.004 + min(max(value - 50_000, 0), 200_000) * 0.01 + max(value - 250_000, 0) * 0.05
        )
        assert collateral + quantity * (price - 100) == approx(slices, abs=1e-6)


def test_a_strategy_reads_its_market_and_its_margin():
    seen = []

    def read(env):
        seen.append((env.get_market_info(), env.get_free_margin(), env.get_liquidation_price()))

    strategy = Scripted(lambda env: (read(env), env.open_short(20_000)), read)
    run(strategy, [100, 110], direction="short", leverage=5, terms=MarketTerms(RULES, TIERS, FeeRates(0, 0)))
    info = MarketInfo(tick=0.5, step=0.1, min_quantity=0.1, min_notional=20, leverage=5)
    assert seen == [(info, 10_000, None), (info, 10_000 - 2_000 - 4_400, approx(150 / 1.004))]


# The venue's filters


def test_an_order_under_the_minimum_or_outside_the_price_filter_is_refused():
    strategy = Scripted(buy(3), buy(100, stop_loss=5), buy(29.99))
    result = run(strategy, [100, 100, 100], terms=MarketTerms(RULES))
    assert [trade.size_usd for trade in result.trades] == [20]
    assert refusals(strategy) == [
        "3 USD is under the venue's minimum of 20",
        "its stop 5.0 is under the venue's lowest price of 10",
    ]


@quick
@given(st.sampled_from(["0.00001", "0.01", "0.25", "5"]), st.integers(1, 10**7), st.sampled_from([0, 0.5, 0.3, 1e-7]))
def test_floats_round_as_the_rules_do(increment, whole, part):
    rules = MarketRules("X", *[Decimal(increment)] * 6)
    asked = float(Decimal(increment) * (whole + exact(part)))
    assert Rounding(rules).price(asked) == float(rules.round_price(asked))
    assert Rounding(rules).quantity(asked) == float(rules.round_quantity(exact(asked)))


def test_a_markets_own_fees_are_charged():
    [trade] = run(Scripted(ladder([99], 99)), [100, 99], terms=MarketTerms(fees=FeeRates(0.001, 0.002))).trades
    assert trade.commission == approx(99 * 0.003)


@pytest.mark.parametrize(("slippage", "paid"), [(0, 100), (0.01, 101), (0.05, 102)])
def test_a_limit_through_the_market_trades_at_once_as_taker_and_never_past_its_price(slippage, paid):
    [trade] = run(Scripted(ladder([102], 102)), [100, 101], slippage=slippage).trades
    assert (trade.entry_price, trade.size_usd, trade.entry_time) == (approx(paid), approx(paid), START + 60_000)
    assert trade.commission == approx((paid + trade.exit_price) * 0.0004)


@pytest.mark.parametrize("bare", [False, True])
def test_a_post_only_entry_that_its_stop_cannot_cover_is_refused_as_live(bare):
    strategy = Scripted(ladder([99], stop_loss=98, post_only=True), lambda env: env.modify_order_price("o1", 97))
    result = run(strategy, [100, 100, 96], limits=RiskLimits(allow_bare_entries=bare))
    assert (len(result.trades), len(refusals(strategy))) == (bare, not bare)


# Pacing


def entries_by_bar(result):
    return [(trade.entry_time - START) // 60_000 for trade in result.trades]


def test_only_the_resting_rungs_fill_on_a_wick_and_the_next_take_their_place():
    result = run(Scripted(ladder(range(99, 79, -1))), [100, (100, 100, 70, 100), (100, 100, 70, 100)], resting_rungs=3)
    assert [trade.entry_price for trade in result.trades] == [99, 98, 97, 96, 95, 94]
    assert entries_by_bar(result) == [1, 1, 1, 2, 2, 2]


def test_a_waiting_rung_that_the_price_has_long_passed_is_dropped():
    strategy = Scripted(ladder([99, 98, 97, 80]))
    result = run(strategy, [100, (90, 90, 90, 90), 90], "1h", resting_rungs=1)
    assert [trade.entry_price for trade in result.trades] == [99]
    assert refusals(strategy) == ["the price (90) passed it before it could be sent"] * 2


@pytest.mark.parametrize(("stop_of", "filled"), [(lambda price: price - 30, 9), (lambda price: 50, 20)])
def test_on_bybit_each_stop_level_needs_one_of_nine_slots(stop_of, filled):
    def place(env):
        for price in range(99, 79, -1):
            env.place_limit_order("buy", price, 100, stop_loss=stop_of(price))

    data = {"X": SymbolData(Candles.of(make_bars([100, 75, 75, 75])))}
    account = BacktestSettings(conditional_limit=CONDITIONAL_LIMITS["bybit"])
    assert len(replay([(Scripted(place), RunnerSpec("X", "long", "1m"))], data, account).trades) == filled


def test_a_runner_holds_a_limited_number_of_entries_and_positions():
    strategy = Scripted(buy(1), ladder([99] * MAX_ORDERS, 1))
    assert len(run(strategy, [100, 100, 98]).trades) == MAX_ORDERS
    assert refusals(strategy) == ["a runner holds 1000 entries and positions at most"]


# Funding and time


def test_funding_is_paid_on_the_value_at_each_settlement():
    rates = [(START + hours * HOUR_MS + 7, 0.001) for hours in (8, 16, 24)]  # a venue's stamps lag
    [trade] = run(Scripted(buy(1_000)), [100, 200, 300], "8h", funding=rates).trades
    assert trade.funding == approx(-2 - 3)  # it entered just after the first


@pytest.mark.parametrize(("timeframe", "bars"), [("1d", 1), ("1h", 24)])
def test_a_day_pays_three_settlements_on_any_timeframe(timeframe, bars):
    steps = [None] * (bars - 1) + [buy(1_000)] + [None] * (bars - 1) + [lambda env: env.close_position()]
    rates = [(START + hours * HOUR_MS, 0.001) for hours in range(0, 96, 8)]
    [trade] = run(Scripted(*steps), [100] * 3 * bars, timeframe, funding=rates).trades
    assert (trade.entry_time, trade.exit_time, trade.funding) == (START + DAY_MS, START + 2 * DAY_MS, approx(-3))


def test_a_trade_at_the_last_close_counts_in_the_last_period():
    result = run(Scripted(buy(100)), [100] * 31, "1d")
    assert {name: figures["trades"] for name, figures in result.metrics_by("month").items()} == {"2024-01": 1}


def test_drawdown_counts_the_worst_price_that_a_position_saw():
    prices, free = [100, (100, 100, 90, 100), (100, 100, 60, 100)], {"maker_rate": 0, "taker_rate": 0}
    result = run(Scripted(buy(1_000, stop_loss=85)), prices, **free)
    assert (list(result.worst_equity), result.metrics["max_drawdown"]) == ([10_000, 9_900, 9_850], 150)


def test_finer_bars_show_that_the_take_profit_came_first():
    hours = make_bars([100, (100, 105, 95, 100)], "1h")
    finer = make_bars([100, 100, (100, 105, 100, 103), (103, 103, 95, 100)], "30m")

    def outcome(detail):
        [trade] = run_backtest(
            Scripted(buy(100, stop_loss=96, take_profit=104)), hours, "1h", "long", detail=detail
        ).trades
        return trade.exit_reason

    assert (outcome(None), outcome(finer)) == ("stop_loss", "take_profit")


def test_with_finer_bars_an_entry_from_a_callback_fills_within_the_same_bar():
    hours = make_bars([100, (100, 100, 90, 90)], "1h")
    finer = make_bars([100, 100, 95, 90], "30m")
    strategy = Scripted(ladder([99]), filled=lambda order, env: order.price == 99 and ladder([92])(env))
    trades = run_backtest(strategy, hours, "1h", "long", detail=finer).trades
    assert [(trade.entry_price, (trade.entry_time - START) / HOUR_MS) for trade in trades] == [(99, 1), (92, 1.5)]


@pytest.mark.parametrize(("resumes", "entries"), [(False, [100]), (True, [100, 80])])
def test_trading_resumes_at_midnight_if_it_is_asked_to(resumes, entries):
    limits = RiskLimits(max_daily_loss_pct=2, resume_next_day=resumes)
    result = run(Scripted(buy(5_000), None, buy(100), buy(100)), [100, 90, 85, 80, 80], "6h", limits=limits)
    assert [trade.entry_price for trade in result.trades] == entries
