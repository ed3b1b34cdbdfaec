"""Plays a dip and a rally to the bot. Then kills it with a ladder on the book, and plays a fall."""

import asyncio
import json
import secrets
import signal
import socket
import tempfile
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from rich.console import Console

from livebot.daemon.control.client import ask
from livebot.demo.daemon_process import DaemonProcess
from livebot.demo.narrator import Narrator
from livebot.errors import OperationFailed, UserError
from livebot.simulator import VENUES, Simulator
from ports.journal import JOURNAL_FILE, JournalReader

BARS_PER_ROUND = 40

_START_PRICE = 60_000
# How far through a round, and the price then in percent of the round's first.
_STORY = ((0.0, 0.0), (0.08, 0.05), (0.35, -1.8), (0.42, -1.6), (0.82, 2.2), (0.94, 0.9), (1.0, 0.9))
_FALL = ((0.0, 0.0), (0.1, 0.0), (0.45, -2.7), (0.5, -2.7))  # after the last round, with the bot dead
_SECONDS = 16.0
_SECONDS_WITH_DASHBOARD = 80.0
_QUICKEST_BAR_SECONDS = 0.03  # keeps a long demo inside the venue's limit on orders


def run_demo(bars: int, venue: str, open_dashboard: Callable[[str], object] | None) -> None:
    try:
        currency = VENUES[venue].currency if venue in VENUES else "USDT"
        sim = Simulator(venue, {f"BTC{currency}": _START_PRICE}, history=200, head_start=3600)
    except ValueError as error:
        raise UserError(f"--venue: {error}") from None
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the bot and its folder go too
    with tempfile.TemporaryDirectory(prefix="livebot-demo-") as folder:
        scenario = _Scenario(sim, Path(folder), open_dashboard)
        try:
            asyncio.run(scenario.play(bars))
        finally:
            scenario.close()


