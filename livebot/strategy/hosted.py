"""What every hosted strategy instance needs: a saved state, and the way back to it."""

from contextlib import suppress
from typing import Any

from livebot.strategy.base import BaseStrategy
from livebot.strategy.state_keeper import StateKeeper

Figures = dict[str, str | float | None]


class HostedInstance:
    def __init__(self, strategy: BaseStrategy) -> None:
        self.saved: str | None = None  # the state that a failed call goes back to; None if there is no way back
        self._instance = strategy
        self._keeper = StateKeeper(strategy)

    def restore(self, state: str) -> None:
        self._keeper.restore(state)
        self.saved = state

    def _roll_back(self, attributes: dict[str, Any], *, state: bool = True) -> None:
        vars(self._instance).clear()
        vars(self._instance).update(attributes)
        if state and (saved := self.saved) is not None:
            self.saved = None  # stays so if the restore raises
            self.restore(saved)

    def _undo_dashboard(self, attributes: dict[str, Any]) -> None:
        untouched = False
        with suppress(Exception):
            untouched = self._keeper.save() == self.saved
        with suppress(Exception):  # then the instance is dropped, and the next call makes one from this reply's state
            self._roll_back(attributes, state=not untouched)
