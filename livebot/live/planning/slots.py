"""The venue's conditional-order slots, shared among runners. Stops come first, then entries, then take-profits."""

from collections import defaultdict
from collections.abc import Callable
from itertools import islice

from livebot.live.planning.plan import SlotClaim, SlotRoom
from livebot.risk.limits import spare_slots
from ports.execution import VenueTraits

Wake = Callable[[], None]

_NO_CLAIM = SlotClaim()


class SlotPool:
    def __init__(self, capacity: int, for_entries: int | None = None) -> None:
        self._capacity = capacity
        self._for_entries = for_entries - spare_slots(for_entries) if for_entries else capacity
        self._spare = spare_slots(capacity)
        self._foreign = 0  # held by orders that are not this bot's
        self._claims: dict[Wake, SlotClaim] = {}
        self._stops = self._take_profits = self._replaced = 0
        self._waiting: dict[Wake, None] = {}
        self._waiting_to_move: dict[Wake, None] = {}

    def room_for(self, runner: Wake) -> SlotRoom:
        own = self._claims.get(runner, _NO_CLAIM)
        others = self._foreign + self._stops - own.stops
        others_replaced = self._replaced - own.replaced
        stops = self._capacity - max(self._spare, self._replaced) - others
        return SlotRoom(
            stops=stops,
            entries=min(stops, self._for_entries - others),
            others_take_profits=self._take_profits - own.take_profits,
            # While other moves are under way, one slot is left for a position that grows.
            moves=self._capacity - others - others_replaced - self._take_profits - bool(others_replaced),
        )

    def claim(self, runner: Wake, claim: SlotClaim = _NO_CLAIM) -> None:
        before = self._claims.pop(runner, _NO_CLAIM)
        if claim != _NO_CLAIM:
            self._claims[runner] = claim
        self._stops += claim.stops - before.stops
        self._take_profits += claim.take_profits - before.take_profits
        self._replaced += claim.replaced - before.replaced
        self._waiting.pop(runner, None)
        if not claim.wants_move:
            self._waiting_to_move.pop(runner, None)
        if claim.stops > before.stops or claim.take_profits > before.take_profits:
            self._evict()
        if claim.stops < before.stops or claim.take_profits < before.take_profits or claim.replaced < before.replaced:
            self._offer()
        if claim.wants_more:
            self._waiting[runner] = None
        if claim.wants_move:
            self._waiting_to_move[runner] = None

    def count_foreign(self, count: int) -> None:
        before, self._foreign = self._foreign, count
        if count > before:
            self._evict()
        elif count < before:
            self._offer()

    def found_full(self) -> None:
        """The venue has no slot left, whatever the count said. The next reconciliation counts again."""
        self.count_foreign(self._foreign + max(self._unused, 1))

    @property
    def _unused(self) -> int:
        return self._capacity - self._foreign - self._stops - self._take_profits - self._replaced

    @property
    def _free(self) -> int:
        return self._unused - max(self._spare - self._replaced, 0)

    def _evict(self) -> None:
        if self._free < 0:
            for wake in [runner for runner, claim in self._claims.items() if claim.take_profits]:
                wake()

    def _offer(self) -> None:
        """To as many as could have one, longest waiting first."""
        movers = islice(self._waiting_to_move, max(self._unused, 0) + self._spare)
        for wake in [*movers, *islice(self._waiting, max(self._free + self._take_profits, 0))]:
            wake()


class Slots:
    def __init__(self, traits: VenueTraits) -> None:
        self._per_symbol = traits.slots_per_symbol
        self._pools: dict[str, SlotPool] = defaultdict(lambda: SlotPool(traits.conditional_slots, traits.entry_slots))

    def pool(self, symbol: str) -> SlotPool:
        return self._pools[symbol if self._per_symbol else ""]

    def count_foreign(self, symbols: list[str]) -> None:
        """Takes the symbol of each conditional order that is not this bot's."""
        for key, pool in self._pools.items():
            pool.count_foreign(symbols.count(key) if self._per_symbol else len(symbols))
