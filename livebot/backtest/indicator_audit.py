"""Catches the two ways in which indicators that are worked out over a whole recording can mislead.

A backtest gives the hook every bar at once. So the hook is called again on parts of the series, ending at chosen bars:

- From the first bar. A value that is now different was using the bars that were cut off: that is look-ahead.
- On the few bars that a newly started bot has. A value that is different only here needs a longer warm-up.

The bars are spread over the series, and include ones on which a rare signal fires, since that is where it would differ.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, count, islice, zip_longest
from math import inf
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from livebot.book.market import MarketView
from livebot.book.series import Frame
from livebot.data.timerange import show_time
from livebot.errors import UserError
from livebot.strategy.calls import MAX_HISTORY_BARS, StrategyInfo

Values = NDArray[np.float64]

PROBES = 32  # bars of each kind, shared among a run's series
_FEWEST_PROBES = 3
_TOLERANCE = 1e-6  # of a value's usual size; rounding stays under it, even in 32 bits
_CURE_MARGIN = 0.1  # of the tolerance, so that the advice also holds on bars that were not tried
_EARLY_BARS = 1_500  # cuts this near the start cost little
_SAMPLES = 1_000
_GOLDEN_RATIO = 0.618033988749895


class LookAhead(UserError):
    """An indicator's value depends on later bars."""


class Drift(NamedTuple):
    """An indicator that is different on the bars that a bot starts with."""

    name: str
    timeframe: str
    bars_needed: float
    warning: str


def warnings_of(drifts: Iterable[Drift]) -> list[str]:
    """One for each indicator and timeframe, from the symbol that needs the most bars."""
    return list({drift[:2]: drift.warning for drift in sorted(drifts)}.values())


def audit_indicators(
    market: MarketView, info: StrategyInfo, probes: int = PROBES, on_call: Callable[[], None] = lambda: None
) -> list[Drift]:
    """Raises `LookAhead`. The view holds recorded bars, and stands before the first to trade."""
    drifts: list[Drift] = []
    for timeframe, frame in market.frames.items():
        if frame.indicators and frame.bars:
            if timeframe == market.timeframe:
                window, setting = info.bars_to_load + 1, "warmup_bars = {}"
            else:
                window, setting = (
                    max(info.required_timeframes[timeframe], 1),
                    f'required_timeframes["{timeframe}"] = {{}}',
                )
            audit = _Audit(frame, window, max(probes, _FEWEST_PROBES), on_call)
            drifts += audit.run(market.known(frame), setting)
    return drifts


