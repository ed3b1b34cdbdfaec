"""One read shared by many callers, so that an account-wide answer is fetched once for 500 symbols."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from ports.execution import ReadFailed

T = TypeVar("T")

_FAILURE_LIFE = 0.25  # long enough for all who queued behind a failed read to get the same error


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
