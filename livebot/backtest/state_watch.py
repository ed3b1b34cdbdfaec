"""Holds a backtest's strategy to the rules for state that a bot applies whenever it saves."""

from livebot.strategy.base import Strategy, overrides
from livebot.strategy.state import StateKeeper, StrategyState

_BYTES_A_CALL = 256


class StateWatch:
    """A small state is checked after every call. A larger one is checked less often, to cost no more a call."""

    def __init__(self, strategy: Strategy) -> None:
        self.can_change = strategy.State is not StrategyState or overrides(strategy, "get_state_snapshot")
        self.check_now = StateKeeper(strategy).check
        self._calls_to_skip = 0

    def after_call(self) -> None:
        if self._calls_to_skip:
            self._calls_to_skip -= 1
        else:
            self._calls_to_skip = self.check_now() // _BYTES_A_CALL
