"""Waits that give up quietly."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress


@asynccontextmanager
async def move_on_after(seconds: float | None) -> AsyncIterator[None]:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            yield


async def wait_briefly(event: asyncio.Event, seconds: float) -> None:
    async with move_on_after(seconds):
        await event.wait()


async def poll_until(holds: Callable[[], object], seconds: float | None = None, *, every: float) -> None:
    async with move_on_after(seconds):
        while not holds():  # noqa: ASYNC110 - for what no event tells of
            await asyncio.sleep(every)
