"""A whole bot on the simulator's in-memory network. Its disk, journal, alerts and worker process are stand-ins."""

import asyncio
import errno
import os
from contextlib import suppress
from itertools import count
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from livebot.live.core.stop_facts import StopFacts
from livebot.live.joined_feed import JoinedFeed
from livebot.live.snapshot.schema import load
from livebot.live.trader import Trader, TraderSettings
from livebot.risk.limits import RiskLimits
from ports.execution import ReadFailed
from ports.snapshots import Recovered
from tests.support.exchange import ETH, open_on
from tests.support.virtual_worker import VirtualHost

_SCRATCH = TemporaryDirectory()
_disks = count()


def true_stop_facts(sim):
    """What a drill would find on this simulated account."""
    quirks, rules, hedge = sim.quirks, sim.engine.rules, sim.market().hedge
    removes = rules.unbacked_stops(hedge=hedge).cancelled_when_flat or quirks.stops_shrink_with_position != "no"
    blocks = quirks.limit_exits_block_new_stops or quirks.limit_exits_block_fired_stops
    return StopFacts(not removes and rules.oversized_stop_fired == "cut", blocks, hedge, drilled_at=1)


class Disk:
    """What outlives a process. A write takes time, and a crash may fall before or after it lands."""

    def __init__(self):
        self.snapshot = self.backup = self.changes = None  # each with its sequence number
        self.sequence = count()
        self.bars = {}
        self.warm_up = {}  # by time: whether the journal was last told that the bar was only history
        self.hold_file = Path(_SCRATCH.name) / f"hold-{os.getpid()}-{next(_disks)}"
        self.full = False
        self.write_seconds = 0.001
        self.fills, self.trades, self.payments = {}, {}, {}
        self.late_payments = {}  # each with the trades that the journal had by then


class Process:
    """The outside world as one run of the bot sees it. Once it is dead, nothing that it does has any effect."""

    def __init__(self, bot):
        self.alive = True
        self._bot, self._disk = bot, bot.disk
        self._sockets = []
        self._uncommitted = []

    async def kill(self):
        self.alive = False
        for socket in self._sockets:
            await socket.close()

    async def _act(self, what):
        self._bot.on_act(what)
        if not self.alive:
            raise asyncio.CancelledError

    # The transport

    async def request(self, *args):
        await self._act("request")
        return await self._bot.sim.network.request(*args)

    async def connect(self, url):
        await self._act("connect")
        self._sockets.append(socket := await self._bot.sim.network.connect(url))
        return _Socket(socket, self._act)

    # Snapshots

    def read(self, decode):
        disk = self._disk
        if not (base := disk.snapshot or disk.backup):
            return Recovered(None)
        changes = decode(disk.changes[1]) if disk.changes and disk.changes[0] > base[0] else None
        return Recovered(decode(base[1]), changes, None if disk.snapshot else "snapshot.json is damaged")

    async def write(self, state):
        numbered = (next(self._disk.sequence), state)
        await self._write("snapshot", numbered)
        await self._write("backup", numbered)

    async def write_changes(self, changes):
        await self._write("changes", (next(self._disk.sequence), changes))

    async def _write(self, name, numbered):
        await asyncio.sleep(self._disk.write_seconds)
        await self._act("write")
        if self._disk.full:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        setattr(self._disk, name, numbered)
        await self._act("written")

    def read_bars(self, runner):
        return self._disk.bars.get(runner)

    async def write_bars(self, runner, bars):
        if self.alive and not self._disk.full:
            self._disk.bars[runner] = bars

    # The journal

    def fill(self, runner, fill, role):
        self._uncommitted.append((self._disk.fills, (runner, fill.trade_id, role), fill))

    def trade(self, runner, key, trade):
        self._uncommitted.append((self._disk.trades, (runner, key), trade))

    def funding(self, payment):
        self._uncommitted.append((self._disk.payments, payment.id, payment))

    def late_funding(self, payment):
        self._uncommitted.append((self._disk.late_payments, payment.id, (payment, list(self._disk.trades.values()))))

    def event(self, runner, event):
        self._bot.events.append(event)

    def bar(self, symbol, closed, *, warmup):
        self._disk.warm_up[closed.bar.time] = warmup

    def equity(self, time, balance, equity):
        pass

    async def commit(self):
        await self._act("commit")
        if not self._disk.full:
            for table, key, record in self._uncommitted:
                table.setdefault(key, record)
            self._uncommitted.clear()
        return not self._disk.full

    # Alerts

    def send(self, alert):
        if self.alive:
            self._bot.alerts.append(alert)


