"""Scripted faults: what they strike, how often, and in which order."""

from collections.abc import Callable, Mapping, Sequence
from typing import Generic, Literal, TypedDict, TypeVar

from msgspec import Struct

from livebot.simulator.engine.instrument import venue_symbol
from livebot.simulator.engine.refusals import Refused
from livebot.simulator.faults.corruption import Alteration

Effect = TypeVar("Effect")


class Scope(TypedDict, total=False):
    """Which matches a scripted fault strikes. By default: the next one, on any symbol."""

    symbol: str | None
    endpoint: str  # part of the request's name, such as "exchangeInfo". Only for faults on whole requests
    times: int | None  # None is until lifted
    skip: int  # let this many pass first


class Mishap(Struct, frozen=True, kw_only=True):
    """What goes wrong with one request."""

    delay: float = 0  # before it is executed
    executed: bool = True
    reply: Literal["sent", "lost", "reset", "truncated", "empty", "unknown", "timeout"] = "sent"
    late: float = 0  # after it is executed
    before: Callable[[], object] | None = None
    after: Callable[[], object] | None = None
    refusal: Refused | None = None  # the answer, whatever was done
    alter: Alteration | None = None


class Fault(Generic[Effect]):
    """A scripted fault. `hits` counts how often it has struck."""

    def __init__(self, effect: Effect, names: Sequence[str], scope: Scope) -> None:
        if unknown := scope.keys() - Scope.__annotations__.keys():
            raise TypeError(f"A fault takes symbol, endpoint, times and skip, not {', '.join(sorted(unknown))}.")
        self.effect = effect
        self.hits = 0
        self._names = names
        self._symbol = venue_symbol(scope.get("symbol") or "")
        self._endpoint = scope.get("endpoint", "")
        self._times = scope.get("times", 1)
        self._skip = scope.get("skip", 0)

    @property
    def active(self) -> bool:
        return self._times is None or self.hits < self._times

    def lift(self) -> None:
        self._times = 0

    def strikes(self, name: str, symbol: str | None, endpoint: str) -> bool:
        if self._endpoint not in endpoint:
            return False
        if not self.active or name not in self._names or (self._symbol and symbol != self._symbol):
            return False
        self._skip -= 1
        self.hits += self._skip < 0
        return self._skip < 0


class Script(Generic[Effect]):
    def __init__(self, groups: Mapping[str, Sequence[str]]) -> None:
        self.faults: list[Fault[Effect]] = []
        self._groups = groups

    def add(self, effect: Effect, name: str, scope: Scope) -> Fault[Effect]:
        if name not in self._groups:
            raise ValueError(f"A fault cannot strike {name!r}. Use one of {', '.join(self._groups)}.")
        self.faults = [*(fault for fault in self.faults if fault.active), Fault(effect, self._groups[name], scope)]
        return self.faults[-1]

    def effect(self, name: str, symbol: str | None, endpoint: str = "") -> Effect | None:
        """The effect of the first fault that matches, so two faults on one operation apply one after the other."""
        for fault in self.faults:
            if fault.strikes(name, symbol, endpoint):
                return fault.effect
        return None
