"""Tells flat runners, with one read of the whole account, whether their symbol has fills worth reading.

Each runner reads its fills once after a start. With 500 symbols that alone would take two minutes of the rate budget.
"""

import asyncio

import structlog

from ports.execution import ListsTradedSymbols, LiveExecutionPort, ReadFailed

log = structlog.get_logger()

FEWEST_SYMBOLS = 20  # under this, a read for each costs little more
_GATHER_SECONDS = 0.01


class FillIndex:
    def __init__(self, port: LiveExecutionPort) -> None:
        self._port = port
        self._next: asyncio.Task[set[str] | None] | None = None  # a read that has yet to be sent
        self._since = 0

    async def may_have_fills(self, symbol: str, since: int) -> bool:
        """Runners that ask together share a read. Where the venue cannot say, the answer is yes."""
        if not isinstance(self._port, ListsTradedSymbols):
            return True
        if self._next is None:
            self._next, self._since = asyncio.create_task(self._read(self._port)), since
        self._since = min(self._since, since)
        traded = await asyncio.shield(self._next)
        return traded is None or symbol in traded

    async def _read(self, port: ListsTradedSymbols) -> set[str] | None:
        await asyncio.sleep(_GATHER_SECONDS)
        self._next = None
        try:
            return await port.traded_symbols(self._since)
        except ReadFailed as failure:
            log.warning("read_failed", reason=str(failure))
            return None
