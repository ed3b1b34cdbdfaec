"""A bot's processes, seen from outside."""

import asyncio
import ctypes
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from livebot.simulator.wire.messages import API_KEY, API_SECRET

JOBS = Path(__file__).resolve().parents[1] / "live_jobs"
DASHBOARD_TOKEN = "a-token-for-benchmarks"
_LIBC = ctypes.CDLL(None)


def environment(folder: Path) -> dict[str, str]:
    """Nothing is inherited, so no real key or proxy reaches a contender."""
    secrets = {"LIVEBOT_API_KEY": API_KEY, "LIVEBOT_API_SECRET": API_SECRET}
    return {"PATH": os.defpath, "HOME": str(folder), "LIVEBOT_DASHBOARD_TOKEN": DASHBOARD_TOKEN, **secrets}


class Contender:
    """It logs JSON lines, one of them with the event "ready"."""

    def __init__(self, command: Sequence[object], folder: Path, secrets: Mapping[str, str] | None = None) -> None:
        self._log = folder / "output.log"
        with self._log.open("wb") as output:
            self.started = time.perf_counter()
            self.process = subprocess.Popen(
                list(map(str, command)),
                cwd=folder,
                env=environment(folder) | dict(secrets or {}),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

    def logged(self, event: str) -> list[dict]:
        lines = self._log.read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines if f'"event":"{event}"' in line]

    async def until(self, holds: Callable[[], object], what: str, seconds: float = 60, poll: float = 0.01) -> None:
        deadline = time.perf_counter() + seconds
        while not holds():
            if self.process.poll() is not None or time.perf_counter() > deadline:
                raise SystemExit(f"Gave up waiting for {what}. The log ends:\n{self._log.read_text()[-3000:]}")
            await asyncio.sleep(poll)

    async def ready(self, seconds: float = 60) -> None:
        await self.until(lambda: self.logged("ready"), "the bot to get ready", seconds)

    def memory_mb(self) -> float:
        """Resident sizes added up, which counts the pages that its processes share once for each."""
        return sum(process.memory_info().rss for process in self._family()) / 2**20

    def cpu_seconds(self) -> float:
        return sum(_cpu_seconds(process.pid) for process in self._family())

    def close(self) -> None:
        with suppress(psutil.NoSuchProcess):
            for process in self._family():
                process.kill()
        self.process.wait()

    def _family(self) -> list[psutil.Process]:
        head = psutil.Process(self.process.pid)
        return [head, *head.children(recursive=True)]


def _cpu_seconds(pid: int) -> float:
    """psutil's own figure moves in steps of 10 ms."""
    clock = ctypes.c_int()
    _LIBC.clock_getcpuclockid(pid, ctypes.byref(clock))
    return time.clock_gettime(clock.value)


def write_config(folder: Path, url: str | None, symbols: Sequence[str], **changes: object) -> Path:
    """Whatever a live bot need not state is left at its default."""
    config = {
        "name": "benchmark",
        "mode": "live",
        "exchange": {"id": "binanceusdm", "base_url": url},
        "symbols": symbols,
        "timeframe": "1m",
        "risk": {"max_position_usd": 10_000},
    }
    path = folder / "bot.json"
    path.write_text(json.dumps(config | changes))
    return path


def livebot_command(*arguments: object) -> list[object]:
    return [sys.executable, "-P", "-m", "livebot", *arguments]


def job(name: str, **params: object) -> Mapping[str, object]:
    """A config's `strategy`."""
    return {"path": str(JOBS / name), "params": params}
