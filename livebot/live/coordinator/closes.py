"""Tells when a close is complete: every runner has its bar, or the wait for the last ones is over."""

from collections.abc import Callable
from functools import partial

from livebot.live.close_barrier import CloseBarrier
from livebot.live.registry import RunnerRegistry


class CloseWatch:
    def __init__(self, registry: RunnerRegistry) -> None:
        self.newest = -1  # when the bars of the last complete close opened
        self._registry = registry
        self._barrier = CloseBarrier()
        self._arrived: dict[str, int] = {}  # by runner
        self._awaited = -1
        self._on_close: Callable[[], None] | None = None

    def begin(self, on_close: Callable[[], None]) -> None:
        """Call it once the runners have their history, or a close would be complete without some of them."""
        self._on_close = on_close
        for symbol in list(self._registry.by_symbol):
            self.look_at(symbol)

    def look_at(self, symbol: str) -> None:
        for runner in self._registry.of(symbol) if self._on_close else ():
            bar = runner.history.newest
            if bar and runner.history.loaded and self._arrived.get(runner.name) != bar.time:
                self._arrived[runner.name] = bar.time
                self._barrier.arrived(runner.name, bar.time)
                self._await(bar.time)

    def close(self) -> None:
        self._on_close = None
        self._barrier.close()

    def _await(self, time: int) -> None:
        if time > self._awaited:
            self._awaited = time
            expected = (each.name for each in self._registry if each.history.loaded and not each.view.feed_fault)
            self._barrier.wait(time, expected, partial(self._complete, time))

    def _complete(self, time: int) -> None:
        if self._on_close and time > self.newest:
            self.newest = time
            self._on_close()
