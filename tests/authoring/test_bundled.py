"""Each bundled strategy does what its first line says, on a few bars made for the purpose."""

import pytest
from pytest import approx

from livebot import Bar, run_backtest
from livebot.strategies import rsi_reversion
from livebot.strategies.breakout import Breakout
from livebot.strategies.dca_grid import DcaGrid
from livebot.strategies.dip_ladder import DipLadder
from livebot.strategies.oi_short_ladder import OiShortLadder
from livebot.strategies.trend_follower import TrendFollower
from livebot.strategy.adapter import strategy_of

HOUR = 3_600_000


def bars_through(closes, start=0, step=HOUR, volumes=None):
    opens = [closes[0], *closes[:-1]]
    return [
        Bar(start + index * step, first, max(first, last), min(first, last), last, (volumes or {}).get(index, 1))
        for index, (first, last) in enumerate(zip(opens, closes, strict=True))
    ]


def test_the_dip_ladder_takes_its_profit_above_the_average_entry():
    params = {"rungs": 3, "step_pct": 1, "take_profit_pct": 2}
    trades = run_backtest(DipLadder(), bars_through([100, 97.5, 102]), "1h", "long", params=params).trades
    average = 2 / (1 / 99 + 1 / 98)
    assert [(trade.entry_price, trade.exit_price) for trade in trades] == [
        approx((99, average * 1.02)),
        approx((98, average * 1.02)),
    ]


def test_the_dca_grid_sells_in_steps_above_the_average_entry_as_maker():
    params = {"size_usd": 99, "size_factor": 196 / 99, "step_pct": 1, "exit_step_pct": 1}
    result = run_backtest(DcaGrid(), bars_through([100, 97.5, 102]), "1h", "long", params=params)
    average = (99 + 2 * 98) / 3
    assert [trade.exit_reason for trade in result.trades] == ["exit_1", "exit_1", "exit_2"]
    assert [trade.size_usd / trade.entry_price for trade in result.trades] == approx([1, 0.5, 1.5])
    assert result.metrics["fees"] == approx(3 * average * (1 + 1.015) * 0.0002)


@pytest.mark.parametrize(("direction", "sign"), [("long", 1), ("short", -1)])
def test_the_breakout_scales_out_twice_and_trails_the_rest(direction, sign):
    closes = [100 + sign * move for move in [0, 0, 0, 0.5, 1.2, 2.2, 6, 0]]
    trades = run_backtest(Breakout(), bars_through(closes), "1h", direction, params={"range_bars": 2}).trades
    assert [trade.exit_reason for trade in trades] == ["scale_out_1", "scale_out_2", "trailing_stop"]
    assert [trade.size_usd for trade in trades] == approx([200] * 3)
    assert trades[0].entry_price == approx(100 + sign * 0.05)


def test_the_trend_follower_flips_sides_and_trails():
    closes = [100] * 40 + [101, 102, 103, 102, 101, 100, 99, 98]
    params = {"fast": 2, "slow": 4, "atr_period": 2, "trail_atrs": 10}
    flipped = run_backtest(TrendFollower(), bars_through(closes), "1h", "net", params=params).trades
    assert [(trade.side, trade.exit_reason) for trade in flipped] == [("long", "crossing"), ("short", "end_of_data")]
    assert flipped[0].exit_time == flipped[1].entry_time
    (trailed,) = run_backtest(
        TrendFollower(), bars_through(closes), "1h", "long", params=params | {"trail_atrs": 1}
    ).trades
    assert trailed.exit_reason == "trailing_stop" and trailed.exit_price > trailed.entry_price


@pytest.mark.parametrize(("oi", "volume", "sides"), [(1050, 5, ["short"]), (1000, 5, []), (1050, 1, []), (None, 5, [])])
def test_the_short_ladder_needs_open_interest_and_volume(oi, volume, sides):
    bars = bars_through([100, 100, 100, 102, 102.6, 99], volumes={3: volume})
    result = run_backtest(
        OiShortLadder(),
        bars,
        "1h",
        "short",
        params={"lookback_bars": 2},
        aux={"oi": {bar.time: 1000 for bar in bars} | {3 * HOUR: oi}},
        volume_24h={bar.time: 1e9 for bar in bars},
    )
    assert [trade.side for trade in result.trades if trade.exit_reason == "take_profit"] == sides
    assert len(result.trades) == len(sides)


@pytest.mark.parametrize(("drift", "exits"), [(-1, ["funding_turned"]), (1, [])])
def test_the_funding_strategy_takes_the_paid_side_only_with_the_trend(drift, exits):
    pytest.importorskip("talib")
    from livebot.strategies.funding_carry import FundingCarry

    result = run_backtest(
        FundingCarry(),
        bars_through([100] * 12, start=40 * HOUR),
        "1h",
        "short",
        params={"trend_period": 3},
        funding=[(32 * HOUR, 0.001), (48 * HOUR, -0.003)],
        timeframes={"4h": bars_through([100 + drift * (index - 9) for index in range(10)], step=4 * HOUR)},
    )
    assert [trade.exit_reason for trade in result.trades] == exits


def test_the_rsi_example_buys_each_dip_once():
    strategy = strategy_of(rsi_reversion, "rsi")()
    closes = [100, 100, 100, 99, 96, 95, 94, 95, 96, 95.5, 95, 96, 97]
    trades = run_backtest(strategy, bars_through(closes), "1h", "long", params={"period": 2}).trades
    assert [(trade.entry_price, trade.exit_reason) for trade in trades] == [(99, "stop_loss"), (95, "recovered")]
    assert strategy.state.stopped_out == 1
