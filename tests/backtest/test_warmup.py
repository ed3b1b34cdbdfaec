"""With a direction, as live, a strategy is not called until it has the history that it declares."""

import pytest

from livebot import Bar, Strategy
from livebot.backtest.bar_by_bar import PaperStrategyRunner
from livebot.backtest.run import run_backtest
from livebot.data.load import load_data
from livebot.data.timerange import TimeRange
from livebot.strategy.calls import StrategyInfo
from livebot.strategy.faults import InvalidConfig

START, HOUR = 1_767_225_600_000, 3_600_000  # 2026-01-01
TOO_SHORT = "The data has 5 bars and the warm-up takes 200, so none was traded."


def bars(count):
    return [Bar(START + index * HOUR, 100, 100, 100, 100, 1) for index in range(count)]


class Eager(Strategy):
    warmup_bars = 200

    def init(self, env):
        env.open_long(100, stop_loss=90)

    def on_bar(self, bar, ma, env):
        env.emit_event("average", {"value": ma.ma200})


def test_a_young_coin_is_not_traded_and_a_warning_says_why():
    result = run_backtest(Eager(), bars(5), "1h", "long")
    assert (result.trades, result.events, list(result.equity)) == ([], [], [result.initial_balance] * 5)
    assert result.warnings[0] == TOO_SHORT


def test_the_first_call_has_the_whole_history():
    result = run_backtest(Eager(), bars(201), "1h", "long")
    assert [event.data for event in result.events if event.type == "average"] == [{"value": 100}]
    assert len(result.trades) == 1


def test_the_plain_player_still_calls_init():
    assert len(run_backtest(Eager(), bars(5), "1h").trades) == 1


def test_a_runner_that_is_fed_by_hand_is_held_back_too():
    runner = PaperStrategyRunner(Eager(), "1h", "long")
    for bar in bars(5):
        runner.feed_closed_bar(bar)
    with pytest.raises(RuntimeError, match="in 195 bars"):
        runner.send("go")
    result = runner.finish()
    assert (result.trades, result.warnings) == ([], [TOO_SHORT])


def test_a_note_says_how_much_of_the_range_the_warm_up_takes(tmp_path):
    (tmp_path / "a.csv").write_text("".join(f"{bar.time},100,100,100,100,1\n" for bar in bars(300)))
    span, info = TimeRange.parse("20260102-"), StrategyInfo("", "", warmup_bars=200)
    data = load_data(tmp_path / "a.csv", ["A"], "1h", timerange=span, info=info)["A"]
    assert "the warm-up takes its first 176" in data.notes[0]


@pytest.mark.parametrize(
    "declared", [{"warmup_bars": -1}, {"warmup_bars": 10**9}, {"required_timeframes": {"4h": 10**9}}]
)
def test_a_senseless_warm_up_is_refused(declared):
    with pytest.raises(InvalidConfig, match="from 0 to 1,000,000"):
        run_backtest(type("Odd", (Eager,), declared)(), bars(5), "1h", "long")
