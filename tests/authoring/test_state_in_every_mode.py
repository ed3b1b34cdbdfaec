"""State that a bot would refuse ends a backtest too, with the same words."""

import pytest
from pydantic import BaseModel, Field

from livebot import Strategy, StrategyState, run_backtest
from livebot.strategy.faults import StateError
from livebot.strategy.local import LocalHost
from livebot.testing import make_bars
from tests.support.calls import Caller


class Band(BaseModel):
    upper: float | None = None


class Typed(Strategy):
    class State(StrategyState):
        level: float = 0
        count: int = Field(default=0, ge=0)
        band: Band = Band()
        closes: list[float] = Field(default_factory=list)


def misbehaving(code, base=Typed):
    """It runs the code at a close of 101, and is in order again on the next bar."""

    class Sample(base):
        kept = None

        def on_bar(self, bar, ma, env):
            self.state, self.kept = self.State(), None
            if bar.close == 101:
                exec(code)

        def get_state_snapshot(self):
            return self.kept

        def restore_state_snapshot(self, snapshot):
            self.kept = snapshot

    return Sample


@pytest.mark.parametrize(
    ("code", "problem"),
    [
        ("self.state.level = float('nan')", "state.level is nan"),
        ("self.state.closes.append(float('inf'))", "state.closes.0 is inf"),
        ("self.state.band.upper = float('nan')", "state.band.upper is nan"),
        ("self.state.count = 1.5", "state.count: "),
        ("self.state.count = -1", "state.count: "),
        ("self.state = {}", "self.state is now a dict"),
        ("self.kept = {'low': float('-inf')}", "get_state_snapshot().low is -inf"),
    ],
)
async def test_a_bad_value_is_refused_on_its_bar(code, problem):
    strategy = misbehaving(code)
    assert problem in (await Caller(LocalHost(strategy)).bar(101)).message
    with pytest.raises(StateError, match="2024-01-01 00:01") as refusal:
        run_backtest(strategy(), make_bars([100, 101, 102]), direction="long")
    assert problem in str(refusal.value)


def test_a_fill_callback_is_held_to_it_too():
    class Sample(Typed):
        def on_bar(self, bar, ma, env):
            self.state.level = 0
            env.open_long(10)

        def on_order_fill(self, order, env):
            self.state.level = float("nan")

    with pytest.raises(StateError, match=r"00:00: state\.level is nan"):
        run_backtest(Sample(), make_bars([100, 100]))


def test_a_large_state_is_checked_at_the_end_at_the_latest():
    class Sample(Typed):
        def on_bar(self, bar, ma, env):
            self.state.closes = [bar.close if bar.close == 100 else float("nan")] * 10_000

    with pytest.raises(StateError, match=r"state\.closes\.0 is nan"):
        run_backtest(Sample(), make_bars([100, 101]), direction="long")


def test_the_plain_rules_ask_for_no_snapshot():
    strategy = misbehaving("self.kept = float('inf')", Strategy)
    assert len(run_backtest(strategy(), make_bars([100, 101])).equity) == 2
