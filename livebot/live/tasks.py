"""Short-lived tasks whose failure stays with the runner that started them."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, TypeVar

Result = TypeVar("Result")


class Tasks:
    def __init__(self) -> None:
        self._running: dict[asyncio.Task[None], Callable[[BaseException], None]] = {}
        self._empty = asyncio.Event()
        self._closed = False

    def __bool__(self) -> bool:
        return bool(self._running)

    def start(self, work: Coroutine[Any, Any, None], on_error: Callable[[BaseException], None]) -> None:
        if self._closed:
            work.close()
            return
        task = asyncio.get_running_loop().create_task(work)
        self._running[task] = on_error
        task.add_done_callback(self._finished)

    async def drained(self) -> None:
        while self._running:
            self._empty.clear()
            await self._empty.wait()

    def close(self) -> None:
        """Cancel them all, and start no more."""
        self._closed = True
        for task in self._running:
            task.cancel()

    def _finished(self, task: asyncio.Task[None]) -> None:
        on_error = self._running.pop(task)
        if not task.cancelled() and (error := task.exception()):
            on_error(error)
        if not self._running:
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
