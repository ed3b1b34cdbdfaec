"""Draws the random faults."""

from collections import Counter
from math import inf, nan
from random import Random

from livebot.simulator.engine.refusals import Cause, Refused
from livebot.simulator.faults import corruption
from livebot.simulator.faults.chaos import WRONG, Chaos
from livebot.simulator.faults.corruption import Flaw
from livebot.simulator.faults.scripts import Mishap

_ENTRY_REFUSALS: tuple[Cause, ...] = ("overloaded", "unavailable", "margin", "position_limit")
_OPEN_OUTCOMES = (
    *(Mishap(reply=reply, executed=done) for reply in ("unknown", "timeout", "reset") for done in (True, False)),
    Mishap(reply="truncated"),
    Mishap(reply="empty"),
)
_SECONDS_BETWEEN_WRONG_PRICES = 60  # two wrong readings in a row could not be told from a crash


class RandomFaults:
    def __init__(self, chaos: Chaos, random: Random, tally: Counter[str]) -> None:
        self.random = random
        self._chaos = chaos
        self._tally = tally
        self._mispriced: dict[str, float] = {}  # when each symbol last had a wrong price

    def strikes(self, fault: str) -> bool:
        rate = getattr(self._chaos, fault)
        # Wrong data that is off draws nothing, so that a seed without it keeps its course.
        if (not rate and fault in WRONG) or self.random.random() >= rate:
            return False
        self._tally[fault] += 1
        return True

    def seconds(self) -> float:
        return self.random.uniform(0, self._chaos.max_seconds)

    def mishap(self) -> Mishap | None:
        if self.strikes("lost_reply"):
            return Mishap(reply="lost", executed=self.random.random() < 0.7)
        if self.strikes("unknown_outcome"):
            return self.random.choice(_OPEN_OUTCOMES)
        if self.strikes("late_reply"):
            return Mishap(late=self.seconds())
        if self.strikes("late_request"):
            return Mishap(delay=self.seconds())
        if self.strikes("proxy_page"):
            return Mishap(alter=corruption.proxy_page(), executed=False)
        if self.strikes("misshapen_reply"):
            return Mishap(alter=corruption.misshapen(self.random.choice((None, "ok", [None], {"rows": 0}))))
        if self.strikes("false_refusal"):
            return Mishap(refusal=self._unheard_of())
        return None

    def refusal(self, operation: str) -> Refused | None:
        if self.strikes("unlisted_code"):
            return self._unheard_of()
        if self.strikes("rejection"):
            return Refused(self.random.choice(_ENTRY_REFUSALS) if operation == "place_entry" else "unavailable")
        return None

    def delays(self) -> tuple[float, ...]:
        if self.strikes("dropped_event"):
            return ()
        if self.strikes("repeated_event"):
            return (0, self.random.choice((0, self.seconds())))
        if self.strikes("late_event"):
            return (self.seconds(),)
        return (0,)

    def flaw(self, symbol: str, price: float, now: float) -> Flaw | None:
        if self.strikes("impossible_bar"):
            flaws: tuple[Flaw, ...] = (nan, 0, -price, "high_under_low", "tomorrow")
            return self.random.choice(flaws)
        if now - self._mispriced.get(symbol, -inf) > _SECONDS_BETWEEN_WRONG_PRICES and self.strikes("wrong_price"):
            self._mispriced[symbol] = now
            return price * self.random.choice((0.01, 0.4, 3, 100))
        return None

    def _unheard_of(self) -> Refused:
        code = self.random.randrange(7_000, 9_000)  # made-up codes
        return Refused("unlisted", code=code, words=f"Rule {code} does not allow this request.")
