"""A `MarketSink` around one that may have a bug: what it raises is reported, and its bars are offered again."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial

import structlog

from ports.market import ClosedBar, MarketSink

Notify = Callable[[str, str], None]

_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 8.0

log = structlog.get_logger()


def report_own_fault(notify: Notify, doing: str, error: Exception) -> None:
    log.error("livebot_fault", doing=doing, exc_info=error)
    notify("livebot_fault", f"A fault in livebot itself, while {doing}: {type(error).__name__}: {error}")


class GuardedSink:
    def __init__(self, sink: MarketSink, notify: Notify) -> None:
        self._sink, self._notify = sink, notify
        self._waiting: dict[str, deque[Callable[[], None]]] = {}  # by symbol, from the delivery that failed on
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._reported: set[tuple[str, str]] = set()  # since the symbol's last bar

    def on_history(self, symbol: str, bars: Sequence[ClosedBar]) -> None:
        self._deliver(symbol, partial(self._sink.on_history, symbol, bars))

    def on_bars(self, symbol: str, bars: Sequence[ClosedBar]) -> None:
        self._deliver(symbol, partial(self._sink.on_bars, symbol, bars))

    def on_price(self, symbol: str, price: float) -> None:
        try:
            self._sink.on_price(symbol, price)
        except Exception as error:
            self._report(symbol, "a price", error)

    def on_feed_fault(self, symbol: str, fault: str | None) -> None:
        self._deliver_once(symbol, partial(self._sink.on_feed_fault, symbol, fault))

    def on_gap(self, symbol: str, first: int, last: int) -> None:
        self._deliver_once(symbol, partial(self._sink.on_gap, symbol, first, last))

    def forget(self, symbol: str) -> None:
        self._waiting.pop(symbol, None)
        if timer := self._timers.pop(symbol, None):
            timer.cancel()

    def close(self) -> None:
        for symbol in list(self._waiting):
            self.forget(symbol)

    def _deliver_once(self, symbol: str, delivery: Callable[[], None]) -> None:
        try:
            delivery()
        except Exception as error:
            self._report(symbol, "news of the feed", error)

    def _deliver(self, symbol: str, delivery: Callable[[], None]) -> None:
        if symbol in self._waiting:
            self._waiting[symbol].append(delivery)
        else:
            self._waiting[symbol] = deque([delivery])
            self._work_off(symbol, _FIRST_PAUSE)

    def _work_off(self, symbol: str, pause: float) -> None:
        waiting = self._waiting[symbol]
        while waiting:
            try:
                waiting[0]()
            except Exception as error:
                again = partial(self._work_off, symbol, min(2 * pause, _LONGEST_PAUSE))
                self._timers[symbol] = asyncio.get_running_loop().call_later(pause, again)
                self._report(symbol, "a bar", error)
                return
            waiting.popleft()
        self.forget(symbol)
        if self._reported:
            self._reported = {each for each in self._reported if each[0] != symbol}

    def _report(self, symbol: str, what: str, error: Exception) -> None:
        if (symbol, what) not in self._reported:
            self._reported.add((symbol, what))
            report_own_fault(self._notify, f"handling {what} of {symbol}", error)
