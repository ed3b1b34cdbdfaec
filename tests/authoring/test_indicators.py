"""The `indicators` hook: what it is given, what is read back, and the two dangers that are caught."""

import re
from math import isnan

import numpy as np
import pytest

from livebot import PaperStrategyRunner, Strategy, run_backtest
from livebot.backtest.indicator_audit import LookAhead
from livebot.data.dataset import Candles
from livebot.strategies.trend_follower import TrendFollower, smoothed
from livebot.strategy.local import LocalHost
from livebot.testing import START, MockTradingEnv, StrategyTester, make_bars
from tests.support.calls import Caller


def walk(count):
    closes = 100 * np.exp(np.random.default_rng(1).normal(0, 0.002, count).cumsum())
    return Candles(START + 60_000 * np.arange(count), closes, closes * 1.001, closes * 0.999, closes, np.ones(count))


def computing(formula, read=lambda env: env.get_indicator("x"), **declared):
    class Computing(Strategy):
        def init(self, env):
            self.seen = []

        def indicators(self, bars):
            return {"x": formula(bars)}

        def on_bar(self, bar, ma, env):
            self.seen.append(read(env))

    return type("Computing", (Computing,), declared)()


def ahead(values, bars=1):
    return np.append(values[bars:], [np.nan] * bars)[: len(values)]


def test_values_follow_the_current_bar_and_none_comes_before_the_first():
    strategy = computing(
        lambda bars: bars.close * 2, lambda env: (env.get_indicator("x"), env.get_indicator("x", back=1))
    )
    run_backtest(strategy, make_bars([1, 2, 3]), direction="long")
    assert isnan(strategy.seen[0][1]) and strategy.seen[1:] == [(4, 2), (6, 4)]
    assert type(strategy.seen[1][0]) is float


def test_a_boolean_that_has_no_value_is_false():
    strategy = computing(lambda bars: bars.close > 0, lambda env: env.get_indicator("x", back=1))
    run_backtest(strategy, make_bars([1, 2]))
    assert strategy.seen == [False, True]


def test_the_columns_are_the_data_itself_and_cannot_be_changed():
    candles, given = walk(50), []
    run_backtest(computing(lambda bars: given.append(bars) or bars.close), candles, symbol="ETH/USDT:USDT")
    whole = [bars for bars in given if len(bars) == 50]
    assert [(bars.symbol, bars.resolution) for bars in whole] == [("ETH/USDT:USDT", "1m")]
    assert np.shares_memory(whole[0].close, candles.close) and not whole[0].close.flags.writeable


def test_bar_by_bar_gives_a_backtests_values_even_if_the_hook_keeps_its_columns():
    kept, bars = [], list(walk(1200))
    whole, stepped = (
        computing(lambda bars: kept.append(bars) or np.diff(bars.close, prepend=0), warmup_bars=1) for _ in range(2)
    )
    run_backtest(whole, bars, direction="long")
    runner = PaperStrategyRunner(stepped, direction="long")
    for bar in bars:
        runner.feed_closed_bar(bar)
    assert stepped.seen == whole.seen and len(kept[-1]) == 1000


def test_another_timeframe_keeps_its_delay():
    strategy = computing(
        lambda bars: bars.close, lambda env: env.get_indicator("x", "5m"), required_timeframes={"5m": 2}
    )
    run_backtest(strategy, make_bars([1] * 11), timeframes={"5m": make_bars([7, 8, 9], "5m")})
    assert all(map(isnan, strategy.seen[:5])) and strategy.seen[5:] == [7] * 5 + [8]


def test_the_testing_tools_have_indicators():
    tester = StrategyTester(computing(lambda bars: bars.close + 1))
    tester.bars([1, 2])
    assert tester.strategy.seen == [2, 3]
    assert MockTradingEnv(make_bars([4, 5]), strategy=tester.strategy).get_indicator("x", back=1) == 5


