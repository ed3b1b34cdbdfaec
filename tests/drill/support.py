"""A drill on a simulator in virtual time, and a market that fires its stops."""

import asyncio
import json
import os
import re
import signal
from decimal import Decimal
from itertools import cycle
from types import SimpleNamespace

import pytest

from livebot.config import load_config
from livebot.drill import run
from livebot.errors import OperationFailed
from livebot.simulator import Simulator, loop_clock
from tests.support.exchange import ETH, Rewritten, drill_ether, open_on


class Account:
    """A simulator, and drills on it. `interrupt` stands for a signal."""

    def __init__(self, venue, folder, monkeypatch):
        self._venue, self._folder, self._monkeypatch = venue, folder, monkeypatch

    def open(self, risk=None, rewritten=None, through=None, **settings):
        self.sim = sim = Simulator(
            self._venue, [drill_ether(self._venue)], wall=loop_clock(1_798_848_020.0), history=20, **settings
        )
        sim.dialect.testnet = True  # Hyperliquid signs differently for it
        path = self._folder / "bot.json"
        exchange = sim.exchange_config(f"http://simulator-{os.getpid()}.invalid") | {"demo": True}
        config = {"name": "bot", "exchange": exchange, "symbols": [ETH], "timeframe": "1m", "risk": risk or {}}
        path.write_text(json.dumps(config | {"strategy": {"builtin": "breakout"}}))
        self.config, self.lines, self._handlers = load_config(path), [], {}
        self.record = self.config.state_dir / "drill.json"
        patch = self._monkeypatch
        self.network = network = (
            through(sim.network) if through else Rewritten(sim.network, {} if rewritten is None else rewritten)
        )
        for name, value in sim.secrets.items():
            patch.setenv(name, value)
        patch.setattr(
            "livebot.daemon.connection.open_exchange",
            lambda *_, base_url, proxy=None, **options: open_on(sim, transport=network, **options),
        )
        patch.setattr("livebot.drill.recording.time", SimpleNamespace(time=sim.clock.seconds))
        patch.setattr(asyncio.get_running_loop(), "add_signal_handler", self._handlers.__setitem__)
        return sim

    def interrupt(self):
        self._handlers[signal.SIGTERM]()

    async def drill(self, **options):
        await run.run_drill(self.config, ETH, self.lines.append, wait=1, **options)

    async def fails(self, words="left nothing"):
        with pytest.raises(OperationFailed, match=words):
            await self.drill()
        return next(line for line in self.lines if line.startswith("FAIL"))

    async def check_clean(self):
        await asyncio.sleep(60)  # for any request that is still under way
        assert (self.sim.positions(), self.sim.open_orders(), self.record.exists()) == ([], [], False), self.lines


def answer(output, words):
    (found,) = re.findall(rf"^  .*{words}.*\?\n +(.*)", output, re.MULTILINE)
    return found


async def fire_near_exits(sim):
    """The market trades on the spot, and goes to any exit that has rested close by for a moment."""
    before = []
    for step in cycle([Decimal("0.1"), Decimal("-0.1")]):
        await asyncio.sleep(0.15)
        near = [o.trigger for o in sim.open_orders() if o.trigger and abs(o.trigger / sim.price() - 1) < 0.001]
        sim.trade_at(near[0] if near and near == before else sim.price() + step)
        before = near
