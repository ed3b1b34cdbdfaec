"""Run the fault simulation over many seeds, or replay one."""

import argparse
import gc
import os
import sys
import time
from functools import partial
from multiprocessing import Pool

import structlog

from ports.exchange import SUPPORTED
from tests.faults import trace
from tests.faults.run import play, replay_command, silence_logs


def prepare_worker():
    silence_logs()
    structlog.configure(cache_logger_on_first_use=True)
    play(0, SUPPORTED[0])  # loads everything, which the collector then need not look at again
    gc.freeze()
    gc.set_threshold(50_000, 5, 5)


def soak(venue, seeds, jobs):
    began, failures = time.monotonic(), 0
    with Pool(jobs, prepare_worker) as pool:
        for seed, failure in zip(seeds, pool.imap(partial(play, venue=venue), seeds, chunksize=20), strict=True):
            if failure:
                failures += 1
                print(f"seed {seed}: {failure}\n  {replay_command(seed, venue)}", flush=True)
            if (done := seed - seeds.start + 1) % 5_000 == 0:
                print(f"{venue}: {done} seeds, {failures} violations so far", file=sys.stderr, flush=True)
    print(f"{venue}: {len(seeds)} seeds, {failures} violations, {time.monotonic() - began:.0f} s")
    return failures


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
    parser.add_argument("--venue", choices=SUPPORTED, help="the default is each in turn")
    parser.add_argument("--seeds", type=int, default=25_000, help="on each venue")
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--replay", type=int, metavar="SEED", help="print one seed step by step")
    options = parser.parse_args()
    if options.replay is not None:
        failure = play(options.replay, options.venue or SUPPORTED[0], trace.follow)
        print(failure or "Every check holds.")
        return bool(failure)
    seeds = range(options.first, options.first + options.seeds)
    return any([soak(venue, seeds, options.jobs) for venue in ([options.venue] if options.venue else SUPPORTED)])  # noqa: C419


if __name__ == "__main__":
    sys.exit(main())
