"""Divides the data into what a sweep tunes on, and what it is then tested on."""

from msgspec import Struct

from livebot.data.dataset import clock_of
from livebot.data.timerange import TimeRange
from livebot.errors import UserError
from livebot.research.sweep.trials import Data

_LEAST_BARS = 2  # to enter on one, and exit on another


class Window(Struct, frozen=True):
    in_sample: TimeRange
    out_of_sample: TimeRange


def one_split(data: Data, out_of_sample_pct: float) -> Window:
    clock = clock_of(data)
    first = round(len(clock) * (1 - out_of_sample_pct / 100))
    if not 0 < first < len(clock):
        raise UserError(f"{len(clock)} bars cannot be split {out_of_sample_pct:g}% out of sample. Give more data.")
    return Window(TimeRange(int(clock[0]), int(clock[first])), TimeRange(int(clock[first])))


def rolling_windows(data: Data, count: int, out_of_sample_pct: float, warmup_bars: int, bar_ms: int) -> list[Window]:
    """Windows of one length, each moved on by its out-of-sample part, so that those parts join end to end.

    With 3 windows and 25% out of sample:

        [ tune  tune  tune ][ test ]
              [ tune  tune  tune ][ test ]
                    [ tune  tune  tune ][ test ]
    """
    clock = clock_of(data)
    history = max(each.warmup for each in data.values())
    clock = clock[max(warmup_bars - history, 0) :]  # or the first window would be the shortest
    tests = len(clock) * out_of_sample_pct // (100 - out_of_sample_pct + count * out_of_sample_pct)
    test_bars, tune_bars = int(tests), len(clock) - count * int(tests)
    if min(test_bars, tune_bars) < _LEAST_BARS:
        bars = f"{len(clock):,} bars" + " after the warm-up" * (warmup_bars > history)
        raise UserError(f"--walk-forward: {bars} are too few for {count} windows. Give more data, or fewer windows.")

    def span(first: int, bars: int) -> TimeRange:
        end = first + bars
        return TimeRange(int(clock[first]), int(clock[end] if end < len(clock) else clock[-1] + bar_ms))

    starts = range(0, count * test_bars, test_bars)
    return [Window(span(start, tune_bars), span(start + tune_bars, test_bars)) for start in starts]
