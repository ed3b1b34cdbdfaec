"""The venue's conditional-order slots, shared among runners. Stops come first, then entries, then take-profits."""

from collections import defaultdict
from collections.abc import Callable
from itertools import islice

from ports.execution import VenueTraits

Wake = Callable[[], None]


class SlotPool:
    def __init__(self, capacity: int) -> None:
        # Some stay free, so that a stop can be replaced by placing the new one first.
        self._capacity = capacity - max(1, capacity // 40)
        self._strangers = 0  # held by orders that are not this bot's
        self._claims: dict[Wake, tuple[int, int]] = {}
        self._stops = self._take_profits = 0
        self._waiting: dict[Wake, None] = {}

    def room_for(self, runner: Wake) -> tuple[int, int]:
        """The slots that its stops and entries may claim, and how many of them other runners' take-profits hold."""
        stops, take_profits = self._claims.get(runner, (0, 0))
        return self._capacity - self._strangers - self._stops + stops, self._take_profits - take_profits

    def claim(self, runner: Wake, stops: int, take_profits: int, *, wants_more: bool) -> None:
        before = self._claims.pop(runner, (0, 0))
        if stops or take_profits:
            self._claims[runner] = (stops, take_profits)
        self._stops += stops - before[0]
        self._take_profits += take_profits - before[1]
        self._waiting.pop(runner, None)
        if stops > before[0] or take_profits > before[1]:
            self._evict()
        if stops < before[0] or take_profits < before[1]:
            self._offer()
        if wants_more:
            self._waiting[runner] = None

    def count_strangers(self, count: int) -> None:
        before, self._strangers = self._strangers, count
        if count > before:
            self._evict()
        elif count < before:
            self._offer()

    def found_full(self) -> None:
        """The venue has no slot left, whatever the count said. The next reconciliation counts again."""
        self.count_strangers(self._strangers + max(self._free, 0) + 1)

    @property
    def _free(self) -> int:
        return self._capacity - self._strangers - self._stops - self._take_profits

    def _evict(self) -> None:
        if self._free < 0:
            for wake in [runner for runner, claim in self._claims.items() if claim[1]]:
                wake()

    def _offer(self) -> None:
        """To as many as could have one, longest waiting first."""
        for wake in list(islice(self._waiting, max(self._free + self._take_profits, 0))):
            wake()


class Slots:
    def __init__(self, traits: VenueTraits) -> None:
        self._per_symbol = traits.slots_per_symbol
        self._pools: dict[str, SlotPool] = defaultdict(lambda: SlotPool(traits.conditional_slots))

    def pool(self, symbol: str) -> SlotPool:
        return self._pools[symbol if self._per_symbol else ""]

    def count_strangers(self, symbols: list[str]) -> None:
        """Takes the symbol of each conditional order that is not this bot's."""
        for key, pool in self._pools.items():
            pool.count_strangers(symbols.count(key) if self._per_symbol else len(symbols))
