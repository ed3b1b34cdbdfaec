"""The block search finds the right blocks on chains of any rhythm, in few requests."""

from bisect import bisect_right
from itertools import accumulate
from random import Random

import msgspec
import pytest

from ports.chain.blocks import BlockFinder
from ports.pools import PoolUnreadable

RHYTHMS = {  # the seconds from one block to the next, and the most requests for a hundred times
    "steady": (lambda dice: 2, 7),
    "missed slots": (lambda dice: 24 if dice.random() < 0.01 else 12, 10),
    "several a second": (lambda dice: int(dice.random() < 0.25), 26),
    "halting": (lambda dice: 7200 if dice.random() < 0.0001 else 1, 16),
}


class Node:
    def __init__(self, times):
        self.times, self.requests = times, 0

    async def batch(self, calls):
        self.requests += -(-len(calls) // 100)
        numbers = (len(self.times) - 1 if tag == "latest" else int(tag, 16) for _, (tag, _) in calls)
        return [msgspec.json.encode({"number": hex(n), "timestamp": hex(self.times[n])}) for n in numbers]


@pytest.mark.parametrize("rhythm", RHYTHMS)
async def test_it_agrees_with_a_search_of_every_block(rhythm):
    dice, (gap, most) = Random(1), RHYTHMS[rhythm]
    node = Node([0, *accumulate((gap(dice) for _ in range(300_000)), initial=1_600_000_000)])
    finder, times = BlockFinder(node), range(node.times[-1] - 60_001, node.times[-1] - 1, 60)

    found = [block for start in range(0, 1000, 100) for block in await finder.last_blocks(times[start : start + 100])]

    assert found == [bisect_right(node.times, time) - 1 for time in times]
    assert node.requests <= 10 * most


async def test_a_time_before_the_chain_has_no_block_and_one_at_its_head_is_not_known_yet():
    finder = BlockFinder(Node([100, 110, 120]))

    assert await finder.last_blocks([99, 100, 119]) == [None, 0, 1]
    with pytest.raises(PoolUnreadable, match="newest block"):
        await finder.last_blocks([120])
