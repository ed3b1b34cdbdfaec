"""The fault simulation's random strategy, as a file for the worker. Any command calms it for good, and
"leave" also closes what it holds.
"""

import json

from livebot import TypedParameters
from tests.faults.strategy import RandomStrategy


class Restless(RandomStrategy):
    class Params(TypedParameters):
        seed: int
        habits: str  # JSON, since parameters are flat
        warmup: int = 2
        acts_every: int = 1  # ms; it only counts the bars that open at other times

    class State(RandomStrategy.State):
        calm: bool = False
        last_bar: int = 0
        bars_repeated: int = 0
        bars: int = 0
        closes: float = 0

    def __init__(self):
        """Parameters are not set until `init`."""

    @property
    def warmup_bars(self):
        return self.params.warmup

    def init(self, env):
        habits = json.loads(self.params.habits) | {"longest_call": 0, "hang": 0}  # both need virtual time
        super().__init__(self.params.seed, habits, lambda: not self.state.calm, lambda runner: None)

    def on_bar(self, bar, ma, env):
        self.state.bars_repeated += bar.time <= self.state.last_bar
        self.state.last_bar = bar.time
        self.state.bars += 1
        self.state.closes += bar.close
        if not bar.time % self.params.acts_every:
            super().on_bar(bar, ma, env)

    def on_external_command(self, command, env):
        self.state.calm = True
        if command == "leave":
            env.cancel_all_orders()
            env.close_all_positions()

    def dashboard(self, env):
        return {name: getattr(self.state, name) for name in ("bars_repeated", "bars", "closes")}
