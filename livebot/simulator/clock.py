"""The venue's two clocks, and its timers."""

import asyncio
from collections import deque
from collections.abc import Callable


def loop_clock(epoch: float = 1_798_848_000.0) -> Callable[[], float]:
    """A wall clock that reads `epoch` now and then follows the running loop's time, which may be virtual."""
    loop = asyncio.get_running_loop()
    offset = epoch - loop.time()
    return lambda: offset + loop.time()


class Clock:
    """Wall time judges signatures and rate limits. Market time stamps bars, orders and events, and may run ahead."""

    def __init__(self, source: Callable[[], float], head_start: float = 0) -> None:
        self.seconds = source  # measures lengths of time, so skew does not touch it
        self.skew_ms = 0
        self._market = int((source() + head_start) * 1000)

    def wall(self) -> int:
        return int(self.seconds() * 1000) + self.skew_ms

    def now(self) -> int:
        """Market time. It never goes back, and is never behind the wall clock."""
        self.advance_to(self.wall())
        return self._market

    def tick(self) -> int:
        """Market time, later than any given before, so that changes can be ordered by their stamps."""
        self._market += 1
        return self.now()

    def advance_to(self, time: int) -> None:
        if time > self._market:
            self._market = time

    def later(self, seconds: float, action: Callable[[], object]) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(seconds, action)


class DelayLine:
    """Runs actions after a fixed delay and in order, which timers with equal deadlines do not promise."""

    def __init__(self, clock: Clock, seconds: float) -> None:
        self._clock = clock
        self._seconds = seconds
        self._queue: deque[Callable[[], object]] = deque()

    def put(self, action: Callable[[], object]) -> None:
        if self._seconds:
            self._queue.append(action)
            self._clock.later(self._seconds, lambda: self._queue.popleft()())
        else:
            action()
