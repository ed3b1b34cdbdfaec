"""Generated prices."""

from pathlib import Path

import numpy as np

MINUTE_MS = 60_000


def prices(count, seed=1, minutes=1):
    """The time, open, high, low, close and volume of a random walk, in bars of so many minutes."""
    random, scale = np.random.default_rng(seed), minutes**0.5
    close = 100 * np.exp(np.cumsum(random.normal(0, 0.001 * scale, count)))
    first = np.concatenate((close[:1], close[:-1]))
    high = np.maximum(first, close) * (1 + random.exponential(0.0003 * scale, count))
    low = np.minimum(first, close) * (1 - random.exponential(0.0003 * scale, count))
    return 1_704_067_200_000 + minutes * MINUTE_MS * np.arange(count), first, high, low, close, np.ones(count)


def write_candles(path: Path, count: int, seed: int = 1, minutes: int = 1) -> None:
    header, formats = "time,open,high,low,close,volume", ["%d", *["%.6f"] * 5]
    np.savetxt(path, np.column_stack(prices(count, seed, minutes)), formats, ",", header=header, comments="")
