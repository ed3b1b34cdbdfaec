"""A time limit that runs only while this process does."""

import asyncio
import math
from collections.abc import Callable

_TICK_SECONDS = 0.1


class Deadline:
    """It counts ticks and not the clock, so a freeze of any length, such as a paused machine, uses up one tick."""

    def __init__(self, on_expiry: Callable[[], None]) -> None:
        self._on_expiry = on_expiry
        self._timer: asyncio.TimerHandle | None = None
        self.expired = False

    def start(self, seconds: float) -> None:
        self.stop()
        ticks = math.ceil(seconds / _TICK_SECONDS)
        self._tick(ticks, seconds / ticks)

    def stop(self) -> None:
        self.expired = False
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _tick(self, left: int, seconds: float) -> None:
        if left:
            self._timer = asyncio.get_running_loop().call_later(seconds, self._tick, left - 1, seconds)
        else:
            self.expired = True
            self._on_expiry()