@pytest.mark.parametrize(
    ("formula", "read", "message"),
    [
        (lambda bars: bars.close[1:], None, "'x' needs one value for each of 3 bars"),
        (lambda bars: ["up"] * len(bars), None, "'x' must hold numbers"),
        (lambda bars: bars.close, lambda env: env.get_indicator("y"), "'y' is not an indicator on 1m.*returned 'x'"),
        (lambda bars: bars.close, lambda env: env.get_indicator("x", back=-1), "cannot be -1"),
    ],
)
def test_a_mistake_is_named(formula, read, message):
    with pytest.raises((TypeError, ValueError), match=message):
        run_backtest(computing(formula, read), make_bars([1, 2, 3]))


@pytest.mark.parametrize("count", [400, 30_000])
@pytest.mark.parametrize(
    "formula",
    [
        lambda bars: ahead(bars.close),
        lambda bars: bars.close / bars.close.mean(),
        lambda bars: np.convolve(bars.close, np.ones(5), "same")[: len(bars)],
        lambda bars: (bars.time == START + 333 * 60_000) & (ahead(bars.close) > 0),  # on one bar in all
        lambda bars: bars.close[
            np.minimum(np.searchsorted(bars.time, bars.time // 300_000 * 300_000 + 240_000), len(bars) - 1)
        ],
        lambda bars: bars.volume.cumsum() + ahead(bars.close),
    ],
    ids=["shift", "whole mean", "centred", "rare", "resampled", "cumulative"],
)
def test_look_ahead_is_refused_by_name(formula, count):
    with pytest.raises(LookAhead, match="'x' is refused as look-ahead"):
        run_backtest(computing(formula, warmup_bars=20), walk(count), direction="long")


def test_a_rare_signal_that_looks_ahead_is_found_late_in_a_long_series():
    strategy = computing(lambda bars: (bars.time == START + 23_456 * 60_000) & (ahead(bars.close, 3) > 0))
    with pytest.raises(LookAhead):
        run_backtest(strategy, walk(30_000))


def test_the_advised_warm_up_cures_an_average_that_differs_in_a_bot():
    def warnings(warmup):
        strategy = computing(lambda bars: smoothed(bars.close, 2 / 201), warmup_bars=warmup)
        return run_backtest(strategy, walk(6000), direction="long").warnings

    [warning] = warnings(200)
    assert "'x' on 1m is different on the 201 bars" in warning
    advised = int(re.search(r"Set warmup_bars = (\d+)", warning)[1])
    assert advised <= 2000 and warnings(advised) == []


@pytest.mark.parametrize(("resolution", "count"), [("5m", 1), (None, 0)])
def test_another_timeframe_is_warned_of_only_if_it_is_read(resolution, count):
    strategy = computing(
        lambda bars: smoothed(bars.close, 0.1),
        lambda env: env.get_indicator("x", resolution),
        required_timeframes={"5m": 10},
    )
    warnings = run_backtest(strategy, walk(3000), timeframes={"5m": walk(3000).merged(300_000)}).warnings
    assert len(warnings) == count and all('Set required_timeframes["5m"] = ' in each for each in warnings)


def test_a_running_total_is_said_to_have_no_cure():
    [warning] = run_backtest(computing(lambda bars: bars.volume.cumsum()), walk(3000)).warnings
    assert "does not cure it" in warning


def test_ta_lib_and_pandas_pass_both_checks():
    talib, pandas = pytest.importorskip("talib"), pytest.importorskip("pandas")
    for formula in (
        lambda bars: talib.RSI(bars.close, 14),
        lambda bars: talib.BBANDS(bars.close, 20)[0],
        lambda bars: pandas.Series(bars.close).rolling(50).std(),
    ):
        assert run_backtest(computing(formula, warmup_bars=300), walk(20_000)).warnings == []


async def test_the_trend_follower_takes_the_state_that_its_first_version_saved():
    saved = '{"format":1,"state":{"fast":1.0,"slow":2.0,"atr":0.5,"last_close":3.0},"snapshot":null}'
    reply = await Caller(LocalHost(TrendFollower), state=saved).bar(100.0)
    assert reply.figures["fast"] == 100
