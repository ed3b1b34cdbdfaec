"""Waits, for a bounded time, until every one of some symbols has its bar for a close."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass

PATIENCE_SECONDS = 5.0


@dataclass(eq=False)
class _Wait:
    time: int
    outstanding: set[str]
    release: Callable[[], None]


class CloseBarrier:
    """Times are the opens of bars. A symbol's bars come in order, so a later one also ends the wait for an earlier."""

    def __init__(self) -> None:
        self._newest: dict[str, int] = {}
        self._waits: dict[_Wait, asyncio.TimerHandle] = {}

    def wait(
        self, time: int, symbols: Iterable[str], release: Callable[[], None], patience: float = PATIENCE_SECONDS
    ) -> None:
        """Call `release` once: as soon as the symbols have reached `time`, which may be now, or after `patience`."""
        if outstanding := {symbol for symbol in symbols if self._newest.get(symbol, -1) < time}:
            wait = _Wait(time, outstanding, release)
            self._waits[wait] = asyncio.get_running_loop().call_later(patience, self._end, wait)
        else:
            release()

    def arrived(self, symbol: str, time: int) -> None:
        """The symbol's bars up to this one are in. Waits that it ends are released oldest bar first."""
        self._newest[symbol] = time
        for wait in self._waits:
            if wait.time <= time:
                wait.outstanding.discard(symbol)
        for wait in sorted((wait for wait in self._waits if not wait.outstanding), key=lambda wait: wait.time):
            self._end(wait)

    def forget(self, symbol: str) -> None:
        """Forget which bars the symbol has had, since a new subscription delivers them again."""
        self._newest.pop(symbol, None)

    def close(self) -> None:
        """Drop every wait, unreleased."""
        while self._waits:
            self._waits.popitem()[1].cancel()

    def _end(self, wait: _Wait) -> None:
        if timer := self._waits.pop(wait, None):
            timer.cancel()
            wait.release()
