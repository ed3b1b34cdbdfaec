"""The sync lock, which serialises every change to a runner and the sync pass that follows it."""

from collections.abc import Callable
from types import TracebackType


class SyncLock:
    """Every change to a runner happens in a `with lock:` block, which holds no `await` and ends in a sync pass.

    One pass runs at a time. A block that is entered during a pass only has the pass run again. A fault in either
    is reported and goes no further, so it stays with this runner.
    """

    def __init__(
        self, begin: Callable[[], None], sync: Callable[[], None], on_error: Callable[[BaseException], None]
    ) -> None:
        self._begin, self._sync, self.on_error = begin, sync, on_error
        self._depth = 0
        self._changed = False

    def __enter__(self) -> None:
        if not self._depth:
            self._begin()
        self._depth += 1

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> bool:
        self._changed = True
        try:
            if isinstance(error, Exception):
                self.on_error(error)
            while self._changed and self._depth == 1:
                self._changed = False
                self._sync()
        except Exception as fault:
            self.on_error(fault)
        finally:
            self._depth -= 1
        return isinstance(error, Exception)