class _Audit:
    """An `end` is a number of bars from the start of the series. A bot starts with `window` of them."""

    def __init__(self, frame: Frame, window: int, probes: int, on_call: Callable[[], None]) -> None:
        assert frame.indicators
        self._indicators, self._bars = frame.indicators, frame.bars
        self._window, self._probes, self._on_call = window, probes, on_call
        whole = self._indicators.columns(self._bars, slice(0, len(self._bars)))
        self._whole = {name: np.asarray(column) for name, column in whole.items()}
        self._usual = {name: _usual_size(values) for name, values in self._whole.items()}

    def run(self, history: int, setting: str) -> list[Drift]:
        size = len(self._bars)
        first = min(history + 1, size)
        signals = [_rare_changes(values, first, self._probes) for values in self._whole.values()]
        ends = {
            *_spread(first, size, self._probes),
            *islice(filter(None, chain(*zip_longest(*signals))), 4 * self._probes),
        }
        late = sorted(end for end in ends if end > self._window)
        drifting = self._drifting(late)
        drifts = [self._drift(name, end, late, setting) for name, end in drifting.items()]

        start = min(first, _EARLY_BARS)
        cuts = {end for end in ends if end <= max(self._window, _EARLY_BARS)}
        cuts.update(_spread(start, min(start + _EARLY_BARS, size), self._probes // 2 + 1))
        for name, changes in zip(self._whole, signals, strict=True):
            cuts.update(changes[:2] if name in drifting else ())  # a window could not tell, as it always differs
        # The shortest goes last, so that whatever the hook leaves on the strategy holds nothing of the future.
        for end in sorted({first, *cuts} - {size}, reverse=True):
            self._refuse_look_ahead(end)
        return drifts

    def _drifting(self, ends: list[int]) -> dict[str, int]:
        """By name, an end at which a bot's window gives another value, though not for want of later bars."""
        found: dict[str, int] = {}
        for end in ends:
            if new := [name for name in self._differing(end, self._window) if name not in found]:
                self._refuse_look_ahead(end)
                found |= dict.fromkeys(new, end)
        return found

    def _refuse_look_ahead(self, end: int) -> None:
        try:
            cut = self._calculate(0, end)
        except Exception:
            if end >= self._window:
                raise
            return  # a bot would never give it so few bars
        for name in sorted(cut.keys() & self._whole.keys()):
            differs = self._differs(name, cut[name], self._whole[name][:end])
            if differs.any():
                at, series, times = int(np.flatnonzero(differs)[-1]), self._indicators, self._bars.time
                raise LookAhead(
                    f"The indicator {name!r} is refused as look-ahead. On the {f'{series.symbol} '.lstrip()}"
                    f"{series.timeframe} bar of {show_time(times[at])} it is {self._whole[name][at]:.8g}, but "
                    f"{cut[name][at]:.8g} once the bars after {show_time(times[end - 1])} are cut off. "
                    "Look for a negative shift, a centred window, a backward fill or a statistic of the whole series."
                )

    def _drift(self, name: str, seen_at: int, ends: list[int], setting: str) -> Drift:
        timeframe = self._indicators.timeframe
        problem = (
            f"The indicator {name!r} on {timeframe} is different on the {self._window:,} bars that "
            "a bot starts with, so a bot would not trade as a backtest does."
        )
        tried = self._window
        for window in _longer_windows(self._window, min(MAX_HISTORY_BARS, ends[-1] * 3 // 4)):
            tried = window
            reachable = (end for end in (seen_at, *ends) if end > window)
            if not any(name in self._differing(end, window, _CURE_MARGIN) for end in reachable):
                return Drift(name, timeframe, window, f"{problem} Set {setting.format(window)}.")
        advice = (
            f"Even {setting.format(tried)} does not cure it. Raise that further or, if it adds up from "
            "the first bar as OBV does, use its change over a fixed number of bars."
        )
        return Drift(name, timeframe, inf, f"{problem} {advice}")

    def _differing(self, end: int, window: int, margin: float = 1.0) -> list[str]:
        recent = self._calculate(end - window, end)
        return [
            name
            for name, whole in self._whole.items()
            if name not in recent or self._differs(name, recent[name][-1:], whole[end - 1 : end], margin)[0]
        ]

    def _differs(self, name: str, one: Values, other: Values, margin: float = 1.0) -> NDArray[np.bool_]:
        differs: NDArray[np.bool_] = (one != other) & ~(np.isnan(one) & np.isnan(other))
        if differs.any():
            tolerance = _TOLERANCE * margin
            differs &= ~np.isclose(one, other, rtol=tolerance, atol=tolerance * self._usual[name])
        return differs

    def _calculate(self, start: int, end: int) -> dict[str, Values]:
        self._on_call()
        columns = self._indicators.calculate(self._bars, slice(start, end))
        return {name: np.asarray(column) for name, column in columns.items()}


def _usual_size(values: Values) -> float:
    sample = values[:: len(values) // _SAMPLES + 1].astype(np.float64)
    sample = np.abs(sample[np.isfinite(sample)])
    return float(np.median(sample)) if len(sample) else 0.0


def _spread(first: int, last: int, number: int) -> Iterator[int]:
    """Evenly but at no fixed step, which could always fall at the same place in a day or an hour."""
    return (first + int((last - first) * (index * _GOLDEN_RATIO % 1)) for index in range(1, number + 1))


def _rare_changes(values: Values, first: int, number: int) -> list[int]:
    """Ends at which a column takes a new value, if it mostly keeps its last one."""
    before, after = values[first - 1 : -1], values[first:]
    changed = (before != after) & ~(np.isnan(before) & np.isnan(after))
    if np.count_nonzero(changed) > len(changed) // 2:
        return []
    ends = np.flatnonzero(changed) + first + 1
    picked = [*ends[:2], *(ends[at] for at in _spread(0, len(ends), number))] if len(ends) else []
    return list(dict.fromkeys(map(int, picked)))


def _longer_windows(window: int, longest: int) -> Iterator[int]:
    """Round numbers, each up to half as much again as the last."""
    for power in count():
        for leading in (10, 15, 20, 30, 40, 50, 60, 80):
            if (length := leading * 10**power) > longest:
                return
            if length > window:
                yield length
