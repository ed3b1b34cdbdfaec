"""Makes a declared series' points from a pool's state and swaps."""

from bisect import bisect_left
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import aiohttp

from ports.chain.blocks import BlockFinder
from ports.chain.rpc import Rpc
from ports.chain.v3_pool import V3Pool
from ports.market import PoolPoint
from ports.pools import PoolSource, PoolSwapCandles, PoolUnreadable

_POINTS_PER_PAGE = 100


@dataclass
class _Candle:
    """In the pool's own units."""

    last: int
    least: int
    most: int
    volume: int = 0


class ChainReader:
    """A `PoolReader`. Its first read verifies the chain, the pool and the asset."""

    def __init__(self, rpc: Rpc, source: PoolSource) -> None:
        self._rpc, self._source = rpc, source
        self._blocks = BlockFinder(rpc)
        self._pool: V3Pool | None = None

    async def head_time(self) -> int:
        await self._verified()
        return (await self._blocks.head()).time * 1000

    async def pages(self, boundaries: range) -> AsyncIterator[list[PoolPoint]]:
        read = self._candles if isinstance(self._source, PoolSwapCandles) else self._closes
        boundaries = await self._since_first_price(boundaries)
        for start in range(0, len(boundaries), _POINTS_PER_PAGE):
            yield await read(await self._verified(), boundaries[start : start + _POINTS_PER_PAGE])

    async def _since_first_price(self, boundaries: range) -> range:
        """Skips, to within a page, the time before the pool existed."""
        low, high, probe = 0, len(boundaries), 0
        while high - low > _POINTS_PER_PAGE:
            if await self._states(await self._verified(), boundaries[probe : probe + 1]):
                high = probe
            else:
                low = probe
            probe = (low + high) // 2
        return boundaries[low:]

    async def _verified(self) -> V3Pool:
        self._pool = self._pool or await V3Pool.verified(self._rpc, self._source)
        return self._pool

    async def _states(self, pool: V3Pool, boundaries: range) -> list[tuple[int, int, int]]:
        """Each boundary at which the pool had a price, with its block and that price."""
        blocks = await self._blocks.last_blocks([boundary // 1000 for boundary in boundaries])
        prices = await pool.sqrt_prices(sorted({block for block in blocks if block is not None}))
        states = [
            (time, block, prices[block]) for time, block in zip(boundaries, blocks, strict=True) if block in prices
        ]
        if states and [time for time, _, _ in states] != list(boundaries[-len(states) :]):
            raise PoolUnreadable("the node shows no pool at a block after one that has it")
        return states

    async def _closes(self, pool: V3Pool, boundaries: range) -> list[PoolPoint]:
        return [
            PoolPoint(time, pool.price(price), pool.quote) for time, _, price in await self._states(pool, boundaries)
        ]

    async def _candles(self, pool: V3Pool, boundaries: range) -> list[PoolPoint]:
        step = self._source.step
        states = await self._states(pool, range(boundaries[0] - step, boundaries.stop, step))
        if not states:
            return []
        blocks = [block for _, block, _ in states]
        candles = [_Candle(price, price, price) for _, _, price in states[:-1]]
        async for swaps in pool.swaps(blocks[0] + 1, blocks[-1]):
            for swap in swaps:
                candle = candles[bisect_left(blocks, swap.block) - 1]
                candle.last, candle.volume = swap.sqrt_price, candle.volume + swap.quote_amount
                candle.least, candle.most = min(candle.least, candle.last), max(candle.most, candle.last)
        points = []
        for candle, (opened_at, _, first), (time, block, close) in zip(candles, states, states[1:], strict=False):
            if candle.last != close:  # only swaps move the price, so logs were left out or are of an unknown fork
                raise PoolUnreadable(f"the swaps that the node gives do not lead to the price at block {block:,}")
            low, high = sorted(map(pool.price, (candle.least, candle.most)))
            volume = pool.whole_quote(candle.volume)
            points.append(
                PoolPoint(time, pool.price(close), pool.quote, opened_at, pool.price(first), high, low, volume)
            )
        return points


@asynccontextmanager
async def open_reader(url: str, source: PoolSource) -> AsyncIterator[ChainReader]:
    async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as session:
        yield ChainReader(Rpc(session, url), source)
