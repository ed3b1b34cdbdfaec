"""Runs a trader as a task, which stops cleanly and whose failure is not lost."""

import asyncio
from collections.abc import Awaitable
from typing import Self

from livebot.live.trader import Trader


class TraderTask:
    """Runs the trader during an `async with` block, and stops it however that ends."""

    def __init__(self, trader: Trader) -> None:
        self.stopped_cleanly = False
        self.trader = trader

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self.trader.run(), name="trader")  # ends only if it fails
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            if not self._task.done():
                self.stopped_cleanly = await self.trader.stop()
        finally:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def unless_failed(self, work: Awaitable[object]) -> None:
        """Wait for something that only a running trader can finish, or raise the trader's failure."""
        waiting = asyncio.ensure_future(work)
        try:
            await asyncio.wait([self._task, waiting], return_when=asyncio.FIRST_COMPLETED)
            (self._task if self._task.done() else waiting).result()
        finally:
            waiting.cancel()
