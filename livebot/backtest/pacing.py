"""Which entries a bot could have on the venue at once. The others wait in the bot, and go out nearest first."""

from bisect import bisect_left, insort
from math import inf

from livebot.book.book import Entry

Slot = float | str  # a stop's price or, for an entry without one, its id: it may get a level of its own


class StopSlots:
    """The venue's conditional orders that are not taken, on one symbol or on the whole account."""

    def __init__(self, free: float) -> None:
        self.free = free


class EntryPacer:
    """A runner needs one slot for each level at which its entries and positions have a stop."""

    def __init__(self, slots: StopSlots, most_rungs: int | None, most_orders: int | None) -> None:
        self._slots, self._most_rungs, self._most_orders = slots, most_rungs or inf, most_orders or inf
        self.is_limited = min(slots.free, self._most_rungs, self._most_orders) < inf
        self.rungs = 0  # limit entries that rest
        self._claims: dict[str, Slot] = {}  # by the id of an entry or a position
        self._users: dict[Slot, int] = {}
        self._stops = 0  # the slots that are a price
        self.waiting: dict[str, tuple[float, str, Entry]] = {}
        self._by_price: list[tuple[float, str, Entry]] = []

    def has_room(self, entry: Entry, slot: Slot, exit_orders: int) -> bool:
        """A venue may count stops and exit orders among a symbol's open orders, and a bot leaves room for one more."""
        if entry.type == "limit" and not (
            self.rungs < self._most_rungs and self.rungs + self._stops + exit_orders + 1 < self._most_orders
        ):
            return False
        return self._slots.free > 0 or slot in self._users

    def claim(self, owner: str, slot: Slot) -> None:
        if owner in self._claims:
            self.release(owner)
        self._claims[owner] = slot
        users = self._users[slot] = self._users.get(slot, 0) + 1
        if users == 1:
            self._slots.free -= 1
            self._stops += slot != owner

    def release(self, owner: str) -> None:
        if (slot := self._claims.pop(owner, None)) is None:
            return
        if users := self._users[slot] - 1:
            self._users[slot] = users
        else:
            del self._users[slot]
            self._slots.free += 1
            self._stops -= slot != owner

    def enqueue(self, entry: Entry) -> None:
        row = self.waiting[entry.id] = entry.price, entry.id, entry
        insort(self._by_price, row)

    def dequeue(self, order_id: str) -> None:
        if row := self.waiting.pop(order_id, None):
            del self._by_price[bisect_left(self._by_price, row[:2])]

    def nearest_waiting(self, price: float) -> Entry:
        index = bisect_left(self._by_price, (price,))
        return min(self._by_price[max(index - 1, 0) : index + 1], key=lambda row: abs(row[0] - price))[2]
