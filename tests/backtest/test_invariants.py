"""What must hold for any strategy, tried on erratic ones."""

from math import inf

import pytest
from pytest import approx

from livebot import PaperStrategyRunner, RiskLimits, run_backtest
from livebot.backtest.summary import BookSummary
from ports.market import MarketContext
from tests.support.scripted import Erratic, random_bars

LIMITS = RiskLimits(max_position_usd=900, emergency_stop_pct=2.5, max_daily_loss_pct=0.6)
SETUPS = [{}, {"direction": "long"}, {"direction": "short", "slippage": 0.001}, {"direction": "net", "limits": LIMITS}]


@pytest.fixture(params=range(24))
def case(request):
    seed = request.param
    bars = random_bars(250, seed, "1h")
    funding = [(bar.time, 0.001 * (index % 3 - 1)) for index, bar in enumerate(bars[::8])]
    options = SETUPS[seed % len(SETUPS)] | {"resolution": "1h"}
    return seed, bars, funding, options, run_backtest(Erratic(seed), bars, funding=funding, **options)


def outcome(result):
    return result.trades, result.events, list(result.equity), result.final_balance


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
        context = MarketContext(funding=[rate for rate in funding if rate[0] <= bar.time])
        assert paper.feed_closed_bar(bar, context=context)
        assert not paper.feed_closed_bar(bar, context=context)
    assert outcome(paper.finish()) == outcome(result)


def test_skipping_quiet_bars_changes_nothing(case, monkeypatch):
    seed, bars, funding, options, result = case
    take_bests = BookSummary.take_bests

    def never_quiet(summary, *arguments):
        take_bests(summary, *arguments)
        summary.floor = summary.levels.below = summary.entries.below = inf

    monkeypatch.setattr(BookSummary, "take_bests", never_quiet)
    assert outcome(run_backtest(Erratic(seed), bars, funding=funding, **options)) == outcome(result)


def test_later_bars_change_nothing_before_them(case):
    seed, bars, funding, options, result = case
    shorter = run_backtest(Erratic(seed), bars[:150], funding=funding, **options)
    assert list(shorter.equity) == list(result.equity[:150])
    assert shorter.events == result.events[: len(shorter.events)]
