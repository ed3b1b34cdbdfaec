"""Short-lived work whose failure stays with the runner that started it."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from inspect import CORO_CREATED, getcoroutinestate
from typing import Any, TypeVar

Result = TypeVar("Result")
Work = Coroutine[Any, Any, None]

_IDLE_TASKS_KEPT = 2


class Tasks:
    """A task that has finished its work waits for more, since waking one is much quicker than making one."""

    def __init__(self) -> None:
        self._work: dict[Work, Callable[[BaseException], None]] = {}  # unfinished, and who hears of its failure
        self._tasks: dict[asyncio.Task[None], None] = {}
        self._idle: list[asyncio.Future[Work]] = []
        self._empty = asyncio.Event()
        self._closed = False

    def __bool__(self) -> bool:
        return bool(self._work)

    def start(self, work: Work, on_error: Callable[[BaseException], None]) -> None:
        if self._closed:
            work.close()
            return
        self._work[work] = on_error
        if self._idle:
            self._idle.pop().set_result(work)
        else:
            task = asyncio.create_task(self._serve(work))
            self._tasks[task] = None
            task.add_done_callback(self._tasks.pop)

    async def drained(self) -> None:
        while self._work:
            self._empty.clear()
            await self._empty.wait()

    def close(self) -> None:
        """Cancel them all, and start no more."""
        self._closed = True
        for task in self._tasks:
            task.cancel()
        for work in [work for work in self._work if getcoroutinestate(work) == CORO_CREATED]:
            work.close()
            self._finish(work)

    async def _serve(self, work: Work) -> None:
        while True:
            try:
                await work
            except Exception as error:
                self._work[work](error)
            finally:
                self._finish(work)
            if self._closed or len(self._idle) >= _IDLE_TASKS_KEPT:
                return
            self._idle.append(more := asyncio.get_running_loop().create_future())
            try:
                work = await more
            finally:
                if more.cancelled():
                    self._idle.remove(more)

    def _finish(self, work: Work) -> None:
        del self._work[work]
        if not self._work:
            self._empty.set()


async def all_of(reads: Iterable[Awaitable[Result]]) -> list[Result]:
    """Run reads side by side. If one fails, the others still finish before its error is raised."""
    results = []
    for result in await asyncio.gather(*reads, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        results.append(result)
    return results


async def wait_briefly(event: asyncio.Event, seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
