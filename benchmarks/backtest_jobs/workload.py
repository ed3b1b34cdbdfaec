"""The prices and the stopwatch that both contenders use. Run as a script, it writes the CSV file."""

import json
import resource
import sys
import time
from pathlib import Path

import numpy as np

SYMBOLS = 50
RUNGS, RUNG_STEP, PATIENCE = 20, 0.001, 30
SIZE_USD, BALANCE, FEE = 1_000, 1_000_000, 0.0004

JOB, BARS, FOLDER = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])
CSV = FOLDER / "BTCUSDT-1m.csv"


def prices(count, seed=1):
    """The time, open, high, low, close and volume of a random walk of one-minute bars."""
    random = np.random.default_rng(seed)
    close = 100 * np.exp(np.cumsum(random.normal(0, 0.001, count)))
    first = np.concatenate((close[:1], close[:-1]))
    high = np.maximum(first, close) * (1 + random.exponential(0.0003, count))
    low = np.minimum(first, close) * (1 - random.exponential(0.0003, count))
    return 1_704_067_200_000 + 60_000 * np.arange(count), first, high, low, close, np.ones(count)


def report(run):
    """Time `run`, which returns its number of trades. The file job counts start-up and child processes too."""
    started = 0 if JOB == "file" else time.process_time()
    trades = run()
    own, children = resource.getrusage(resource.RUSAGE_SELF), resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = time.process_time() - started + children.ru_utime + children.ru_stime
    peak_mb = max(own.ru_maxrss, children.ru_maxrss) / (1 << 20 if sys.platform == "darwin" else 1 << 10)
    print(json.dumps({"seconds": seconds, "peak_mb": peak_mb, "trades": trades}))


if __name__ == "__main__":
    header, formats = "time,open,high,low,close,volume", ["%d", *["%.6f"] * 5]
    np.savetxt(CSV, np.column_stack(prices(BARS)), formats, ",", header=header, comments="")
    print("{}")
