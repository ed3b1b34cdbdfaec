"""The account's fills, which can be read only for all coins at once, and at a high weight."""

import asyncio
import sys

from ports.exchange.adapter.parsing import ImpossibleValue
from ports.exchange.connection.messages import Json
from ports.exchange.connection.rate_budget import Priority
from ports.exchange.connection.rest_client import RestClient
from ports.exchange.venues.hyperliquid import rest

_PAGE = 2_000


class FillReader:
    """Callers who wait together share one read. None is given a read that began before it asked."""

    def __init__(self, client: RestClient, account: str) -> None:
        self._client = client
        self._account = account
        self._lock = asyncio.Lock()
        self._begun = self._finished = 0  # the numbers of reads
        self._wanted_since = self._read_since = sys.maxsize
        self._by_coin: dict[str, list[Json]] = {}

    async def read(self, coin: str, since: int) -> list[Json]:
        begun, self._wanted_since = self._begun, min(self._wanted_since, since)
        async with self._lock:
            if self._finished <= begun or since < self._read_since:
                await self._read_all(since)
            return [row for row in self._by_coin.get(coin, ()) if row["time"] >= since]

    async def _read_all(self, since: int) -> None:
        await asyncio.sleep(0)  # for the other symbols of this turn
        since, self._wanted_since = min(self._wanted_since, since), sys.maxsize
        self._begun += 1
        by_coin: dict[str, list[Json]] = {}
        for row in await rest.history(
            self._client, "userFillsByTime", _PAGE, since, Priority.NORMAL, user=self._account
        ):
            if row["time"] < since:
                raise ImpossibleValue(f"{row['time']} as a fill's time")
            by_coin.setdefault(row["coin"].strip(), []).append(row)
        self._by_coin, self._read_since, self._finished = by_coin, since, self._begun
