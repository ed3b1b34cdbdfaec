"""Finds the last block at or before each of many times, searching for all of them in the same batches.

Each round guesses one block for every time that is still open, by interpolating between the nearest known blocks on
either side of it. A time is settled once those two are neighbours. At a steady block rate that takes two rounds.
"""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import count
from typing import NamedTuple

import msgspec

from ports.chain.rpc import Quantity, Rpc, result_of
from ports.pools import PoolUnreadable

_FIRST_STEP_BACK = 256
_ROUNDS_BEFORE_HALVING = 5  # a chain that halted misleads interpolation, so every other round then halves


class Block(NamedTuple):
    number: int
    time: int  # in seconds


class _Header(msgspec.Struct):
    number: Quantity
    timestamp: Quantity


class BlockFinder:
    def __init__(self, rpc: Rpc) -> None:
        self._rpc = rpc
        self._settled: list[Block] = []  # the last that was found. Newer ones may yet be reorganised

    async def head(self) -> Block:
        return (await self._fetch(["latest"]))[0]

    async def last_blocks(self, times: Sequence[int]) -> list[int | None]:
        """`times` rise. None stands for a time before the chain's first block."""
        head = await self.head()
        if head.time <= times[-1]:
            raise PoolUnreadable(f"the node's newest block is {times[-1] - head.time:,} s before the time to read")
        known = sorted({head, *(block for block in self._settled if block.number < head.number)})
        await self._reach_back(known, times[0])
        on_chain = [time for time in times if time >= known[0].time]
        await self._narrow(known, on_chain[:1] + on_chain[-1:])  # the ends make the guesses between them close
        await self._narrow(known, on_chain)
        found = [_around(known, time)[0] for time in on_chain]
        self._settled = found[-1:]
        return [None] * (len(times) - len(found)) + [block.number for block in found]

    async def _reach_back(self, known: list[Block], time: int) -> None:
        """Not straight to block 0, which some nodes have dropped."""
        while (oldest := known[0]).time > time and oldest.number:
            blocks, seconds = known[-1].number - oldest.number, known[-1].time - oldest.time
            back = max(_FIRST_STEP_BACK, blocks // 4, (oldest.time - time) * blocks // max(seconds, 1))
            known[:0] = await self._fetch([hex(max(oldest.number - back, 0))])

    async def _narrow(self, known: list[Block], times: Sequence[int]) -> None:
        for round_ in count():
            halve = round_ >= _ROUNDS_BEFORE_HALVING and round_ % 2
            guesses = set()
            for time in times:
                low, high = _around(known, time)
                if (span := high.number - low.number) > 1:
                    share = 0.5 if halve else (time + 0.5 - low.time) / (high.time - low.time)
                    guesses.add(low.number + min(max(int(span * share), 1), span - 1))
            if not guesses:
                return
            known += await self._fetch(map(hex, sorted(guesses)))
            known.sort()

    async def _fetch(self, tags: Iterable[str]) -> list[Block]:
        tags = list(tags)
        answers = await self._rpc.batch([("eth_getBlockByNumber", (tag, False)) for tag in tags])
        headers = (result_of(answer, _Header, "a block") for answer in answers)
        blocks = [Block(int(header.number, 16), int(header.timestamp, 16)) for header in headers]
        if any(tag not in ("latest", hex(block.number)) for tag, block in zip(tags, blocks, strict=True)):
            raise PoolUnreadable("the node gave another block than the one asked for")
        return blocks


def _around(known: Sequence[Block], time: int) -> tuple[Block, Block]:
    after = bisect_right(known, time, key=lambda block: block.time)
    return known[after - 1], known[after]
