"""What must hold for any strategy, tried on erratic ones."""

from decimal import Decimal
from math import inf

import pytest
from pytest import approx

from livebot import PaperStrategyRunner, RiskLimits, run_backtest
from livebot.backtest.summary import BookSummary
from ports.durations import HOUR_MS
from ports.market import MarketContext
from ports.rules import MarketRules
from ports.terms import MarketTerms
from tests.support.scripted import Erratic, random_bars

LIMITS = RiskLimits(max_position_usd=900, emergency_stop_pct=2.5, max_daily_loss_pct=0.6)
RULES = MarketRules("X", *map(Decimal, ["0.01", "0.1", "0.1", "20", "1000", "1000"]))
SETUPS = [
    {},
    {"direction": "long"},
    {"direction": "short", "slippage": 0.001},
    {"direction": "net", "limits": LIMITS},
    {"direction": "net", "terms": MarketTerms(RULES), "resting_rungs": 1},
    {"direction": "long", "leverage": 60, "margin_mode": "isolated"},
]


@pytest.fixture(params=range(24))
def case(request):
    seed = request.param
    bars = random_bars(250, seed, "1h")
    funding = [(bar.time, 0.001 * (index % 3 - 1)) for index, bar in enumerate(bars[::8])]
    options = SETUPS[seed % len(SETUPS)] | {"resolution": "1h"}
    return seed, bars, funding, options, run_backtest(Erratic(seed), bars, funding=funding, **options)


def outcome(result):
    return result.trades, result.events, list(result.equity), list(result.worst_equity or ()), result.final_balance


def test_the_trades_explain_the_balance_and_keep_to_their_side(case):
    *_, options, result = case
    assert result.trades
    assert result.final_balance == approx(10_000 + sum(trade.net_pnl for trade in result.trades))
    if options.get("direction") in ("long", "short"):
        assert {trade.side for trade in result.trades} == {options["direction"]}


def test_paper_trading_bar_by_bar_gives_the_backtest(case):
    seed, bars, funding, options, result = case
    paper = PaperStrategyRunner(Erratic(seed), **options)
    for bar in bars:
        context = MarketContext(funding=[rate for rate in funding if rate[0] <= bar.time + HOUR_MS])
        assert paper.feed_closed_bar(bar, context=context)
        assert not paper.feed_closed_bar(bar, context=context)
    assert outcome(paper.finish()) == outcome(result)


def test_skipping_quiet_bars_changes_nothing(case, monkeypatch):
    seed, bars, funding, options, result = case
    take_levels = BookSummary.take_levels
    monkeypatch.setattr(BookSummary, "take_levels", lambda summary, below, above: take_levels(summary, inf, above))
    walked = run_backtest(Erratic(seed), bars, funding=funding, **options)
    assert (walked.trades, walked.events, list(walked.equity)) == outcome(result)[:3]
    assert list(walked.worst_equity or ()) == approx(outcome(result)[3], abs=1)  # a walk sees funding come later


def test_later_bars_change_nothing_before_them(case):
    seed, bars, funding, options, result = case
    shorter = run_backtest(Erratic(seed), bars[:150], funding=funding, **options)
    assert list(shorter.equity) == list(result.equity[:150])
    assert shorter.events == result.events[: len(shorter.events)]


def test_the_strategy_is_shown_the_book_that_the_account_has(case):
    seed, bars, _, options, _ = case
    paper = PaperStrategyRunner(Erratic(seed), **options)
    for bar in bars:
        paper.feed_closed_bar(bar)
        shown, real = paper.env.book, paper._runner.book
        assert (shown.orders, shown.positions) == (real.orders, real.positions)
        assert set(paper.env.get_exit_order_list()) == set(real.open_exit_orders())


def test_nothing_trades_at_a_price_that_its_bar_did_not_reach(case):
    """A limit that a gap passes fills at its own price, so the close before counts as a part of the bar."""
    _, bars, _, options, result = case
    slip = options.get("slippage", 0) + 1e-4
    for trade in result.trades if options.get("direction") else ():
        for time, price in ((trade.entry_time, trade.entry_price), (trade.exit_time, trade.exit_price)):
            index = (time - bars[0].time) // HOUR_MS
            near = bars[max(index - 1, 0) : index + 1]
            assert min(bar.low for bar in near) * (1 - slip) <= price <= max(bar.high for bar in near) * (1 + slip)