def _script(bars: int) -> Iterator[tuple[bool, float]]:
    """For each bar, whether it is part of the fall, and its close."""
    rounds = max(1, bars // BARS_PER_ROUND)
    for index in range(bars):
        played = index * (rounds + _FALL[-1][0]) / max(bars - 1, 1)
        whole = min(int(played), rounds)
        story, part = _FALL if whole == rounds else _STORY, played - whole
        (start, low), (end, high) = next(leg for leg in pairwise(story) if part <= leg[1][0])
        percent = whole * _STORY[-1][1] + low + (high - low) * (part - start) / (end - start)
        yield story is _FALL, _START_PRICE * (1 + percent / 100)


class _Scenario:
    def __init__(self, sim: Simulator, folder: Path, open_dashboard: Callable[[str], object] | None) -> None:
        self._sim = sim
        self._folder = folder
        self._open_dashboard = open_dashboard
        self._console = Console(highlight=False)
        self._narrator = Narrator(sim, self._console)
        self._token = secrets.token_hex(16)
        self._children: list[DaemonProcess] = []

    async def play(self, bars: int) -> None:
        sim, say = self._sim, self._narrator.say
        async with sim.serve() as url:
            self._console.print(f"[bold]livebot demo[/]: the real daemon on a simulated {sim.venue}. No money moves.\n")
            self._write_config(url)
            await self._start()
            await self._show_dashboard()
            await self._play_bars(bars)
            say("end", "SIGTERM: entries are cancelled, stops stay", "bold")
            if status := await self._bot.end():
                raise OperationFailed(f"The bot ended with status {status}:\n{self._bot.output}")
        self._narrator.summarise()
        self._console.print("\nNext: [bold]livebot new mybot[/] writes a config and a strategy of your own.")

    def close(self) -> None:
        for child in self._children:
            child.kill()

    @property
    def _bot(self) -> DaemonProcess:
        return self._children[-1]

    async def _play_bars(self, bars: int) -> None:
        sim, loop = self._sim, asyncio.get_running_loop()
        seconds = _SECONDS_WITH_DASHBOARD if self._open_dashboard else _SECONDS
        pause = max(seconds / max(bars, BARS_PER_ROUND), _QUICKEST_BAR_SECONDS)
        for self._narrator.bar, (falling, price) in enumerate(_script(bars), start=1):
            due = loop.time() + pause
            if falling and not self._narrator.bot_is_dead:
                self._kill()
            sim.trade_at(price)
            opened = sim.market().tape.start
            sim.close_bar()
            if not self._narrator.bot_is_dead:
                await self._until_seen(opened)
            await asyncio.sleep(max(due - loop.time(), 0))
        if self._narrator.bot_is_dead:
            await self._restart()

    async def _until_seen(self, bar_time: int) -> None:
        """Bars pass far faster than in life, so a slow machine is given time to answer each."""
        try:
            async with asyncio.timeout(60):
                while True:
                    runner = await self._runner()
                    if runner["last_bar_time"] == bar_time and all(o["state"] == "open" for o in runner["orders"]):
                        return
                    await asyncio.sleep(0.01)
        except TimeoutError:
            raise OperationFailed(f"The bot did not answer a bar. Its log:\n{self._bot.output}") from None

    def _kill(self) -> None:
        sim, narrator = self._sim, self._narrator
        self._bot.kill()
        narrator.bot_is_dead = True
        rungs = len(sim.open_orders(role="entry"))
        narrator.say("kill", f"SIGKILL, with {rungs} buys on the book", "bold red")

    async def _restart(self) -> None:
        sim, narrator = self._sim, self._narrator
        narrator.bot_is_dead = False
        await self._start()
        await self._bot.until(
            lambda: self._journaled_fills() == len(sim.fills()), "it to book the fills that it missed"
        )
        known = (await self._runner())["quantity"]
        if known != float(sim.position()):
            raise OperationFailed(f"After the restart the bot counts {known} BTC; the exchange: {narrator.holdings()}")
        narrator.say(
            "intact",
            f"booked the {narrator.fills_while_dead} fills that it missed: {narrator.holdings()}",
            "bold green",
        )

    def _journaled_fills(self) -> int:
        with JournalReader(self._folder / "state" / JOURNAL_FILE) as journal:
            return sum(1 for _ in journal.fills())

    async def _start(self) -> None:
        sim, label = self._sim, "restart" if self._children else "start"
        keys = sim.secrets
        keys["LIVEBOT_DASHBOARD_TOKEN"] = self._token
        self._children.append(DaemonProcess(self._folder / "demo.json", keys, self._folder / f"{label}.log"))
        await self._bot.ready()
        self._narrator.say(label, f"livebot run is ready (pid {self._bot.process.pid})", "bold")

    async def _runner(self) -> Any:
        return (await asyncio.to_thread(ask, self._folder / "state", "status"))["runners"][0]

    def _write_config(self, url: str) -> None:
        config: dict[str, Any] = {
            "name": "demo",
            "mode": "live",
            "exchange": self._sim.exchange_config(url),
            "symbols": self._sim.symbols,
            "directions": ["long"],
            "timeframe": "1m",
            "strategy": {"path": str(Path(__file__).with_name("strategy.py")), "trusted": True},
            "risk": {"max_position_usd": 2_000},
            "state_dir": "state",
        }
        if self._open_dashboard:
            with socket.create_server(("127.0.0.1", 0)) as probe:  # the page must find the bot again after its restart
                config["dashboard"] = {"port": probe.getsockname()[1]}
        (self._folder / "demo.json").write_text(json.dumps(config))

    async def _show_dashboard(self) -> None:
        if self._open_dashboard:
            await self._bot.until(lambda: self._bot.logged("dashboard_listening"), "the dashboard")
            [listening] = self._bot.logged("dashboard_listening")
            address = f"{listening['url']}/#token={self._token}"
            self._console.print(f"\nDashboard: {address}\n", soft_wrap=True)
            self._open_dashboard(address)
