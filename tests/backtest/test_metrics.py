import subprocess
import sys
from math import sqrt
from statistics import mean, stdev

import numpy as np
import pytest
from pytest import approx

from livebot import Bar, run_backtest
from livebot.backtest.buy_and_hold import buy_and_hold
from livebot.backtest.result import BacktestResult
from livebot.backtest.tables import group_table, period_table, summary_rows
from livebot.data.dataset import Candles, SymbolData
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
            "round_trips": 6,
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
            "sortino": mean(returns) / sqrt(mean(min(each, 0) ** 2 for each in returns)) * sqrt(365),
            "calmar": (1.15 ** (365 / 7) - 1) / (400 / 1150),
            "buy_and_hold_pct": 15,
            "exposure_pct": 600 / 7,
            "under_water_pct": 300 / 7,
            "longest_under_water_ms": 3 * DAY,
            "average_mae_pct": mean([0, 0, 20 / 1.15, 10 / 0.95, 10 / 0.85, 0]),
            "max_mae_pct": 20 / 1.15,
            "average_mfe_pct": mean([10, 5 / 1.1, 0, 0, 0, 40 / 0.75]),
            "max_mfe_pct": 40 / 0.75,
            "liquidated": False,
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


def ladder(env):
    for price in (99, 98, 97):
        env.place_limit_order(
            "buy", price, price, stop_loss=90, take_profit=98.5 if price < 99 else 120, tag=f"at {price}"
        )


def test_a_ladders_rungs_are_one_round_trip():
    result = run_backtest(Scripted(ladder), make_bars([100, 96, 99, 89]), direction="long", maker_rate=0, taker_rate=0)
    counts = [result.metrics[key] for key in ("trades", "round_trips", "wins", "losses", "longest_win_streak")]
    assert counts == [3, 1, 0, 1, 0]
    by_reason, by_tag = result.metrics_by("exit_reason"), result.metrics_by("tag")
    assert {name: each["net_profit"] for name, each in by_reason.items()} == approx({"stop_loss": -9, "take_profit": 2})
    assert {name: each["net_profit"] for name, each in by_tag.items()} == approx(
        {"at 97": 1.5, "at 98": 0.5, "at 99": -9}
    )


def test_rungs_that_fill_on_the_bar_that_stops_them_are_one_round_trip():
    result = run_backtest(Scripted(ladder), make_bars([100, 98.6, 89]), direction="long")
    assert (result.metrics["trades"], result.metrics["round_trips"]) == (3, 1)


def test_a_table_folds_its_rarest_tags_into_one_row():
    def roll(env):
        env.close_all_positions()
        env.open_long(100, tag=f"tag {env.get_bar_index()}")

    _, rows = group_table(run_backtest(Scripted(*[roll] * 30), make_bars([100] * 31)).trades, "tag")
    assert (len(rows), rows[-1][:2]) == (20, ["(11 others)", "11"])


def minutes(*prices):
    return [Bar(START + index * 60_000, *each, 1) for index, each in enumerate(prices)]


@pytest.mark.parametrize("direction", [None, "net"])
@pytest.mark.parametrize(
    ("enter", "mae", "mfe"),
    [
        (lambda env: env.open_long(1000, take_profit=115), 10, 15),  # neither the 50 before it, nor the 130 after
        (lambda env: env.open_short(1000, stop_loss=112), 12, 10),
        (lambda env: env.place_limit_order("buy", 96, 1000, take_profit=108), 6.25, 12.5),  # the 105 may be earlier
    ],
)
def test_excursions_count_only_prices_that_came_while_the_trade_was_open(enter, mae, mfe, direction):
    bars = minutes((100, 150, 50, 100), (100, 105, 90, 97), (97, 104, 95, 103), (103, 130, 102, 120))
    metrics = run_backtest(Scripted(enter), bars, direction=direction).metrics
    assert (metrics["max_mae_pct"], metrics["max_mfe_pct"]) == approx((mae, mfe))


def test_excursions_of_overlapping_trades_agree_with_a_plain_scan():
    random = np.random.default_rng(1)
    closes = 100 + random.normal(0, 1, 200).cumsum()

    def step(env):
        if (held := env.get_position_list()) and random.random() < 0.4:
            env.close_position(held[random.integers(len(held))].id)
        env.open_long(10)

    result = run_backtest(Scripted(*[step] * 199), make_bars(closes.tolist()), slippage=0.001)
    for trade, mfe in zip(result.trades, result.excursions.mfe_pct, strict=True):
        seen = closes[(trade.entry_time - START) // 60_000 : (trade.exit_time - START) // 60_000 + 1]
        assert mfe == approx(max(seen.max() / trade.entry_price - 1, 0) * 100)


def test_drawdown_runs_from_the_peak_before_a_bar_to_its_worst_price():
    times = [START, START + DAY, START + 2 * DAY]
    metrics = BacktestResult([], [], times, [110, 200, 190], 100, 190, worst_equity=[100, 88, 185]).metrics
    assert (metrics["max_drawdown"], metrics["max_drawdown_pct"]) == approx((22, 20))


def test_buy_and_hold_keeps_cash_for_a_symbol_that_starts_late():
    early, late = make_bars([10, 20, 30], "1d"), make_bars([4, 2], "1d", START + DAY)
    data = {"A": SymbolData(Candles.of(early)), "B": SymbolData(Candles.of(late))}
    assert buy_and_hold(data, [bar.time for bar in early]).tolist() == [1, 1.5, 1.75]


def test_totals_load_no_heavy_library():
    code = "import sys, livebot.totals; sys.exit(bool({'numpy', 'polars'} & sys.modules.keys()))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
