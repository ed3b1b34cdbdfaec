"""What a backtest keeps or skips for speed must not show."""

import random

import pytest
from pydantic import Field

from livebot import MaValues, Strategy, StrategyState, run_backtest
from livebot.book.averages import mean
from livebot.strategy.faults import StateError
from livebot.testing import make_bars
from tests.support.scripted import random_bars


def test_history_is_right_whatever_was_asked_before_and_done_to_the_answer():
    bars, dice = random_bars(600), random.Random(1)

    class Reader(Strategy):
        def on_bar(self, bar, ma, env):
            index = env.get_bar_index()
            for count in dice.choices([-70, -3, 0, 1, 5, 40, 200, 10**9], k=dice.randrange(3)):
                history = env.get_history(count)
                assert history == bars[max(index - count, 0) : index]
                history.clear()

    assert len(run_backtest(Reader(), bars).equity) == len(bars)


def test_averages_are_the_same_to_the_bit_whenever_they_were_first_read():
    bars, seen = random_bars(3_500), []
    first_reads = {100: 0, 25: 1_500, 1000: 3_400}

    class Reader(Strategy):
        def on_bar(self, bar, ma, env):
            assert isinstance(ma, MaValues)
            index = env.get_bar_index()
            seen.extend((index, n, getattr(ma, f"ma{n}")) for n, first in first_reads.items() if index >= first)

    run_backtest(Reader(), bars)
    closes = [bar.close for bar in bars]
    assert len(seen) == 5_600
    assert all(value == (mean(closes[at + 1 - n : at + 1]) if at + 1 >= n else 0) for at, n, value in seen)


class Flat(StrategyState):
    count: int = Field(default=1, ge=0, strict=True)


class Nested(Flat):
    closes: list[float] = Field(default_factory=list)


class Open(Flat, extra="allow"):
    pass


@pytest.mark.parametrize(
    ("model", "code"),
    [
        (Flat, "self.state.count = -1"),
        (Flat, "self.state.count = 1.0"),
        (Flat, "self.state = None"),
        (Nested, "self.state.closes.append(float('nan'))"),
        (Open, "self.state.other = float('nan')"),
    ],
)
def test_a_state_that_long_stood_still_is_refused_on_the_bar_that_spoils_it(model, code):
    class Sample(Strategy):
        State = model

        def on_bar(self, bar, ma, env):
            if bar.close == 101:
                exec(code)

    with pytest.raises(StateError, match="2024-01-01 00:03"):
        run_backtest(Sample(), make_bars([100, 100, 100, 101, 100]))
