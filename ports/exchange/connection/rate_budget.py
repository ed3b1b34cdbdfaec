"""The rate budget: what may be sent now, with room kept for the requests that protect a position."""

import asyncio
import math
from collections import deque
from collections.abc import Iterable, Mapping
from enum import IntEnum

from msgspec import Struct

Cost = Mapping[str, int]  # by the name of the limit

# A request is counted here when it leaves, and at the venue when it arrives.
_TRAVEL = 0.1
# The sizes that a venue may report for a limit, as multiples of the documented one.
_LEAST_CAPACITY, _MOST_CAPACITY = 0.1, 1_000


def for_market(name: str, market_id: str) -> str:
    """The name of one market's count, for a limit that each market has to itself."""
    return f"{name}@{market_id}"


class Priority(IntEnum):
    URGENT = 0  # stops, closes and cancels, and the clock and stream that they depend on
    NORMAL = 1  # entries and account reads
    BULK = 2  # market data


class Limit(Struct, frozen=True):
    capacity: int
    seconds: float
    shares: tuple[float, float, float] = (1.0, 0.8, 0.6)  # of the capacity that each priority may fill


class _Window:
    """A sliding count, which is safe however the venue aligns its own."""

    __slots__ = ("capacity", "held_until", "limit", "spent", "used")

    def __init__(self, limit: Limit) -> None:
        self.limit = limit
        self.capacity = limit.capacity
        self.spent: deque[tuple[float, int]] = deque()  # when it expires, and how much
        self.used = 0
        self.held_until = -math.inf

    def count(self, now: float) -> int:
        while self.spent and self.spent[0][0] <= now:
            self.used -= self.spent.popleft()[1]
        return self.used

    def spend(self, amount: int, now: float) -> None:
        self.spent.append((now + self.limit.seconds + _TRAVEL, amount))
        self.used += amount

    def free_at(self, amount: int, priority: Priority, now: float) -> float:
        excess = self.count(now) + amount - self.capacity * self.limit.shares[priority]
        if excess <= 0:
            return now
        when = now
        for expiry, freed in self.spent:
            if excess <= 0:
                break
            excess -= freed
            when = max(when, expiry)
        return when


class _Windows(dict[str, _Window]):
    def __missing__(self, name: str) -> _Window:
        limit, per_market, _ = name.partition("@")
        if not per_market:
            raise KeyError(name)
        return self.setdefault(name, _Window(self[limit].limit))


class RateBudget:
    """Counts its own requests, and learns of other processes' from the venue's usage headers."""

    def __init__(self, limits: Mapping[str, Limit]) -> None:
        self._windows = _Windows({name: _Window(limit) for name, limit in limits.items()})
        self.lifetime_usage: dict[str, float] = {}  # the share spent of each budget that time does not refill
        self._held_until = -math.inf
        self._slowed_until = -math.inf
        self._now = asyncio.get_running_loop().time

    def take(self, cost: Cost, priority: Priority) -> float:
        """Spend the cost and return 0, or spend nothing and return the seconds to wait."""
        now = self._now()
        free_at = self._held_until + priority  # a second apart, so that the urgent go first after a hold
        if priority is not Priority.URGENT:
            free_at = max(free_at, self._slowed_until)
        for name, amount in cost.items():
            window = self._windows[name]
            free_at = max(free_at, window.held_until + priority, window.free_at(amount, priority, now))
        if free_at > now:
            return max(free_at - now, 0.001)
        for name, amount in cost.items():
            self._windows[name].spend(amount, now)
        return 0.0

    def charge(self, cost: Cost) -> None:
        """Count a cost that only the reply has shown."""
        for name, amount in cost.items():
            self._windows[name].spend(amount, self._now())

    def refund(self, cost: Cost) -> None:
        """For a request that never left, lest an outage use up the budget that its recovery needs."""
        for name, amount in cost.items():
            window = self._windows[name]
            for back, (_, spent) in enumerate(reversed(window.spent), 1):
                if spent == amount:
                    del window.spent[-back]
                    window.used -= amount
                    break

    def report(self, name: str, used: int | None, capacity: int | None = None) -> None:
        """Adopt the reported use or size of a limit, unless it makes no sense. Binance has sent -1 for both."""
        window, now = self._windows[name], self._now()
        if capacity is not None:
            if not _LEAST_CAPACITY <= capacity / window.limit.capacity <= _MOST_CAPACITY:
                return
            window.capacity = capacity
        if used is not None and window.count(now) < used <= window.capacity:
            window.spend(used - window.used, now)

    def hold(self, seconds: float, names: Iterable[str] = ()) -> None:
        """Send nothing that counts toward these limits or, without any, nothing at all."""
        until = self._now() + seconds
        windows = [self._windows[name] for name in names]
        for window in windows:
            window.held_until = max(window.held_until, until)
        if not windows:
            self._held_until = max(self._held_until, until)

    def slow(self, seconds: float) -> None:
        """Send only what is urgent."""
        self._slowed_until = self._now() + seconds

    @property
    def slowed(self) -> bool:
        return self._slowed_until > self._now()

    @property
    def held(self) -> float:
        """Seconds for which nothing at all may be sent."""
        return max(self._held_until - self._now(), 0.0)

    def usage(self) -> dict[str, float]:
        """Of a limit that each market has to itself, the fullest."""
        now = self._now()
        shares: dict[str, float] = dict(self.lifetime_usage)
        for name, window in self._windows.items():
            held, limit = max(self._held_until, window.held_until) > now, name.partition("@")[0]
            shares[limit] = max(shares.get(limit, 0.0), 1.0 if held else window.count(now) / window.capacity)
        return shares
