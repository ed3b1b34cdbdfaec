"""Race livebot's backtest against backtesting.py: python benchmarks/backtest.py [--bars N] [--rounds N] [JOB ...]

The contenders take turns, each run in a new process, on the same generated prices. The peer is installed into an
environment of its own under .tools/.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from statistics import median

import psutil
from harness.machine import compile_bytecode, describe
from harness.peers import install
from harness.prices import write_candles

HERE = Path(__file__).resolve().parent
PEER = "backtesting==0.6.6"

# What each job is, and the share of --bars that it plays.
JOBS = {
    "cross": ("SMA 25/100 cross, 2% stop, 4% take-profit", 1.0),
    "indicators": ("TA-Lib's RSI, EMA and ATR, checked for look-ahead and warm-up", 1.0),
    "ladder": ("20 rungs with stops and take-profits, moved every 30 bars", 0.1),
    "symbols": ("the cross on 50 symbols", 0.5),
    "portfolio": ("a rotation that ranks 100 symbols at every close, beside the peer's cross on one", 1.0),
    "file": ("the cross from a CSV file, whole command with start-up", 1.0),
}


def measure(python: Path | str, script: str, job: str, bars: int, folder: str) -> dict[str, float]:
    command = [python, HERE / "backtest_jobs" / script, job, str(bars), folder]
    with tempfile.TemporaryFile("w+") as printed, tempfile.TemporaryFile("w+") as errors:
        run = psutil.Popen(command, env=os.environ | {"PYTHONPATH": str(HERE)}, stdout=printed, stderr=errors)
        together_mb = peak_of_all_processes_mb(run)
        printed.seek(0)
        errors.seek(0)
        if run.returncode:
            sys.exit(f"{script} failed on {job}:\n{errors.read()}")
        result = json.load(printed)
    return result | {"peak_mb": max(result["peak_mb"], together_mb)}


def peak_of_all_processes_mb(run: psutil.Popen) -> float:
    """Wait for its end. Resident sizes are added up, so pages that its processes share count once for each."""
    peak = 0
    while run.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(process.memory_info().rss for process in (run, *run.children())))
        time.sleep(0.01)
    return peak / 2**20


def race(job: str, bars: int, rounds: int, peer: Path) -> None:
    ours = "command.py" if job == "file" else "ours.py"
    contenders = {"livebot": (sys.executable, ours), "backtesting.py": (peer, "peer.py")}
    runs = {name: [] for name in contenders}
    with tempfile.TemporaryDirectory() as folder:
        if job == "file":
            write_candles(Path(folder, "BTCUSDT-1m.csv"), bars)
        for _ in range(rounds):
            for name, (python, script) in contenders.items():
                runs[name].append(measure(python, script, job, bars, folder))
    print(f"{job}: {JOBS[job][0]}; {bars:,} bars")
    for name, results in runs.items():
        speed = bars / median(each["seconds"] for each in results)
        peak, trades = max(each["peak_mb"] for each in results), results[0]["trades"]
        print(f"  {name:<15}{speed:>12,.0f} bars per CPU-second{peak:>7.0f} MB peak{trades:>9,} trades")
    ratios = [theirs["seconds"] / own["seconds"] for own, theirs in zip(*runs.values(), strict=True)]
    print(f"  livebot is {median(ratios):.1f} times as fast ({min(ratios):.1f} to {max(ratios):.1f})", flush=True)


def growth(rounds: int) -> None:
    print("growth: ten times the resting orders or positions, for livebot alone", flush=True)
    command = [sys.executable, HERE / "backtest_jobs" / "growth.py", str(rounds)]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(HERE)}, check=True)


def width(bars_each: int, rounds: int) -> None:
    print(f"width: the rotation on more symbols, of {bars_each:,} bars each, for livebot alone")
    for symbols in (10, 100, 1_000):
        bars = symbols * bars_each
        runs = [measure(sys.executable, "ours.py", f"portfolio-{symbols}", bars, ".") for _ in range(rounds)]
        cost = median(each["seconds"] for each in runs) / bars * 1e6
        print(f"  {symbols:>5,} symbols{cost:>8.2f} µs a bar{runs[0]['trades']:>9,} trades", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(JOBS)}, growth, width (default: all)"
    )
    parser.add_argument("--bars", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.jobs) - {*JOBS, "growth", "width"}:
        parser.error(f"no such job: {', '.join(sorted(unknown))}")
    peer = install(PEER, beside=(f"TA-Lib=={version('TA-Lib')}",))
    compile_bytecode()
    print(describe())
    for job in options.jobs or [*JOBS, "growth", "width"]:
        if job == "growth":
            growth(options.rounds)
        elif job == "width":
            width(options.bars // 200, options.rounds)
        else:
            race(job, int(options.bars * JOBS[job][1]), options.rounds, peer)


if __name__ == "__main__":
    main()
