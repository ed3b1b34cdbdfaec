"""Send SIGKILL to the real process at random moments under load, and check what the exchange holds."""

import argparse
import asyncio
import os
import shutil
import sys
import tempfile
import time
from collections import Counter
from multiprocessing import Pool
from pathlib import Path

from livebot.errors import OperationFailed
from ports.exchange import SUPPORTED
from tests.faults.run import silence_logs
from tests.faults.safety import Violation
from tests.soak.ordeal import Ordeal
from tests.soak.sabotage import RULES

KILLS_PER_SEED = 10


def play(seed, venue, folder, kills=KILLS_PER_SEED, without=None):
    """What failed, or None, and the counts of kills, orders and fills."""
    ordeal = Ordeal(seed, venue, folder, without)
    try:
        asyncio.run(ordeal.play(kills))
    except (Violation, OperationFailed) as failure:
        return str(failure), ordeal.tally
    return None, ordeal.tally


def _play_and_report(seed, venue, kills, without):
    folder = Path(tempfile.mkdtemp(prefix=f"livebot-kills-{seed}-"))
    failure, tally = play(seed, venue, folder, kills, without)
    print(f"seed {seed} on {venue}: {tally['kills']} kills, {failure or 'every check holds'}", flush=True)
    if failure:
        again = f"--venue {venue} --first {seed} --kills {kills}" + (f" --without {without}" if without else "")
        print(f"  logs and state: {folder}\n  python -m tests.soak.kills {again}", flush=True)
    else:
        shutil.rmtree(folder)
    return tally + Counter(violations=1 if failure else 0)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak.kills", description=__doc__)
    parser.add_argument("--venue", choices=SUPPORTED, help="the default shares the kills among all")
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--first", type=int, default=0, help=f"the first seed; each takes {KILLS_PER_SEED} kills")
    parser.add_argument("--jobs", type=int, default=2 * os.cpu_count(), help="accounts that run side by side")
    parser.add_argument("--without", choices=RULES, help="take a safety rule out of the bot, to see a check fail")
    options = parser.parse_args()
    shares = [min(left, KILLS_PER_SEED) for left in range(options.kills, 0, -KILLS_PER_SEED)]
    seeds = [
        (seed, options.venue or SUPPORTED[seed % len(SUPPORTED)], kills, options.without)
        for seed, kills in enumerate(shares, options.first)
    ]
    began = time.monotonic()
    with Pool(options.jobs, silence_logs) as pool:
        total = sum(pool.starmap(_play_and_report, seeds, chunksize=1), Counter())
    kills, orders, fills, violations = (total.pop(name, 0) for name in ("kills", "orders", "fills", "violations"))
    entered, exited = (total.pop(f"{role} fills while dead", 0) for role in ("entry", "exit"))
    print(f"{kills} kills: " + ", ".join(f"{count} {moment}" for moment, count in total.most_common()))
    print(f"With no process running, {entered} entries and {exited} exits filled")
    print(f"{orders} orders, {fills} fills, {violations} violations, {time.monotonic() - began:.0f} s")
    return bool(violations)


if __name__ == "__main__":
    sys.exit(main())
