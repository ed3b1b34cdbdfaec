"""Time everything else that a user waits for, on a small and a large input: python benchmarks/width.py [GROUP ...]

Each command is a new process, timed from its start to its end. docs/performance.md has the method.
"""

import argparse
import asyncio
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

import uvloop
from harness import machine, venue, viewer
from harness.contender import Contender, environment, job, livebot_command, write_config
from harness.figures import counted, number, print_table, spread
from harness.old_journal import RUNNER, write_journal
from harness.prices import write_candles

from livebot.config.file import find_state_dir

DAY_BARS = 1_440
SMALL_AND_LARGE_DAYS = (7, 365)

Rows = AsyncIterator[list[str]]


class Bench:
    def __init__(self, folder: Path, rounds: int) -> None:
        self._folder, self._rounds = folder, rounds

    def config(self, url: str | None = None, symbols: int = 1, **changes: object) -> Path:
        """In a folder of its own. Its exchange is the simulator or, for want of a network, none."""
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        defaults = {"strategy": {"builtin": "breakout"}, "directions": ["long"]}
        return write_config(folder, url, venue.symbol_names(symbols), **defaults | changes)

    def candles(self, symbols: int, days: int) -> Path:
        folder = self._folder / f"candles-{symbols}-{days}"
        if not folder.exists():
            folder.mkdir()
            for seed, symbol in enumerate(venue.symbol_names(symbols)):
                write_candles(folder / f"{symbol}-1m.csv", days * DAY_BARS, seed)
        return folder

    async def command(self, title: str, *arguments: object, rounds: int | None = None) -> list[str]:
        walls, cpus = [], []
        for _ in range(rounds or self._rounds):
            began, cpu = time.perf_counter(), _children_cpu_seconds()
            await asyncio.to_thread(self._run, arguments)
            walls.append((time.perf_counter() - began) * 1000)
            cpus.append((_children_cpu_seconds() - cpu) * 1000)
        return [title, spread(walls), number(median(cpus))]

    async def page(self, title: str, bot: Contender, path: str, **query: object) -> list[str]:
        walls, cpu = [], bot.cpu_seconds()
        async with await viewer.open_session(bot) as session:
            for _ in range(self._rounds):
                began = time.perf_counter()
                await viewer.fetch(session, path, **query)
                walls.append((time.perf_counter() - began) * 1000)
        return [title, spread(walls), number((bot.cpu_seconds() - cpu) * 1000 / self._rounds)]

    def _run(self, arguments: tuple[object, ...]) -> None:
        command = list(map(str, livebot_command(*arguments)))
        run = subprocess.run(command, cwd=self._folder, env=environment(self._folder), capture_output=True, text=True)
        if run.returncode:
            sys.exit(f"{' '.join(command)} failed:\n{run.stdout}{run.stderr}")


def _children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


async def starting(bench: Bench) -> Rows:
    yield await bench.command("--help", "--help")
    yield await bench.command("backtest --help", "backtest", "--help")
    for symbols in (1, 500):
        sim = venue.simulator(symbols)
        async with sim.serve() as url:
            config = bench.config(url, symbols)
            yield await bench.command(f"check, {counted(symbols, 'symbol')}", "check", config)
            yield await bench.command(f"check --online, {counted(symbols, 'symbol')}", "check", config, "--online")


async def running(bench: Bench) -> Rows:
    for symbols, days in zip((1, 500), SMALL_AND_LARGE_DAYS, strict=True):
        sim = venue.simulator(symbols, hedge=True, rate_limits=False, head_start=3600)
        async with sim.serve() as url:
            changes = {"strategy": job("fleet.py"), "directions": ["long", "short"], "dashboard": {"port": 0}}
            config = bench.config(url, symbols, **changes)
            await write_journal(find_state_dir(config), days)
            yield await bench.command(f"export, {days} days", "export", config)
            with closing(Contender(livebot_command("run", config), config.parent)) as bot:
                await bot.ready()
                sim.close_bar(venue.PRICE)
                await venue.settle(bot, 1)
                runners = counted(2 * symbols, "runner")
                yield await bench.command(f"status, {runners}", "status", config)
                yield await bench.page(f"dashboard: overview, {runners}", bot, "/api/overview")
                yield await bench.page(f"dashboard: chart, {runners}", bot, "/api/runner", name=RUNNER)
                yield await bench.page(f"dashboard: history, {days} days", bot, "/api/history")
                yield await bench.page(f"/metrics, {runners}", bot, "/metrics")


async def backtests(bench: Bench) -> Rows:
    ladder = {"builtin": "dip_ladder", "params": {"rungs": 50, "step_pct": 0.05, "size_usd": 100, "patience_bars": 10}}
    for days in SMALL_AND_LARGE_DAYS:
        plain, data = bench.config(), ("--data", bench.candles(1, days))
        yield await bench.command(f"backtest, {days} days", "backtest", plain, *data)
        yield await bench.command(f"backtest --report, {days} days", "backtest", plain, *data, "--report", "out.html")
        yield await bench.command(f"backtest, 50 rungs, {days} days", "backtest", bench.config(strategy=ladder), *data)
    for symbols in (5, 100):
        arguments = "backtest", bench.config(symbols=symbols), "--data", bench.candles(symbols, 7)
        yield await bench.command(f"backtest, {symbols} symbols, 7 days", *arguments)
        yield await bench.command(f"backtest --report, {symbols} symbols, 7 days", *arguments, "--report", "out.html")


async def sweeps(bench: Bench) -> Rows:
    config = bench.config(strategy={"builtin": "dip_ladder"})
    for runs, days in ((4, 7), (100, 7), (4, 365)):
        grid = "--param", f"patience_bars=21:{20 + runs}:1"
        title = f"sweep, {runs} parameter sets, {days} days"
        yield await bench.command(title, "sweep", config, "--data", bench.candles(1, days), *grid)


async def downloads(bench: Bench) -> Rows:
    for symbols, days in ((1, 7), (1, 365), (100, 1)):
        span = f"{datetime.now(UTC) - timedelta(days):%Y%m%d}-{datetime.now(UTC):%Y%m%d}"
        for what in ("download", "download again"):  # on a new simulator, which has counted no requests yet
            sim = venue.simulator(symbols, rate_limits=False, history=(days + 3) * DAY_BARS)
            async with sim.serve() as url:
                arguments = bench.config(url, symbols), "--timerange", span, "--data", f"fetched-{symbols}-{days}"
                title = f"{what}, {counted(symbols, 'symbol')}, {counted(days, 'day')}"
                yield await bench.command(title, "download", *arguments, rounds=1)


GROUPS = {group.__name__: group for group in (starting, running, backtests, sweeps, downloads)}


async def run(groups: list[str], bench: Bench) -> None:
    for name in groups:
        print_table([name.capitalize(), "Wait, ms (range)", "CPU, ms"], [row async for row in GROUPS[name](bench)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"any of {', '.join(GROUPS)} (default: all)")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", action="store_true", help="leave the inputs behind, to profile a command on them")
    options = parser.parse_args()
    if unknown := set(options.groups) - GROUPS.keys():
        parser.error(f"no such group: {', '.join(sorted(unknown))}")
    machine.leave_the_network()
    print(machine.describe())
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(tempfile.mkdtemp() if options.keep else scratch)
        if options.keep:
            print(f"The inputs are in {folder}")
        uvloop.run(run(options.groups or list(GROUPS), Bench(folder, options.rounds)))


if __name__ == "__main__":
    main()
