"""The leverage of each contract, which OKX gives for up to 20 in one request."""

import asyncio
import math
from functools import partial

from ports.exchange.adapter.cached import Cached
from ports.exchange.connection.ccxt_bridge import word
from ports.exchange.connection.messages import FailureKind, Json, RequestFailed
from ports.exchange.connection.rest_client import RestClient
from ports.exchange.unified.lists import read_page
from ports.execution import MarginMode

_MOST_CONTRACTS = 20
_GATHER_SECONDS = 0.01


class LeverageReader:
    """Callers who ask together share a request."""

    def __init__(self, client: RestClient) -> None:
        self._client = client
        self._gathering: dict[MarginMode, tuple[list[str], Cached[list[Json]]]] = {}

    async def read(self, symbol: str, mode: MarginMode) -> float:
        if mode not in self._gathering or len(self._gathering[mode][0]) == _MOST_CONTRACTS:
            symbols: list[str] = []
            self._gathering[mode] = symbols, Cached(partial(self._read_gathered, symbols, mode), math.inf)
        symbols, shared = self._gathering[mode]
        symbols.append(symbol)
        try:
            legs = await shared.get()
        except RequestFailed as error:
            if error.kind is not FailureKind.STALE_RULES or len(symbols) == 1:
                raise
            legs = await self._read([symbol], mode)  # one contract that the venue has dropped fails them all
        return max(float(leg["lever"]) for leg in legs if leg["instId"] == symbol)

    async def _read_gathered(self, symbols: list[str], mode: MarginMode) -> list[Json]:
        await asyncio.sleep(_GATHER_SECONDS)
        if mode in self._gathering and self._gathering[mode][0] is symbols:
            del self._gathering[mode]
        return await self._read(symbols, mode)

    async def _read(self, symbols: list[str], mode: MarginMode) -> list[Json]:
        call = self._client.ccxt.privateGetAccountLeverageInfo({"instId": ",".join(symbols), "mgnMode": mode})
        return await read_page(self._client, word(call))
