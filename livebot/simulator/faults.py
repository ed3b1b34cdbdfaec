"""Faults, scripted and random. They are the same on every venue and over every transport."""

from collections.abc import Callable, Mapping, Sequence
from math import inf
from random import Random
from typing import Generic, Literal, TypedDict, TypeVar, Unpack, get_args

from msgspec import Struct

from livebot.simulator.chaos import Chaos
from livebot.simulator.clock import Clock
from livebot.simulator.connections import Hub, Kind
from livebot.simulator.engine.instrument import venue_symbol
from livebot.simulator.engine.ledger import MAX_LAG
from livebot.simulator.engine.refusals import Cause, Refused
from livebot.simulator.limits import Throttle

_PLACE = ("place_entry", "place_stop", "place_take_profit", "place_close")
_READ = ("read_order", "read_open_orders", "read_fills", "read_positions", "read_account", "read_bars", "read_market")
_REQUESTS = (*_PLACE, "amend", "cancel", *_READ, "configure", "listen_key")
_PRIVATE = ("fill", "fill_copy", "order", "position", "account")
_OPERATIONS = {name: (name,) for name in _REQUESTS} | {"place": _PLACE, "read": _READ, "any": _REQUESTS}
_KLINE = ("bar", "price")
_EVENTS = {name: (name,) for name in (*_PRIVATE, *_KLINE, "market")} | {"private": _PRIVATE, "kline": _KLINE}

Read = Literal["orders", "open_orders", "fills", "positions", "cancels"]
Effect = TypeVar("Effect")


class Scope(TypedDict, total=False):
    """Which matches a scripted fault strikes. By default: the next one, on any symbol."""

    symbol: str | None
    times: int | None  # None is until lifted
    skip: int  # let this many pass first


class Mishap(Struct, frozen=True, kw_only=True):
    """What befalls one request."""

    delay: float = 0  # before it is executed
    executed: bool = True
    reply: Literal["sent", "lost", "reset", "truncated", "empty", "unknown", "timeout"] = "sent"
    late: float = 0  # after it is executed
    before: Callable[[], object] | None = None
    after: Callable[[], object] | None = None


class Fault(Generic[Effect]):
    """A scripted fault. `hits` counts how often it has struck."""

    def __init__(self, effect: Effect, names: Sequence[str], scope: Scope) -> None:
        if unknown := scope.keys() - Scope.__annotations__.keys():
            raise TypeError(f"A fault takes symbol, times and skip, not {', '.join(sorted(unknown))}.")
        self.effect = effect
        self.hits = 0
        self._names = names
        self._symbol = venue_symbol(scope.get("symbol") or "")
        self._times = scope.get("times", 1)
        self._skip = scope.get("skip", 0)

    @property
    def active(self) -> bool:
        return self._times is None or self.hits < self._times

    def lift(self) -> None:
        self._times = 0

    def strikes(self, name: str, symbol: str | None) -> bool:
        if not self.active or name not in self._names or (self._symbol and symbol != self._symbol):
            return False
        self._skip -= 1
        self.hits += self._skip < 0
        return self._skip < 0


class _Script(Generic[Effect]):
    def __init__(self, groups: Mapping[str, Sequence[str]]) -> None:
        self.faults: list[Fault[Effect]] = []
        self._groups = groups

    def add(self, effect: Effect, name: str, scope: Scope) -> Fault[Effect]:
        if name not in self._groups:
            raise ValueError(f"A fault cannot strike {name!r}. Use one of {', '.join(self._groups)}.")
        self.faults = [*(fault for fault in self.faults if fault.active), Fault(effect, self._groups[name], scope)]
        return self.faults[-1]

    def effect(self, name: str, symbol: str | None) -> Effect | None:
        """That of the first fault to strike. Two faults on one operation so strike in turn."""
        for fault in self.faults:
            if fault.strikes(name, symbol):
                return fault.effect
        return None


