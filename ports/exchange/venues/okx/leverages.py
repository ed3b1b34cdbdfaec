"""The leverage of each contract, which OKX gives for up to 20 in one request."""

from functools import partial
from typing import get_args

from ports.exchange.connection.ccxt_bridge import word
from ports.exchange.connection.messages import FailureKind, Json, RequestFailed
from ports.exchange.connection.rest_client import RestClient
from ports.exchange.unified.lists import read_page
from ports.execution import MarginMode
from ports.shared_reads import Batched

_MOST_CONTRACTS = 20


class LeverageReader:
    def __init__(self, client: RestClient) -> None:
        self._client = client
        self._batches = {mode: Batched(partial(self._read, mode), _MOST_CONTRACTS) for mode in get_args(MarginMode)}

    async def read(self, symbol: str, mode: MarginMode) -> float:
        try:
            legs = await self._batches[mode].ask(symbol)
        except RequestFailed as error:
            if error.kind is not FailureKind.STALE_RULES:
                raise
            legs = await self._read(mode, [symbol])  # one contract that the venue has dropped fails them all
        return max(float(leg["lever"]) for leg in legs if leg["instId"] == symbol)

    async def _read(self, mode: MarginMode, symbols: list[str]) -> list[Json]:
        call = self._client.ccxt.privateGetAccountLeverageInfo({"instId": ",".join(symbols), "mgnMode": mode})
        return await read_page(self._client, word(call))
