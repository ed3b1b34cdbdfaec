"""An event loop whose clock jumps to the next timer instead of waiting for it."""

import asyncio
import functools
import heapq
from itertools import count


class VirtualLoop(asyncio.SelectorEventLoop):
    """It never looks at a socket, which makes it quick and exactly repeatable."""

    def __init__(self):
        super().__init__()
        self._now = 0.0
        self._timers = []
        self._order = count()

    def time(self):
        return self._now

    def call_soon(self, callback, *args, context=None):
        self._ready.append(handle := asyncio.Handle(callback, args, self, context))
        return handle

    def call_at(self, when, callback, *args, context=None):
        timer = asyncio.TimerHandle(when, callback, args, self, context)
        heapq.heappush(self._timers, (when, next(self._order), timer))
        return timer

    def _run_once(self):
        ready, timers = self._ready, self._timers
        while not ready and not self._stopping:
            if not timers:
                raise RuntimeError("Every task is waiting, and no timer is set.")
            when, _, timer = heapq.heappop(timers)
            if not timer._cancelled:
                self._now = max(self._now, when)
                ready.append(timer)
        while timers and timers[0][0] <= self._now:
            ready.append(heapq.heappop(timers)[2])
        for _ in range(len(ready)):
            handle = ready.popleft()
            if not handle._cancelled:
                handle._run()

    def _timer_handle_cancelled(self, handle):
        pass


def in_virtual_time(test):
    """Turns an async function into a plain one that runs it on a new `VirtualLoop`."""

    @functools.wraps(test)
    def run(*args, **kwargs):
        with asyncio.Runner(loop_factory=VirtualLoop) as runner:
            return runner.run(test(*args, **kwargs))

    return run