class Faults:
    def __init__(self, clock: Clock, hub: Hub, throttle: Throttle, seed: int, provisional_seconds: float) -> None:
        self.key_revoked = False
        self.provisional_seconds = provisional_seconds
        self._clock = clock
        self._hub = hub
        self._throttle = throttle
        self._seed = seed
        self._mishaps: _Script[Mishap] = _Script(_OPERATIONS)
        self._rejections: _Script[Cause] = _Script(_OPERATIONS)
        self._late_rejections: _Script[Cause] = _Script(_OPERATIONS)
        self._events: _Script[tuple[float, ...]] = _Script(_EVENTS)
        self._lags: dict[Read, tuple[float, float]] = {}  # how far behind, and until when
        self._outage_until = -inf
        self._outage_hangs = False
        self._chaos: tuple[Chaos, Random] | None = None

    # Requests

    def script(self, operation: str, mishap: Mishap, **scope: Unpack[Scope]) -> Fault[Mishap]:
        return self._mishaps.add(mishap, operation, scope)

    def lose_reply(self, operation: str, **scope: Unpack[Scope]) -> Fault[Mishap]:
        """It is executed, and the caller hears nothing."""
        return self.script(operation, Mishap(reply="lost"), **scope)

    def lose_request(self, operation: str, **scope: Unpack[Scope]) -> Fault[Mishap]:
        """It is not executed, and the caller hears nothing."""
        return self.script(operation, Mishap(reply="lost", executed=False), **scope)

    def drop_link(self, operation: str, *, executed: bool = True, **scope: Unpack[Scope]) -> Fault[Mishap]:
        return self.script(operation, Mishap(reply="reset", executed=executed), **scope)

    def answer_unknown(self, operation: str, *, executed: bool = True, **scope: Unpack[Scope]) -> Fault[Mishap]:
        """The answer is a server error that leaves the outcome open."""
        return self.script(operation, Mishap(reply="unknown", executed=executed), **scope)

    def delay_request(self, operation: str, seconds: float, **scope: Unpack[Scope]) -> Fault[Mishap]:
        return self.script(operation, Mishap(delay=seconds), **scope)

    def delay_reply(self, operation: str, seconds: float, **scope: Unpack[Scope]) -> Fault[Mishap]:
        """Its events, and the replies to later requests, come first."""
        return self.script(operation, Mishap(late=seconds), **scope)

    def before(self, operation: str, action: Callable[[], object], **scope: Unpack[Scope]) -> Fault[Mishap]:
        """Let something happen while the request is in flight, such as a fill."""
        return self.script(operation, Mishap(before=action), **scope)

    def after(self, operation: str, action: Callable[[], object], **scope: Unpack[Scope]) -> Fault[Mishap]:
        """Let something happen, such as a kill, once the request is executed. Its reply is lost."""
        return self.script(operation, Mishap(after=action, reply="lost"), **scope)

    def reject(self, operation: str, cause: Cause, *, late: bool = False, **scope: Unpack[Scope]) -> Fault[Cause]:
        """Refuse it. Each item of a batch counts by itself.

        With `late`, a venue that acknowledges before it judges fails the order after the acknowledgement.
        """
        if cause not in get_args(Cause):
            raise ValueError(f"{cause!r} is not a cause. Use one of {', '.join(get_args(Cause))}.")
        return (self._late_rejections if late else self._rejections).add(cause, operation, scope)

    def lag(self, seconds: float, *reads: Read, lasting: float = inf) -> None:
        """Make some reads, or all, show the account as it was `seconds` ago. "cancels" miss orders that new."""
        if seconds > MAX_LAG or not set(reads) <= set(get_args(Read)):
            raise ValueError(f"A lag is at most {MAX_LAG} seconds, on some of {', '.join(get_args(Read))}.")
        for read in reads or get_args(Read):
            self._lags[read] = (seconds, self._clock.seconds() + lasting)

    # Streams

    def drop_events(self, kind: str = "private", **scope: Unpack[Scope]) -> Fault[tuple[float, ...]]:
        return self._events.add((), kind, scope)

    def repeat_events(
        self, kind: str = "private", after: float = 0, **scope: Unpack[Scope]
    ) -> Fault[tuple[float, ...]]:
        """Send it again `after` seconds, to whoever is connected then."""
        return self._events.add((0, after), kind, scope)

    def delay_events(self, kind: str, seconds: float, **scope: Unpack[Scope]) -> Fault[tuple[float, ...]]:
        """Later events overtake it."""
        return self._events.add((seconds,), kind, scope)

    def kill_streams(self, kind: Kind = "private") -> None:
        """The sockets that are open now stay open and answer pings, but carry no more events."""
        for connection in self._hub.of_kind(kind):
            connection.dead = True

    def disconnect(self, kind: Kind | None = None) -> None:
        for connection in self._hub.of_kind(kind):
            self._hub.close(connection)

    # The whole venue

    def outage(self, seconds: float = inf, *, hang: bool = False) -> None:
        """Nothing gets through: connections are dropped and refused or, with `hang`, go unanswered."""
        self._outage_until, self._outage_hangs = self._clock.seconds() + seconds, hang
        if hang:
            self.kill_streams("private")
            self.kill_streams("market")
        else:
            self.disconnect()

    def rate_limit(self, seconds: float) -> None:
        """Others on this address have used up the limit. Whoever does not wait is banned."""
        self._throttle.impose(self._clock.wall() + int(seconds * 1000))

    def revoke_key(self) -> None:
        self.key_revoked = True
        self.kill_streams("private")

    def skew_clock(self, seconds: float) -> None:
        """Put the venue's wall clock this far ahead of the host's."""
        self._clock.skew_ms = int(seconds * 1000)

    def randomise(self, chaos: Chaos, random: Random | None = None) -> None:
        self._chaos = (chaos, random or Random(self._seed))

    def lift(self) -> None:
        """End every fault. Dead sockets stay dead, and the clock keeps its skew: those are the client's to mend."""
        for script in (self._mishaps, self._rejections, self._late_rejections, self._events):
            script.faults.clear()
        self._lags.clear()
        self._throttle.lift()
        self._outage_until = -inf
        self._chaos = None
        self.key_revoked = False

    # What the gateway and the dialects ask

    def outage_kind(self) -> Literal["refuse", "hang"] | None:
        if self._clock.seconds() >= self._outage_until:
            return None
        return "hang" if self._outage_hangs else "refuse"

    def lag_of(self, read: Read) -> float:
        seconds, until = self._lags.get(read, (0, 0))
        return seconds if seconds and self._clock.seconds() < until else 0

    def mishap_for(self, operations: Sequence[tuple[str, str | None]]) -> Mishap | None:
        for operation, symbol in operations:
            if mishap := self._mishaps.effect(operation, symbol):
                return mishap
        if self._chaos is None:
            return None
        self._start_spell(*self._chaos)
        return _random_mishap(*self._chaos)

    def raise_rejection(self, operation: str, symbol: str | None) -> None:
        if cause := self._rejections.effect(operation, symbol):
            raise Refused(cause)
        if self._chaos and self._chaos[1].random() < self._chaos[0].rejection:
            raise Refused(self._chaos[1].choice(_ENTRY_REFUSALS) if operation == "place_entry" else "unavailable")

    def raise_late_rejection(self, operation: str, symbol: str | None) -> None:
        if cause := self._late_rejections.effect(operation, symbol):
            raise Refused(cause)

    def delays_for(self, kind: str, symbol: str | None) -> tuple[float, ...]:
        """When to send each copy of an event."""
        if (delays := self._events.effect(kind, symbol)) is not None:
            return delays
        if self._chaos:
            chaos, random = self._chaos
            if random.random() < chaos.dropped_event:
                return ()
            if random.random() < chaos.repeated_event:
                return (0, random.choice((0, random.uniform(0, chaos.max_seconds))))
            if random.random() < chaos.late_event:
                return (random.uniform(0, chaos.max_seconds),)
        return (0,)

    def _start_spell(self, chaos: Chaos, random: Random) -> None:
        """Perhaps begin one of the faults that outlast a request."""
        seconds = random.uniform(0, chaos.max_seconds)
        if random.random() < chaos.lagging_reads:
            self.lag(min(seconds, MAX_LAG), random.choice(get_args(Read)), lasting=3 * seconds)
        elif random.random() < chaos.rate_limit:
            self.rate_limit(seconds)
        elif random.random() < chaos.outage:
            self.outage(seconds, hang=random.random() < 0.3)
        elif random.random() < chaos.disconnect:
            self.disconnect(random.choice(get_args(Kind)))
        elif random.random() < chaos.dead_stream:
            self.kill_streams("private" if random.random() < 0.5 else "market")


_ENTRY_REFUSALS: tuple[Cause, ...] = ("overloaded", "unavailable", "margin", "position_limit")
_OPEN_OUTCOMES = (
    *(Mishap(reply=reply, executed=done) for reply in ("unknown", "timeout", "reset") for done in (True, False)),
    Mishap(reply="truncated"),
    Mishap(reply="empty"),
)


def _random_mishap(chaos: Chaos, random: Random) -> Mishap | None:
    if random.random() < chaos.lost_reply:
        return Mishap(reply="lost", executed=random.random() < 0.7)
    if random.random() < chaos.unknown_outcome:
        return random.choice(_OPEN_OUTCOMES)
    if random.random() < chaos.late_reply:
        return Mishap(late=random.uniform(0, chaos.max_seconds))
    if random.random() < chaos.late_request:
        return Mishap(delay=random.uniform(0, chaos.max_seconds))
    return None
