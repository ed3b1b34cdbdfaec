"""The fault simulation's random strategy, as a file for the worker. Any command calms it for good."""

import json

from livebot import TypedParameters
from tests.faults.strategy import RandomStrategy


class Restless(RandomStrategy):
    class Params(TypedParameters):
        seed: int
        habits: str  # JSON, since parameters are flat
        warmup: int = 2

    class State(RandomStrategy.State):
        calm: bool = False
        last_bar: int = 0
        bars_repeated: int = 0

    def __init__(self):
        """Parameters are not set until `init`."""

    @property
    def warmup_bars(self):
        return self.params.warmup

    def init(self, env):
        super().__init__(self.params.seed, json.loads(self.params.habits), lambda: not self.state.calm)

    def on_bar(self, bar, ma, env):
        self.state.bars_repeated += bar.time <= self.state.last_bar
        self.state.last_bar = bar.time
        super().on_bar(bar, ma, env)

    def on_external_command(self, command, env):
        self.state.calm = True

    def dashboard(self, env):
        return {"bars_repeated": self.state.bars_repeated}
