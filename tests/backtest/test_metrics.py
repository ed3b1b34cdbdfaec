from math import sqrt
from statistics import mean, stdev

import pytest
from pytest import approx

from livebot import run_backtest
from livebot.backtest.tables import period_table, summary_rows
from livebot.testing import START, make_bars
from tests.support.scripted import Scripted

DAY = 86_400_000


@pytest.fixture
def result():
    """A trade a day from 28 December 2023, which make +100, +50, -200, -100, -100 and +400."""

    def roll(env):
        env.close_all_positions()
        if env.get_bar_index() < 6:
            env.open_long(env.get_current_bar().close * 10)

    bars = make_bars([100, 110, 115, 95, 85, 75, 115], "1d", START - 4 * DAY)
    return run_backtest(Scripted(*[roll] * 7), bars, "1d", initial_balance=1000, taker_rate=0)


def test_the_figures_of_a_known_run(result):
    returns = [0, 100 / 1000, 50 / 1100, -200 / 1150, -100 / 950, -100 / 850, 400 / 750]
    assert result.metrics == approx(
        {
            "net_profit": 150,
            "return_pct": 15,
            "final_balance": 1150,
            "fees": 0,
            "funding": 0,
            "trades": 6,
            "wins": 3,
            "losses": 3,
            "win_rate_pct": 50,
            "profit_factor": 550 / 400,
            "average_trade": 25,
            "average_win": 550 / 3,
            "average_loss": -400 / 3,
            "max_drawdown": 400,
            "max_drawdown_pct": 400 / 11.5,
            "sharpe": mean(returns) / stdev(returns) * sqrt(365),
            "longest_win_streak": 2,
            "longest_loss_streak": 3,
            "average_duration_ms": DAY,
            "longest_duration_ms": DAY,
        }
    )


@pytest.mark.parametrize(
    ("period", "names"),
    [("year", ["2023", "2024"]), ("month", ["2023-12", "2024-01"]), ("week", ["2023-W52", "2024-W01"])],
)
def test_each_period_starts_from_the_equity_that_the_last_one_left(result, period, names):
    table = result.metrics_by(period)
    assert list(table) == [row[0] for row in period_table(result, period)[1]] == names
    assert [each["net_profit"] for each in table.values()] == approx([-50, 200])
    assert [each["return_pct"] for each in table.values()] == approx([-5, 200 / 9.5])
    assert [each["max_drawdown"] for each in table.values()] == approx([200, 200])


def test_figures_without_meaning_are_none_and_print_as_a_dash():
    metrics = run_backtest(Scripted(), make_bars([1] * 5, "1d"), "1d").metrics
    assert metrics["sharpe"] is metrics["profit_factor"] is metrics["win_rate_pct"] is None
    assert dict(summary_rows(metrics))["Sharpe ratio"] == "-"
