"""Checks in a backtest that the strategy's state could be saved, as a bot would have to."""

from operator import is_

from livebot.strategy.base import BaseStrategy, overrides
from livebot.strategy.state import StrategyState
from livebot.strategy.state_keeper import StateKeeper

_BYTES_A_CALL = 256
_IMMUTABLE = frozenset({bool, int, float, str, type(None)})


class StateWatch:
    """A small state is checked after every call. A larger one is checked less often, to cost no more a call."""

    def __init__(self, strategy: BaseStrategy) -> None:
        self._strategy = strategy
        self._has_snapshot = overrides(strategy, "get_state_snapshot")
        self.can_change = strategy.State is not StrategyState or self._has_snapshot
        self.check_now = StateKeeper(strategy).check
        self._calls_to_skip = 0
        # The state that passed last, and its values, if it can change only by having them replaced.
        self._passed: object = object()
        self._passed_values: tuple[object, ...] = ()

    def after_call(self) -> None:
        if self._calls_to_skip:
            self._calls_to_skip -= 1
            return
        state = self._strategy.state
        if state is self._passed and all(map(is_, state.__dict__.values(), self._passed_values)):
            return
        self._calls_to_skip = self.check_now() // _BYTES_A_CALL
        values = tuple(state.__dict__.values())
        if not self._has_snapshot and state.__pydantic_extra__ is None and _IMMUTABLE.issuperset(map(type, values)):
            self._passed, self._passed_values = state, values
