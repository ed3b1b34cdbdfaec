"""Rate limits: counting windows, the wait that a breach imposes, and the ban for ignoring it."""

from collections import deque

from livebot.simulator.engine.refusals import Cause, Refused

_IN_FLIGHT_MS = 1_000  # a request this soon after a breach may have left before the news arrived


class Window:
    """How much was spent within a span of wall time that either rolls or restarts on round times."""

    def __init__(self, limit: int, span: int, *, rolling: bool) -> None:
        self.limit = limit
        self._span = span
        self._rolling = rolling
        self._used = 0
        self._spent: deque[tuple[int, int]] = deque()  # when it stops counting, and how much

    def used(self, now: int) -> int:
        spent = self._spent
        while spent and spent[0][0] <= now:
            self._used -= spent.popleft()[1]
        return self._used

    def spend(self, amount: int, now: int) -> None:
        if amount:
            self._used += amount
            self._spent.append((now + self._span - (0 if self._rolling else now % self._span), amount))

    def full_until(self, amount: int, now: int) -> int:
        """When `amount` will fit, or 0 if it does now."""
        excess = self.used(now) + amount - self.limit
        if excess <= 0:
            return 0
        for expiry, spent in self._spent:
            excess -= spent
            if excess <= 0:
                return expiry
        return now + self._span


class Throttle:
    """The waits that the venue has imposed on this client."""

    def __init__(self, tolerance: int, scale: int) -> None:
        self._scale = scale
        self.banned_until = 0
        self.bans = 0
        self.refusals = 0
        self.ban_ms = 600_000
        self.tolerance: float = tolerance  # requests during a wait, before a ban
        self._endpoints: dict[str, Window] = {}
        self._waits: dict[Cause, tuple[int, int, int]] = {}  # until, first told, requests since

    def window(self, limit: int, span: int, *, rolling: bool = True) -> Window:
        return Window(limit * self._scale, span, rolling=rolling)

    def endpoint_window(self, name: str, per_second: int) -> Window:
        if name not in self._endpoints:
            self._endpoints[name] = self.window(per_second, 1000)
        return self._endpoints[name]

    def charge_endpoint(self, name: str, per_second: int, now: int) -> None:
        """Count a request, or an item of a batch, against one endpoint's limit. A breach leaves the others open."""
        window = self.endpoint_window(name, per_second)
        if until := window.full_until(1, now):
            self.refusals += 1
            raise Refused("rate_limit", until=until)
        window.spend(1, now)

    def impose(self, until: int, cause: Cause = "rate_limit") -> None:
        self._waits[cause] = (until, 0, 0)

    def ban(self, now: int) -> None:
        self.banned_until = now + self.ban_ms
        self.bans += 1

    def lift(self) -> None:
        """End the waits. A ban still runs its full time."""
        self._waits.clear()

    def admit(self, now: int, cause: Cause = "rate_limit") -> None:
        """Refuse a request during a ban or a wait."""
        if now >= self.banned_until and cause in self._waits:
            until, told, strikes = self._waits.pop(cause)
            if now >= until:
                return
            strikes += bool(told and now - told > _IN_FLIGHT_MS)
            if strikes < self.tolerance:
                self._waits[cause] = (until, told or now, strikes)
                self.refusals += 1
                raise Refused(cause, until=until)
            self.ban(now)
        if now < self.banned_until:
            raise Refused("banned", until=self.banned_until)

    def charge(self, window: Window, amount: int, now: int, cause: Cause = "rate_limit") -> None:
        self.admit(now, cause)
        if until := window.full_until(amount, now):
            self.impose(until, cause)
            self.admit(now, cause)
        window.spend(amount, now)
