"""The margin mode in which each contract is traded.

OKX has no setting for it. Each order names a mode, and each mode has a position of its own, so an exit that names the
wrong one closes nothing. A contract therefore keeps the mode of whatever is open on it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from decimal import Decimal

from ports.exchange.connection.messages import Failure, Json, RequestFailed
from ports.execution import Cause, MarginMode

_MODES: dict[str, MarginMode] = {"cross": "cross", "isolated": "isolated"}


class MarginModes:
    def __init__(self, notify: Callable[[str], None]) -> None:
        self._notify = notify
        self._chosen: dict[str, MarginMode] = {}
        self._fixed: set[str] = set()  # contracts whose settings have been read
        self._in_use: defaultdict[str, set[MarginMode]] = defaultdict(set)
        self._reported: set[str] = set()

    def of(self, symbol: str) -> MarginMode:
        return self._chosen.get(symbol, "cross")

    def for_order(self, symbol: str) -> MarginMode:
        self._in_use[symbol].add(self.of(symbol))
        return self.of(symbol)

    def survey(self, positions: Iterable[Json], orders: Iterable[Json]) -> None:
        self._in_use = _by_symbol(_held(positions), "mgnMode")
        for symbol, modes in _by_symbol(orders, "tdMode").items():
            self._in_use.setdefault(symbol, modes)  # a position outranks an order

    def fix(self, symbol: str) -> MarginMode:
        if symbol not in self._fixed:
            self._follow(symbol, self._in_use[symbol])
            self._fixed.add(symbol)
        return self.of(symbol)

    def choose(self, symbol: str, mode: MarginMode) -> None:
        if self._in_use[symbol] and mode not in self._in_use[symbol]:
            raise RequestFailed(Failure(Cause.INVALID, f"it has a position or orders in {self.of(symbol)} margin"))
        self._chosen[symbol] = mode

    def own_positions(self, positions: list[Json]) -> list[Json]:
        """Those that livebot's orders reach. One in the other mode is left out, with a notice."""
        held = _by_symbol(_held(positions), "mgnMode")
        for symbol in held.keys() - self._fixed:
            self._follow(symbol, held[symbol])
        apart = {symbol for symbol, modes in held.items() if modes != {self.of(symbol)}}
        for symbol in sorted(apart - self._reported):
            self._notify(
                f"{symbol} is traded in {self.of(symbol)} margin, and has a position in the other mode. "
                "livebot does not manage that one, but can take its fills for changes to its own. Close it."
            )
        self._reported = apart
        return [row for row in positions if row["mgnMode"] == self.of(row["instId"])]

    def _follow(self, symbol: str, modes: set[MarginMode]) -> None:
        if len(modes) == 1:
            [self._chosen[symbol]] = modes


def _held(positions: Iterable[Json]) -> list[Json]:
    return [row for row in positions if Decimal(row["pos"])]


def _by_symbol(found: Iterable[Json], field: str) -> defaultdict[str, set[MarginMode]]:
    modes: defaultdict[str, set[MarginMode]] = defaultdict(set)
    for row in found:
        modes[row["instId"]].add(_MODES[row[field]])
    return modes
