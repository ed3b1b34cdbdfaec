"""The points of the pools that a strategy reads."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping
from operator import attrgetter

from msgspec import Struct, field

from ports.market import PoolPoint
from ports.pools import PoolSource

_TIME = attrgetter("source_time")


class PoolHistory(Struct, eq=False):
    """One series, oldest first."""

    points: list[PoolPoint] = field(default_factory=list)
    served_at: list[int] | None = None  # from a bot's journal: when it had each point, which may be late

    def update(self, points: Iterable[PoolPoint]) -> None:
        """A boundary that is already known keeps its point."""
        for point in points:
            at = bisect_right(self.points, point.source_time, key=_TIME)
            if not at or self.points[at - 1].source_time != point.source_time:
                self.points.insert(at, point)

    def span(self, source: PoolSource, time: int) -> slice:
        """Where the latest window of the points that were available at this time is."""
        stop = bisect_right(self.points, time - source.lag, key=_TIME)
        if self.served_at is not None:
            stop = min(stop, bisect_right(self.served_at, time))
        return slice(max(stop - source.window, 0), stop)

    def is_fresh(self, source: PoolSource, time: int) -> bool:
        stop = self.span(source, time).stop
        return bool(stop and time - self.points[stop - 1].source_time <= source.max_age)


class Pools:
    """`sources` are by the strategy's names for them, and `histories` by their keys."""

    def __init__(self, sources: Mapping[str, PoolSource]) -> None:
        self.sources = sources
        self._keys = {name: source.key for name, source in sources.items()}
        self.histories = {key: PoolHistory() for key in self._keys.values()}

    def __getitem__(self, name: str) -> tuple[PoolSource, PoolHistory]:
        if name not in self.sources:
            raise ValueError(f"There is no pool series {name!r}. Declare it in required_pools.")
        return self.sources[name], self.histories[self._keys[name]]

    def update(self, points: Mapping[str, Iterable[PoolPoint]]) -> None:
        for key in points.keys() & self.histories.keys():
            self.histories[key].update(points[key])

    def stale(self, time: int) -> list[str]:
        return [name for name in self.sources if not self[name][1].is_fresh(self.sources[name], time)]

    def reachable(self, time: int) -> dict[str, list[PoolPoint]]:
        """By key, the points that a read at this time or later can give."""
        starts: dict[str, int] = {}
        for name, key in self._keys.items():
            start = self.histories[key].span(self.sources[name], time).start
            starts[key] = min(start, starts.get(key, start))
        return {key: self.histories[key].points[start:] for key, start in starts.items()}

    def trim(self, time: int) -> None:
        self.histories = {key: PoolHistory(points) for key, points in self.reachable(time).items()}
