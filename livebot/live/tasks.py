"""Short-lived work whose failure stays with the runner that started it."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, TypeVar

Result = TypeVar("Result")
Work = Coroutine[Any, Any, None]


class BackgroundTasks:
    """Unlike in a `TaskGroup`, one task's failure is reported and does not cancel the others."""

    def __init__(self, on_error: Callable[[BaseException], None]) -> None:
        self._on_error = on_error
        self._loop = asyncio.get_running_loop()
        self._tasks: dict[asyncio.Task[None], None] = {}  # ordered, so that a simulation replays exactly
        self._closed = False

    def __bool__(self) -> bool:
        return bool(self._tasks)

    def start(self, work: Work) -> None:
        if self._closed:
            work.close()
        else:
            task = self._loop.create_task(work)
            self._tasks[task] = None
            task.add_done_callback(self._finish)

    async def drained(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

    def close(self) -> None:
        """Cancel them all, and start no more."""
        self._closed = True
        for task in self._tasks:
            task.cancel()

    def _finish(self, task: asyncio.Task[None]) -> None:
        del self._tasks[task]
        if not task.cancelled() and (error := task.exception()):
            self._on_error(error)


async def all_of(reads: Iterable[Awaitable[Result]]) -> list[Result]:
    """Run reads side by side. If one fails, the others still finish before its error is raised."""
    results = []
    for result in await asyncio.gather(*reads, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        results.append(result)
    return results
