"""The venue's time, carried on the event loop's clock so that a step of the host's changes nothing."""

import asyncio
from collections.abc import Callable


class VenueClock:
    def __init__(self, wall_clock: Callable[[], float]) -> None:
        self._wall_clock = wall_clock
        self._monotonic = asyncio.get_running_loop().time
        self._offset = (wall_clock() - self._monotonic()) * 1000
        self._newest_message = 0

    def endpoint(self) -> int:
        """What the time endpoint would say now. Requests are signed with this."""
        return round(self._monotonic() * 1000 + self._offset)

    def now(self) -> int:
        """Market time, which on a fast simulator runs ahead of the endpoint."""
        endpoint = self.endpoint()
        return endpoint if endpoint > self._newest_message else self._newest_message

    def observe(self, time: int) -> None:
        if time > self._newest_message:
            self._newest_message = time

    def correct(self, reading: int, round_trip: float) -> float:
        """Take a reading that has just arrived, and return the correction in seconds.

        The true time lies between the reading and a round trip later. An estimate in that span is kept, so a slow
        reply spoils nothing. Any other moves to the early end, because venues forgive lateness far more than haste.
        """
        error = self.endpoint() - reading
        if 0 <= error <= round_trip * 1000:
            return 0.0
        self._offset -= error
        return -error / 1000

    def host_error(self) -> float:
        """Seconds by which the host's clock is ahead of the venue's."""
        return self._wall_clock() - self.endpoint() / 1000
