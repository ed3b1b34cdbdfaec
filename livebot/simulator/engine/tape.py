"""One symbol's bars. The past is computed on demand, so that a long history costs no time or memory to set up."""

from array import array
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from math import sin

MINUTE = 60_000
_MINUTES = {"1m": 1, "3m": 3, "5m": 5, "15m": 15, "30m": 30, "1h": 60, "2h": 120, "4h": 240, "6h": 360, "8h": 480}
_MINUTES |= {"12h": 720, "1d": 1440, "3d": 4320, "1w": 10_080}
PERIODS = {name: minutes * MINUTE for name, minutes in _MINUTES.items()}
_FIRST_MONDAY = 4 * PERIODS["1d"]
_MIN_KEPT = 5_000

Values = tuple[float, float, float, float, float]  # open, high, low, close, volume
Candle = tuple[int, float, float, float, float, float]  # the same after the open time


def bar_start(time: int, period: int) -> int:
    return time - (time - (_FIRST_MONDAY if period == PERIODS["1w"] else 0)) % period


class Tape:
    """Bars of the base period, numbered from 0 at the start. Longer ones are folded from them when read."""

    def __init__(self, price: float, tick: float, period: int, start: int, history: int, phase: float) -> None:
        self.period = period
        self.phase = phase  # makes this symbol's generated past its own
        self.holes: list[tuple[int, int]] = []  # open times, inclusive, that history lacks
        self.closed_at = float("-inf")
        self._start_price = price
        self._tick = tick
        self._origin = bar_start(start, period)
        self._first = -history
        self._kept = max(history, _MIN_KEPT)
        self._stored = array("d")
        self._stored_from = 0
        self._index = 0
        self._forming: Values = (price, price, price, price, 0.0)

    @property
    def start(self) -> int:
        """The open time of the forming bar."""
        return self._origin + self._index * self.period

    @property
    def end(self) -> int:
        return self.start + self.period

    @property
    def listed(self) -> int:
        return self._origin + self._first * self.period

    def serves(self, period: int) -> bool:
        return period % self.period == 0

    def trade(self, price: float, volume: float, *, gap: bool) -> None:
        first, high, low, _, traded = self._forming
        if gap and not traded:
            first = high = low = price
        self._forming = (first, max(high, price), min(low, price), price, traded + volume)

    def close(self, seconds: float, volume: float | None = None) -> None:
        self._stored.extend(self._forming if volume is None else (*self._forming[:4], volume))
        self._index += 1
        self.closed_at = seconds
        last = self._forming[3]
        self._forming = (last, last, last, last, 0.0)
        if self._index - self._stored_from > 2 * self._kept:
            del self._stored[: -5 * self._kept]
            self._first = self._stored_from = self._index - self._kept

    def replace_history(self, bars: Sequence[Values]) -> None:
        self._stored = array("d", [value for bar in bars for value in bar])
        self._first = self._stored_from = self._index - len(bars)
        self._kept = max(self._kept, len(bars))
        last = bars[-1][3]
        self._forming = (last, last, last, last, 0.0)

    def candle(self, start: int, period: int) -> Candle:
        """The bar that opens at `start`, as far as it has come."""
        bars = self._between(start, start + period)
        if len(bars) == 1:
            return (start, *bars[0])
        opens, highs, lows, closes, volumes = zip(*bars, strict=True)
        return (start, opens[0], max(highs), min(lows), closes[-1], sum(volumes))

    def candles(self, period: int, start: int | None, end: int | None, limit: int, *, newest: bool) -> list[Candle]:
        """Up to `limit` bars that open from `start` to `end`, oldest first and the forming one included."""
        first = max(bar_start(self.listed, period), bar_start((start or 0) + period - 1, period))
        last = bar_start(self.start if end is None else min(end, self.start), period)
        times = range(first, last + 1, period)
        chosen = sorted(islice(self._without_holes(times[::-1] if newest else times), limit))
        if period != self.period or not chosen:
            return [self.candle(time, period) for time in chosen]
        bars = self._between(chosen[0], chosen[-1] + period)
        return [(time, *bars[(time - chosen[0]) // period]) for time in chosen]

    def price_at(self, time: int) -> float:
        start = min(max(bar_start(time, self.period), self.listed), self.start)
        return self.candle(start, self.period)[1]

    def _without_holes(self, times: range) -> Iterator[int]:
        if not self.holes:
            return iter(times)
        return (time for time in times if not any(first <= time <= last for first, last in self.holes))

    def _between(self, start: int, end: int) -> list[Values]:
        low = max(self._first, (start - self._origin) // self.period)
        high = min(self._index + 1, (end - self._origin) // self.period)
        bars = self._generated(low, min(high, self._stored_from)) if low < self._stored_from else []
        stored, offset = self._stored, self._stored_from
        for at in range(5 * max(0, low - offset), 5 * (min(high, self._index) - offset), 5):
            bars.append((stored[at], stored[at + 1], stored[at + 2], stored[at + 3], stored[at + 4]))
        if high > self._index:
            bars.append(self._forming)
        return bars

    def _generated(self, low: int, high: int) -> list[Values]:
        """Slow waves with jitter on top, which arrive at the starting price at bar 0."""
        phase, tick = self.phase, self._tick
        waves = [
            1 + 0.02 * sin(n / 97 + phase) + 0.006 * sin(n / 13.7 + 2 * phase) + 0.001 * sin(n * n * 0.37 + phase)
            for n in (0, *range(low, high + 1))
        ]
        scale = self._start_price / tick / waves[0]
        bars: list[Values] = []
        for first, last in pairwise([round(wave * scale) for wave in waves[1:]]):
            top, bottom = (first, last) if first > last else (last, first)
            wick = (top - bottom) // 3
            bars.append((first * tick, (top + wick) * tick, (bottom - wick) * tick, last * tick, 20.0 + top % 80))
        return bars
