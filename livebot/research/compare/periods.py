"""Splits a bot's record into the periods in which each version of its strategy was in charge."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from msgspec import Struct, field

from livebot.data.dataset import SymbolData
from livebot.data.timerange import TimeRange
from ports.durations import END_OF_TIME
from ports.records import Trade

Start = tuple[int, dict[str, str]]  # the time of a symbol's first bar under a version, and its runners' states then


class Period(Struct):
    """What one version is to replay."""

    data: dict[str, SymbolData] = field(default_factory=dict)
    states: dict[str, str] = field(default_factory=dict)
    ends: dict[str, int] = field(default_factory=dict)  # by symbol: later entries are the next version's

    def own(self, trades: Sequence[Trade]) -> Iterator[Trade]:
        return (trade for trade in trades if trade.entry_time < self.ends[trade.symbol])


def periods_of(starts: Sequence[Mapping[str, Start]], data: Mapping[str, SymbolData]) -> list[Period]:
    """One for each version, whose starts are given by symbol. One that was never in charge has no data."""
    periods = [Period() for _ in starts]
    for symbol, recorded in data.items():
        (first, _), *later = [(n, each[symbol]) for n, each in enumerate(starts) if symbol in each] or [(-1, (0, {}))]
        # The first version on record also stands for whatever ran before versions were recorded.
        turns: list[tuple[int, Start]] = [(first, (0, {})), *later]
        times = [*(time for _, (time, _) in turns), END_OF_TIME]
        # Each replay runs on through the next period, in which its last positions end.
        for (number, (start, states)), (end, last) in zip(turns, pairwise([*times[1:], END_OF_TIME]), strict=True):
            part = recorded.within(TimeRange(start, last))
            if part.warmup < len(part.bars) and part.bars.time[part.warmup] < end:
                period = periods[number]
                period.data[symbol], period.ends[symbol] = part, end
                period.states |= states if part.bars.time[part.warmup] == start else {}
    return periods
