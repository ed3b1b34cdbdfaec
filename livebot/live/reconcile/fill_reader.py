"""Reads fills for the runners, in as few requests as it can.

Each runner reads its fills once after a start. With 500 symbols, a request for each would take minutes of rate budget.
"""

from functools import partial

import structlog

from livebot.live.registry import RunnerRegistry
from ports.execution import Fill, ListsTradedSymbols, LiveExecutionPort, ReadFailed
from ports.shared_reads import Batched

log = structlog.get_logger()

FEWEST_SYMBOLS = 20  # under this, a read for each runner costs little more


class FillReader:
    def __init__(self, port: LiveExecutionPort, registry: RunnerRegistry) -> None:
        self._port, self._registry = port, registry
        self._traded_symbols = Batched(self._read_traded_symbols)
        self._fills: dict[str, Batched[int, tuple[int, list[Fill]]]] = {}

    async def may_have_fills(self, symbol: str, since: int) -> bool:
        """One read of the whole account answers for all symbols. Where the venue cannot say, the answer is yes."""
        if self._is_small or not isinstance(self._port, ListsTradedSymbols):
            return True
        traded = await self._traded_symbols.ask(since)
        return traded is None or symbol in traded

    async def fills(self, symbol: str, since: int) -> list[Fill]:
        """The venue lists both sides' fills together, so a symbol's long and short runners share a read."""
        if self._is_small or len(self._registry.of(symbol)) < 2:
            return await self._port.fills(symbol, since)
        if symbol not in self._fills:
            self._fills[symbol] = Batched(partial(self._read_fills, symbol))
        start, fills = await self._fills[symbol].ask(since)
        return fills if start == since else [fill for fill in fills if fill.time >= since]

    @property
    def _is_small(self) -> bool:
        return len(self._registry.by_symbol) < FEWEST_SYMBOLS

    async def _read_fills(self, symbol: str, starts: list[int]) -> tuple[int, list[Fill]]:
        return min(starts), await self._port.fills(symbol, min(starts))

    async def _read_traded_symbols(self, starts: list[int]) -> set[str] | None:
        assert isinstance(self._port, ListsTradedSymbols)
        try:
            return await self._port.traded_symbols(min(starts))
        except ReadFailed as failure:
            log.warning("read_failed", reason=str(failure))
            return None