class _Socket:
    def __init__(self, socket, act):
        self._socket, self._act = socket, act
        self.recv, self.listen, self.close = socket.recv, socket.listen, socket.close

    async def send(self, text):
        await self._act("send")
        await self._socket.send(text)


class VirtualBot:
    def __init__(self, sim, strategy, *, name="bot", symbols=(ETH,), directions=("long",), seed=0, **settings):
        self.sim, self.strategy = sim, strategy
        limits = {name: settings.pop(name) for name in RiskLimits.__struct_fields__ if name in settings}
        timeframe = settings.pop("timeframe", "1m")
        self.settings = TraderSettings(name, symbols, directions, timeframe, RiskLimits(**limits), **settings)
        self.disk = Disk()
        self.alerts, self.events = [], []
        self.trader = None
        self.wall_clock = None
        self._chance = Random(f"{name}{seed}")
        self._process = self._task = None

    def on_act(self, what):
        """Called before each request and around each write."""

    def on_trader(self, trader):
        """Called before each run of the bot."""

    def wrap_port(self, port):
        return port

    def make_host(self):
        return VirtualHost(self.strategy, self.settings.timeframe)

    @property
    def running(self):
        return self._process is not None and self._process.alive

    def launch(self):
        self.trader, self._process = None, Process(self)
        self._task = asyncio.create_task(self._run(self._process))

    async def start(self):
        """Returns once it is ready, or raises what ended it."""
        self.launch()
        async with asyncio.timeout(300):
            while not (self.trader and self.trader.ready.is_set()):
                if self._task.done():
                    self._task.result()
                await asyncio.sleep(0.05)
        return self

    def kill(self):
        """As SIGKILL does."""
        if self.running:
            self._process.alive = False
            self._task.cancel()
            self._closing = asyncio.ensure_future(self._process.kill())

    async def stop(self):
        await self.trader.stop()
        self.kill()
        await self.ended()

    async def ended(self):
        with suppress(asyncio.CancelledError):
            await self._task

    def check_alive(self):
        if self.running and self._task.done():
            self._task.result()

    async def restart(self):
        self.kill()
        await self.ended()
        return await self.start()

    def alerted(self, kind):
        return [alert for alert in self.alerts if alert.kind == kind]

    def recorded(self, kind):
        return [event.data for event in self.events if event.type == kind]

    def _sink_raised(self, kind, message):
        raise AssertionError(message)

    async def _run(self, process):
        while True:
            try:
                async with open_on(
                    self.sim, transport=process, wall_clock=self.wall_clock, hold_file=self.disk.hold_file
                ) as exchange:
                    self.exchange = exchange
                    host, feed = self.make_host(), exchange.feed(self.settings.timeframe)
                    if read := host.info.required_symbols:
                        feed = JoinedFeed(feed, read, host.info, self.settings.timeframe, self._sink_raised)
                    self.trader = Trader(
                        self.settings,
                        saved=load(process, self._chance),
                        port=self.wrap_port(exchange.port),
                        feed=feed,
                        host=host,
                        journal=process,
                        alerts=process,
                    )
                    self.on_trader(self.trader)
                    await self.trader.run()
            except ReadFailed:
                await asyncio.sleep(1)
