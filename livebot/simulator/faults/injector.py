"""Faults, scripted and random. They are the same on every venue and over every transport."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from math import inf
from random import Random
from typing import Literal, Unpack, get_args

from livebot.simulator.clock import Clock
from livebot.simulator.engine.history import MAX_LAG
from livebot.simulator.engine.refusals import Cause, Refused
from livebot.simulator.engine.rules import DAY
from livebot.simulator.engine.tape import Candle
from livebot.simulator.faults import corruption
from livebot.simulator.faults.chaos import Chaos
from livebot.simulator.faults.corruption import Alteration, Edit, Flaw
from livebot.simulator.faults.random_faults import RandomFaults
from livebot.simulator.faults.scripts import Fault, Mishap, Scope, Script
from livebot.simulator.wire.connections import Hub, Kind
from livebot.simulator.wire.rate_limits import Throttle

_PLACE = ("place_entry", "place_stop", "place_take_profit", "place_limit_exit", "place_close")
_READ = ("read_order", "read_open_orders", "read_fills", "read_positions", "read_account", "read_bars", "read_market")
_REQUESTS = (*_PLACE, "amend", "cancel", *_READ, "configure", "listen_key")
_PRIVATE = ("fill", "fill_copy", "order", "position", "account")
_OPERATIONS = {name: (name,) for name in _REQUESTS} | {"place": _PLACE, "read": _READ, "any": _REQUESTS}
_KLINE = ("bar", "price")
_EVENTS = {name: (name,) for name in (*_PRIVATE, *_KLINE, "market")} | {"private": _PRIVATE, "kline": _KLINE}
_BARS = {name: (name,) for name in (*_KLINE, "read_bar", "read_price")}

Read = Literal["orders", "open_orders", "fills", "positions", "cancels"]


class Faults:
    def __init__(self, clock: Clock, hub: Hub, throttle: Throttle, seed: int, provisional_seconds: float) -> None:
        self.key_revoked = False
        self.drawn: Counter[str] = Counter()  # the random faults that have struck, by their names in `Chaos`
        self.provisional_seconds = provisional_seconds
        self._clock = clock
        self._hub = hub
        self._throttle = throttle
        self._seed = seed
        self._mishaps: Script[Mishap] = Script(_OPERATIONS)
        self._rejections: Script[Refused] = Script(_OPERATIONS)
        self._late_rejections: Script[Refused] = Script(_OPERATIONS)
        self._events: Script[tuple[float, ...]] = Script(_EVENTS)
        self._edits: Script[Edit] = Script(_EVENTS)
        self._flaws: Script[Flaw] = Script(_BARS)
        self._lags: dict[Read, tuple[float, float]] = {}  # how far behind, and until when
        self._outage_until = -inf
        self._outage_hangs = False
        self._random_faults: RandomFaults | None = None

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

    def reject(self, operation: str, cause: Cause, *, late: bool = False, **scope: Unpack[Scope]) -> Fault[Refused]:
        """Refuse it. Each item of a batch counts by itself.

        With `late`, a venue that acknowledges before it judges fails the order after the acknowledgement.
        """
        if cause not in get_args(Cause):
            raise ValueError(f"{cause!r} is not a cause. Use one of {', '.join(get_args(Cause))}.")
        return (self._late_rejections if late else self._rejections).add(Refused(cause), operation, scope)

    def refuse(
        self, operation: str, code: int, words: str, *, status: int = 0, executed: bool = False, **scope: Unpack[Scope]
    ) -> Fault[Refused] | Fault[Mishap]:
        """Refuse it with any code. With `executed`, the whole request is carried out in spite of the answer."""
        refusal = Refused("unlisted", code=code, words=words, status=status)
        if executed or "endpoint" in scope:
            return self.script(operation, Mishap(refusal=refusal, executed=executed), **scope)
        return self._rejections.add(refusal, operation, scope)

    def alter_reply(self, operation: str, alter: Alteration, **scope: Unpack[Scope]) -> Fault[Mishap]:
        """It is executed, and `alter` makes another status, headers or text of its `Reply`."""
        return self.script(operation, Mishap(alter=alter), **scope)

    def edit_reply(self, operation: str, edit: Edit, **scope: Unpack[Scope]) -> Fault[Mishap]:
        """It is executed, and `edit` changes the JSON of its reply."""
        return self.alter_reply(operation, lambda r: r._replace(text=corruption.edited(r.text, edit)), **scope)

    def answer(
        self,
        operation: str,
        status: int,
        body: object,
        headers: Mapping[str, str] | None = None,
        *,
        executed: bool = False,
        **scope: Unpack[Scope],
    ) -> Fault[Mishap]:
        """Answer with this text or JSON instead."""
        mishap = Mishap(alter=corruption.replaced_by(status, body, headers), executed=executed)
        return self.script(operation, mishap, **scope)

    def block_at_proxy(self, operation: str, retry_after: int = 86_400, **scope: Unpack[Scope]) -> Fault[Mishap]:
        """It never reaches the venue. The answer is an HTML 403."""
        return self.script(operation, Mishap(alter=corruption.proxy_page(retry_after), executed=False), **scope)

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

    def edit_events(self, kind: str, edit: Edit, **scope: Unpack[Scope]) -> Fault[Edit]:
        return self._edits.add(edit, kind, scope)

    def misdate_events(self, kind: str, seconds: float = 86_400, **scope: Unpack[Scope]) -> Fault[Edit]:
        """Every time in it is this much later."""
        shift = int(seconds * 1000)
        return self.edit_events(kind, lambda event: corruption.misdated(event, self._clock.now(), shift), **scope)

    def wrong_bar(self, where: str, flaw: Flaw, **scope: Unpack[Scope]) -> Fault[Flaw]:
        """Misreport a closed or a forming bar: "bar" or "price" on the stream, "read_bar" or "read_price" over REST."""
        return self._flaws.add(flaw, where, scope)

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
        self._random_faults = RandomFaults(chaos, random or Random(self._seed), self.drawn)

    def lift(self) -> None:
        """End every fault. Dead sockets stay dead, and the clock keeps its skew: the client must handle those."""
        for script in (self._mishaps, self._rejections, self._late_rejections, self._events, self._edits, self._flaws):
            script.faults.clear()
        self._lags.clear()
        self._throttle.lift()
        self._outage_until = -inf
        self._random_faults = None
        self.key_revoked = False

    # What the gateway and the dialects ask

    def outage_kind(self) -> Literal["refuse", "hang"] | None:
        if self._clock.seconds() >= self._outage_until:
            return None
        return "hang" if self._outage_hangs else "refuse"

    def lag_of(self, read: Read) -> float:
        seconds, until = self._lags.get(read, (0, 0))
        return seconds if seconds and self._clock.seconds() < until else 0

    def mishap_for(self, endpoint: str, operations: Sequence[tuple[str, str | None]]) -> Mishap | None:
        for operation, symbol in operations:
            if mishap := self._mishaps.effect(operation, symbol, endpoint):
                return mishap
        if self._random_faults is None:
            return None
        self._start_lasting_fault(self._random_faults)
        return self._random_faults.mishap()

    def raise_rejection(self, operation: str, symbol: str | None) -> None:
        if refusal := self._rejections.effect(operation, symbol):
            raise refusal.with_traceback(None)
        if self._random_faults and (refusal := self._random_faults.refusal(operation)):
            raise refusal

    def raise_late_rejection(self, operation: str, symbol: str | None) -> None:
        if refusal := self._late_rejections.effect(operation, symbol):
            raise refusal.with_traceback(None)

    def corrupt_bar(self, where: str, symbol: str, candle: Candle) -> Candle:
        flaw = self._flaws.effect(where, symbol)
        if flaw is None and self._random_faults:
            flaw = self._random_faults.flaw(symbol, candle[4], self._clock.seconds())
        return candle if flaw is None else corruption.flawed(candle, flaw)

    def corrupt_event(self, kind: str, symbol: str | None, text: str) -> str:
        if edit := self._edits.effect(kind, symbol):
            return corruption.edited(text, edit)
        if self._random_faults and self._random_faults.strikes("misdated_event"):
            return corruption.edited(text, lambda event: corruption.misdated(event, self._clock.now(), DAY))
        return text

    def delays_for(self, kind: str, symbol: str | None) -> tuple[float, ...]:
        """When to send each copy of an event."""
        if (delays := self._events.effect(kind, symbol)) is not None:
            return delays
        return self._random_faults.delays() if self._random_faults else (0,)

    def _start_lasting_fault(self, random_faults: RandomFaults) -> None:
        """Perhaps begin one of the faults that outlast a request."""
        seconds, random = random_faults.seconds(), random_faults.random
        if random_faults.strikes("lagging_reads"):
            self.lag(min(seconds, MAX_LAG), random.choice(get_args(Read)), lasting=3 * seconds)
        elif random_faults.strikes("rate_limit"):
            self.rate_limit(seconds)
        elif random_faults.strikes("outage"):
            self.outage(seconds, hang=random.random() < 0.3)
        elif random_faults.strikes("disconnect"):
            self.disconnect(random.choice(get_args(Kind)))
        elif random_faults.strikes("dead_stream"):
            self.kill_streams("private" if random.random() < 0.5 else "market")
