"""One read shared by many callers, so that 500 symbols do not each spend the rate budget on the same answer."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Generic, TypeVar

from ports.execution import ReadFailed

T = TypeVar("T")
Q = TypeVar("Q")

_FAILURE_LIFE = 0.25  # long enough for all who queued behind a failed read to get the same error
_GATHER_SECONDS = 0.01


class Cached(Generic[T]):
    def __init__(self, read: Callable[[], Awaitable[T]], seconds: float) -> None:
        self._read = read
        self._seconds = seconds
        self._lock = asyncio.Lock()
        self._changes = 0
        self._expires = -math.inf
        self._result: T | ReadFailed = ReadFailed()

    async def get(self) -> T:
        now = asyncio.get_running_loop().time
        async with self._lock:
            if now() >= self._expires:
                changes = self._changes
                try:
                    self._result, life = await self._read(), self._seconds
                except ReadFailed as error:
                    self._result, life = error, _FAILURE_LIFE
                self._expires = now() + life if changes == self._changes else -math.inf
            if isinstance(self._result, ReadFailed):
                raise self._result
            return self._result

    def outdate(self) -> None:
        """No later caller gets the answer of a read that began before now."""
        self._changes += 1
        self._expires = -math.inf


class Batched(Generic[Q, T]):
    """Callers who ask together share one read of all their questions. It begins after the last has asked."""

    def __init__(self, read: Callable[[list[Q]], Awaitable[T]], most: float = math.inf) -> None:
        self._read, self._most = read, most
        self._open: tuple[list[Q], Cached[T]] | None = None

    async def ask(self, question: Q) -> T:
        if self._open is None or len(self._open[0]) >= self._most:
            questions: list[Q] = []
            self._open = questions, Cached(partial(self._read_batch, questions), math.inf)
        questions, answer = self._open
        questions.append(question)
        return await answer.get()

    async def _read_batch(self, questions: list[Q]) -> T:
        await asyncio.sleep(_GATHER_SECONDS)
        if self._open and self._open[0] is questions:
            self._open = None
        return await self._read(questions)
