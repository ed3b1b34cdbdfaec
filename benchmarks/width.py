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

import psutil
import uvloop
from harness import browser, machine, venue, viewer
from harness.contender import Contender, environment, job, livebot_command, write_config
from harness.figures import counted, number, print_table, spread
from harness.old_journal import RUNNER, write_journal
from harness.prices import write_candles

from livebot.config.file import find_state_dir
from ports.durations import MINUTE_MS
from ports.market import TIMEFRAME_MS

DAY_BARS = 1_440
SMALL_AND_LARGE_DAYS = (7, 365)

Rows = AsyncIterator[list[str]]


class Bench:
    def __init__(self, folder: Path, rounds: int) -> None:
        self.folder, self.rounds = folder, rounds

    def config(self, url: str | None = None, symbols: int = 1, **changes: object) -> Path:
        """In a folder of its own. Its exchange is the simulator or, for want of a network, none."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        defaults = {"strategy": {"builtin": "breakout"}, "directions": ["long"]}
        return write_config(folder, url, venue.symbol_names(symbols), **defaults | changes)

    def candles(self, symbols: int, days: int, timeframe: str = "1m") -> Path:
        folder, minutes = self.folder / f"candles-{symbols}-{days}-{timeframe}", TIMEFRAME_MS[timeframe] // MINUTE_MS
        if not folder.exists():
            folder.mkdir()
            for seed, symbol in enumerate(venue.symbol_names(symbols)):
                write_candles(folder / f"{symbol}-{timeframe}.csv", days * DAY_BARS // minutes, seed, minutes)
        return folder

    async def command(self, title: str, *arguments: object, rounds: int | None = None) -> list[str]:
        walls, cpus = [], []
        for _ in range(rounds or self.rounds):
            began, cpu = time.perf_counter(), _children_cpu_seconds()
            await asyncio.to_thread(self._run, arguments)
            walls.append((time.perf_counter() - began) * 1000)
            cpus.append((_children_cpu_seconds() - cpu) * 1000)
        return [title, spread(walls), number(median(cpus))]

    async def page(self, title: str, bot: Contender, path: str, **query: object) -> list[str]:
        walls, cpu = [], bot.cpu_seconds()
        async with await viewer.open_session(bot) as session:
            for _ in range(self.rounds):
                began = time.perf_counter()
                await viewer.fetch(session, path, **query)
                walls.append((time.perf_counter() - began) * 1000)
        return [title, spread(walls), number((bot.cpu_seconds() - cpu) * 1000 / self.rounds)]

    async def results(self, title: str, bot: Contender) -> list[str]:
        """Each round asks for another span, so none is answered from memory. A child process sums them up."""
        daemon, walls = psutil.Process(bot.process.pid), []
        cpu = sum(daemon.cpu_times()[:4])
        async with await viewer.open_session(bot) as session:
            for since in range(self.rounds):
                began = time.perf_counter()
                await viewer.fetch(session, "/api/results", since=since)
                walls.append((time.perf_counter() - began) * 1000)
        return [title, spread(walls), number((sum(daemon.cpu_times()[:4]) - cpu) * 1000 / self.rounds)]

    def _run(self, arguments: tuple[object, ...]) -> None:
        command = list(map(str, livebot_command(*arguments)))
        run = subprocess.run(command, cwd=self.folder, env=environment(self.folder), capture_output=True, text=True)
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
                yield await bench.page(f"dashboard: trades, {days} days", bot, "/api/log/trades")
                yield await bench.results(f"dashboard: results, {days} days", bot)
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


async def detail(bench: Bench) -> Rows:
    config = bench.config(strategy={"builtin": "dip_ladder"}, timeframe="1h")
    for days in SMALL_AND_LARGE_DAYS:
        arguments = "backtest", config, "--data", bench.candles(1, days)
        yield await bench.command(f"backtest on 1h, {days} days", *arguments)
        yield await bench.command(f"backtest on 1h --detail 1m, {days} days", *arguments, "--detail", "1m")


async def portfolios(bench: Bench) -> Rows:
    for symbols, days in ((10, 30), (200, 365)):
        data, size = ("--data", bench.candles(symbols, days, "1h")), f"{symbols} symbols, {days} days"
        rotation = {"builtin": "momentum_rotation", "params": {"hold": symbols // 10, "every_days": 1}}
        config = bench.config(symbols=symbols, timeframe="1h", strategy=rotation)
        yield await bench.command(f"portfolio, {size}", "backtest", config, *data)
        # On random prices, this ranking replaces most of the list at each refresh.
        universe = {"rank_by": "volatility", "top": symbols // 10}
        config = bench.config(symbols=0, timeframe="1h", universe=universe)
        yield await bench.command(f"universe, a tenth of {size}", "backtest", config, *data)


async def reports(bench: Bench) -> Rows:
    async with browser.reader() as reader:
        for days in (7, 700):
            report, size = bench.folder / f"report-{days}.html", f"{days * DAY_BARS:,} bars"
            await bench.command(
                "", "backtest", bench.config(), "--data", bench.candles(1, days), "--report", report, rounds=1
            )
            yield [f"open the report, {size}", *await reader.open(report, bench.rounds)]
            yield [f"move the pointer, {size}", *await reader.point()]
            yield [f"zoom, {size}", *await reader.zoom()]
        for rungs, steps in ((2, 2), (20, 100)):
            report, size = bench.folder / f"sweep-{rungs}.html", f"{rungs * steps:,} parameter sets"
            config = bench.config(strategy={"builtin": "dip_ladder"}, timeframe="1h")
            grid = "--param", f"rungs=1:{rungs}:1", "--param", f"step_pct=0.51:{0.5 + steps / 100}:0.01"
            arguments = "sweep", config, "--data", bench.candles(1, 7, "1h"), *grid, "--report", report
            yield await bench.command(f"sweep --report, {size}", *arguments, rounds=1)
            yield [f"open the sweep's report, {size}", *await reader.open(report, bench.rounds)]


async def sweeps(bench: Bench) -> Rows:
    config = bench.config(strategy={"builtin": "dip_ladder"})
    for runs, days in ((4, 7), (100, 7), (4, 365)):
        grid = "--param", f"patience_bars=21:{20 + runs}:1"
        title = f"sweep, {runs} parameter sets, {days} days"
        yield await bench.command(title, "sweep", config, "--data", bench.candles(1, days), *grid)
    for windows, days in ((3, 7), (12, 365)):
        arguments = "sweep", config, "--data", bench.candles(1, days), "--param", "patience_bars=21:24:1"
        title = f"sweep --walk-forward {windows} --report, 4 parameter sets, {days} days"
        yield await bench.command(title, *arguments, "--walk-forward", windows, "--report", "out.html")


async def downloads(bench: Bench) -> Rows:
    for symbols, days in ((1, 7), (1, 365), (100, 1)):
        span = f"{datetime.now(UTC) - timedelta(days):%Y%m%d}-{datetime.now(UTC):%Y%m%d}"
        for what in ("download", "download again"):  # on a new simulator, which has counted no requests yet
            sim = venue.simulator(symbols, rate_limits=False, history=(days + 3) * DAY_BARS)
            async with sim.serve() as url:
                arguments = bench.config(url, symbols), "--timerange", span, "--data", f"fetched-{symbols}-{days}"
                title = f"{what}, {counted(symbols, 'symbol')}, {counted(days, 'day')}"
                yield await bench.command(title, "download", *arguments, rounds=1)


GROUPS = {
    group.__name__: group for group in (starting, running, backtests, detail, portfolios, sweeps, reports, downloads)
}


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
