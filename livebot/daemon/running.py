"""Runs a trader as a task, which stops cleanly and whose failure is not lost."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager

from livebot.live.trader import Trader


@asynccontextmanager
async def trading(trader: Trader) -> AsyncIterator[asyncio.Task[None]]:
    """Run the trader during the block, and stop it cleanly however that ends. Its task ends only if it fails."""
    running = asyncio.create_task(trader.run(), name="trader")
    try:
        yield running
    finally:
        try:
            if not running.done():
                await trader.stop()
        finally:
            running.cancel()
            await asyncio.wait([running])


async def unless_failed(running: asyncio.Task[None], work: Awaitable[object]) -> None:
    """Wait for something that only a running trader can finish, or raise the trader's failure."""
    waiting = asyncio.ensure_future(work)
    try:
        await asyncio.wait([running, waiting], return_when=asyncio.FIRST_COMPLETED)
        (running if running.done() else waiting).result()
    finally:
        waiting.cancel()
