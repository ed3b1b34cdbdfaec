"""The finer bars of `--detail`."""

import numpy as np

from livebot.data.dataset import Candles
from livebot.errors import UserError
from ports.market import TIMEFRAME_MS, bar_open, canonical_timeframe

_TOLERANCE = 1e-4  # two sources of one market differ by a tick here and there


def finer_timeframe(detail: str | None, timeframe: str) -> str | None:
    """The option's value, in its usual spelling."""
    if detail is None:
        return None
    size = TIMEFRAME_MS[timeframe]
    fitting = [name for name, step in TIMEFRAME_MS.items() if step < size and size % step == 0]
    try:
        if canonical_timeframe(detail) in fitting:
            return canonical_timeframe(detail)
    except ValueError:
        pass
    fix = f"Use one of {', '.join(fitting)}." if fitting else "No timeframe is finer, so leave it out."
    raise UserError(f"--detail: {detail!r} does not divide the config's {timeframe} bars. {fix}")


def matching_detail(finer: Candles, bars: Candles, size: int) -> Candles:
    """Those of the finer bars that add up to one of `bars`, each `size` long, in all four prices."""
    finer = finer[finer.index_at(int(bars.time[0])) : finer.index_at(int(bars.time[-1]) + size)]
    if not len(finer):
        return finer
    merged = finer.merged(size)
    places = np.searchsorted(bars.time, merged.time)
    agrees = bars.time[places] == merged.time
    for own, made in zip(bars.columns[1:5], merged.columns[1:5], strict=True):
        agrees &= np.isclose(own[places], made, rtol=_TOLERANCE, atol=0)
    if agrees.all():
        return finer
    kept = np.isin(bar_open(finer.time, size), merged.time[agrees])
    return Candles(finer.time[kept], *(numbers[kept] for numbers in finer.columns[1:]))
