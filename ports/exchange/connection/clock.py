"""The venue's time, carried on the event loop's clock so that a step of the host's changes nothing.

The time endpoint bounds every other time. A simulator's market may run ahead of its endpoint, and once two readings
of its bars have shown that, the newest bar sets the bound instead.
"""

import asyncio
from collections.abc import Callable

TOLERANCE_MS = 5_000  # by which a true time may be ahead of our estimate of the endpoint's
_LARGEST_DRIFT_MS = 2_000  # a larger correction needs a second reading


class VenueClock:
    def __init__(self, wall_clock: Callable[[], float]) -> None:
        self._wall_clock = wall_clock
        self._monotonic = asyncio.get_running_loop().time
        self._offset = (wall_clock() - self._monotonic()) * 1000
        self._newest_message = 0
        self._horizon = 0  # the latest time that the bars allow, where the market runs ahead
        self._unconfirmed: tuple[int, float] | None = None  # a reading's error and round trip, in milliseconds

    @property
    def runs_ahead(self) -> bool:
        return self._horizon > 0

    @property
    def in_doubt(self) -> bool:
        """The last reading was far from the estimate, and is not followed until another agrees."""
        return self._unconfirmed is not None

    def endpoint(self) -> int:
        """What the time endpoint would say now. Requests are signed with this."""
        return round(self._monotonic() * 1000 + self._offset)

    def now(self) -> int:
        """Market time, which on a fast simulator runs ahead of the endpoint."""
        endpoint = self.endpoint()
        return endpoint if endpoint > self._newest_message else self._newest_message

    def allows(self, time: int) -> bool:
        return time <= self._horizon or time <= self.endpoint() + TOLERANCE_MS

    def observe(self, time: int) -> None:
        """Take the time of a frame or reply, unless it cannot have come yet."""
        if time > self._newest_message and self.allows(time):
            self._newest_message = int(time)

    def bounded(self, time: int) -> int:
        """The time of a fill, order or position, or the present if that time cannot have come yet."""
        self.observe(time)
        return time if self.allows(time) else self.now()

    def reach_bar(self, opened: int, step: int) -> None:
        """A bar is known to have opened. Events of the next may arrive before it is known to have closed."""
        if self.runs_ahead or not self.allows(opened):
            self._horizon = max(self._horizon, opened + 2 * step)
        self.observe(opened)

    def correct(self, reading: int, round_trip: float) -> float:
        """Take a reading that has just arrived, and return the correction in seconds.

        The true time lies between the reading and a round trip later. An estimate in that span is kept, so a slow
        reply spoils nothing. Any other moves to the early end, because venues forgive lateness far more than haste.
        """
        error, span = self.endpoint() - reading, round_trip * 1000
        earlier, self._unconfirmed = self._unconfirmed, None
        if 0 <= error <= span:
            return 0.0
        confirmed = earlier is not None and abs(error - earlier[0]) <= _LARGEST_DRIFT_MS + span + earlier[1]
        if abs(error) > _LARGEST_DRIFT_MS and not confirmed:
            self._unconfirmed = error, span
            return 0.0
        self._offset -= error
        if not self.allows(self._newest_message):  # it was believed on the strength of a wrong estimate
            self._newest_message = 0
        return -error / 1000

    def host_error(self) -> float:
        """Seconds by which the host's clock is ahead of the venue's."""
        return self._wall_clock() - self.endpoint() / 1000
