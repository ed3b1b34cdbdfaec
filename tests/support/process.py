"""The real `livebot run` process against the simulator on loopback.

async with bot_on(Simulator(symbols=["SOLUSDT"]), tmp_path) as bot:
    await bot.start()
    await bot.do("open_long", 300, stop_loss=140)
    await bot.in_position()
"""

import asyncio
import contextlib
import inspect
import json
import os
import shutil
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from livebot.config.file import find_state_dir
from livebot.daemon.control.client import ask_bot
from livebot.demo.daemon_process import DaemonProcess, isolated_environment

OBEDIENT = Path(__file__).with_name("obedient.py")


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str


class Bot:
    """Its config is live, long, on all the simulator's symbols, with the obedient strategy, but for `changes`."""

    def __init__(self, sim, url, folder, secrets=None, **changes):
        folder.mkdir(parents=True, exist_ok=True)
        self.sim, self.url, self.folder = sim, url, folder
        self.path = folder / "bot.json"
        self.strategy = Path(shutil.copy(OBEDIENT, folder))
        self.secrets = sim.secrets | (secrets or {})
        self.children = []
        self.config = {
            "name": "test",
            "mode": "live",
            "exchange": sim.exchange_config(url),
            "symbols": sim.symbols,
            "directions": ["long"],
            "timeframe": "1m",
            "strategy": {"path": self.strategy.name},
            "risk": {"max_position_usd": 100_000},
        }
        self.configure(**changes)

    def configure(self, **changes):
        self.config |= changes
        self.path.write_text(json.dumps(self.config))

    def edit_strategy(self, old, new):
        source = self.strategy.read_text()
        assert old in source
        self.strategy.write_text(source.replace(old, new))

    @property
    def state_dir(self):
        return find_state_dir(self.path)

    @property
    def child(self):
        """The latest process: `.process`, `.output`, `.logged(event)`, `.ended()`."""
        return self.children[-1]

    def spawn(self, *options):
        self.children.append(
            DaemonProcess(self.path, self.secrets, self.folder / f"run{len(self.children)}.log", options)
        )
        return self.child

    async def start(self, *options):
        await self.spawn(*options).ready()

    async def stop(self):
        assert await self.child.end(signal.SIGTERM) == 0, self.child.output

    def kill(self):
        self.child.kill()

    def close(self):
        for child in self.children:
            child.kill()

    def alerts(self, kind=None):
        return [alert for alert in self.child.logged("alert") if kind in (None, alert["kind"])]

    async def until(self, holds, seconds=45):
        await self.child.until(holds, f"`{inspect.getsource(holds).strip()}`", seconds)

    async def ask(self, command, **arguments):
        """A control command, without the cost of another process."""
        return await asyncio.to_thread(ask_bot, self.path, command, **arguments)

    async def runner(self, holds=lambda runner: True, symbol=None, seconds=45):
        """The first runner's status, once it is as `holds` asks."""
        deadline = asyncio.get_running_loop().time() + seconds
        while not holds(runner := (await self.ask("status", symbol=symbol))["runners"][0]):
            assert asyncio.get_running_loop().time() < deadline, runner
            await asyncio.sleep(0.02)
        return runner

    async def in_position(self, entries=0):
        """Wait until it knows of a covered position, and has this many entries resting and no request under way.

        A stop on the exchange shows neither, since it is sent first.
        """
        await self.until(lambda: self.sim.positions() and len(self.sim.open_orders(role="entry")) == entries)
        async with asyncio.timeout(45):
            while True:
                runners = (await self.ask("status"))["runners"]
                orders = [order for runner in runners for order in runner["orders"]]
                covered = any(runner["quantity"] and not runner["uncovered"] for runner in runners)
                if covered and all(order["state"] == "open" for order in orders):
                    return
                await asyncio.sleep(0.02)

    async def caught_up(self):
        """The first runner's status, once the last bar's orders have been answered. The next bar would make an
        unsent entry stale."""
        opened = self.sim.market().tape.start - self.sim.period
        return await self.runner(
            lambda runner: (
                runner["last_bar_time"] == opened and all(o["state"] in ("open", "held") for o in runner["orders"])
            )
        )

    async def do(self, method, *arguments, symbol=None, direction=None, **keywords):
        """Have the obedient strategy call a method of its env."""
        await self.ask("send", payload=[[method, arguments, keywords]], symbol=symbol, direction=direction)

    async def next_bar(self, price=None, symbol=None):
        """Close a bar, and wait until the strategy has had it."""
        opened = self.sim.market().tape.start
        self.sim.close_bar(price)
        await self.runner(lambda runner: (runner["last_bar_time"] or 0) >= opened, symbol)

    async def cli(self, command, *arguments):
        """`livebot COMMAND CONFIG ARGUMENTS`, as a process."""
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "livebot", command, self.path, *arguments),
            env=isolated_environment(self.secrets),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        try:
            stdout, stderr = await process.communicate()
        finally:
            if process.returncode is None:
                process.kill()
        return Result(process.returncode, stdout.decode(), stderr.decode())


@contextlib.asynccontextmanager
async def bot_on(sim, folder, **changes):
    async with sim.serve() as url:
        with contextlib.closing(Bot(sim, url, folder, **changes)) as bot:
            yield bot


def limit_children(monkeypatch, folder, *, full_disk=False):
    """From now on, livebot's processes obey file modes even under root. On a full disk, no file can grow."""
    no_privileges = ""
    if os.geteuid() == 0:
        setpriv = shutil.which("setpriv") or pytest.skip("root needs setpriv, from util-linux, to drop its privileges")
        no_privileges = f"{setpriv} --bounding-set=-all --inh-caps=-all"
    python = folder / "limited-python"
    python.write_text(
        f'#!/bin/sh\n{"ulimit -f 0" if full_disk else ""}\nexec {no_privileges} "{sys.executable}" "$@"\n'
    )
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))


def set_writable(folder, writable):
    for path in (folder, *folder.rglob("*")):
        path.chmod((0o500 if path.is_dir() else 0o400) | (0o200 if writable else 0))
