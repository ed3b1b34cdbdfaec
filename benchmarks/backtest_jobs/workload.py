"""The job's terms and the stopwatch that both contenders use."""

import json
import resource
import sys
import time
from pathlib import Path

SYMBOLS = 50
WARMUP = 800
LOOKBACK, ROTATE_EVERY = 100, 168  # a week of hourly bars
RUNGS, RUNG_STEP, PATIENCE = 20, 0.001, 30
SIZE_USD, BALANCE, FEE = 1_000, 1_000_000, 0.0004

JOB, BARS, FOLDER = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])
CSV = FOLDER / "BTCUSDT-1m.csv"


def report(run):
    """Time `run`, which returns its number of trades. The file job counts start-up and child processes too."""
    started = 0 if JOB == "file" else time.process_time()
    trades = run()
    own, children = resource.getrusage(resource.RUSAGE_SELF), resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = time.process_time() - started + children.ru_utime + children.ru_stime
    peak_mb = max(own.ru_maxrss, children.ru_maxrss) / (1 << 20 if sys.platform == "darwin" else 1 << 10)
    print(json.dumps({"seconds": seconds, "peak_mb": peak_mb, "trades": trades}))
