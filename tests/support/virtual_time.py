"""An event loop whose clock jumps to the next timer instead of waiting for it."""

import asyncio
import functools
import selectors


class _Jump(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        if timeout is None:
            raise RuntimeError("Every task is waiting, and no timer is set.")
        self.now += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._jump = _Jump()
        super().__init__(self._jump)
        self._clock_resolution = 1e-6  # a month in, a float cannot hold a nanosecond's step

    def time(self):
        return self._jump.now


def in_virtual_time(test):
    """Turns an async function into a plain one that runs it on a new `VirtualLoop`."""

    @functools.wraps(test)
    def run(*args, **kwargs):
        with asyncio.Runner(loop_factory=VirtualLoop) as runner:
            return runner.run(test(*args, **kwargs))

    return run
