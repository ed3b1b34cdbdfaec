"""The state folder of a 0.1.0 bot that was killed with a ladder open. `tests.soak.upgrade --keep` made it."""

import asyncio
import json
import tarfile
from pathlib import Path

import msgspec
import pytest

from livebot.live.snapshot.schema import load
from livebot.simulator import Simulator, loop_clock
from ports.journal import Journal
from ports.snapshots import Binding, SnapshotStore
from tests.live.test_snapshots import holds
from tests.support.obedient import Obedient
from tests.support.parity import Notebook
from tests.support.virtual_bot import VirtualBot
from tests.support.virtual_time import in_virtual_time

STARTED = 1_799_083_266.3


@pytest.fixture
def folder(tmp_path):
    with tarfile.open(Path(__file__).with_name("samples") / "state-0.1.0.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def saved_in(folder):
    return msgspec.json.encode(load(SnapshotStore(folder, Binding("test", "live", "bybit"))).state)


def exchange_as_it_was_left(orders):
    """The same orders in the same order, so that each gets the venue's id that the state remembers."""
    sim = Simulator("bybit", {"SOLUSDT": 150}, wall=loop_clock(STARTED))
    sim.manual_order("buy", 1)
    sim.cancel(sim.manual_order("sell", 1, trigger=140, reduce_only=True))
    sim.manual_order("sell", 1, reduce_only=True)
    sim.close_bar()
    sim.manual_order("buy", 1, price=149)
    sim.trade_at(148.5)
    for client_id, order in orders.items():
        request = order["request"]
        level = {"price" if request["kind"] == "limit" else "trigger": request["price"]}
        side = "sell" if request["reduces"] else "buy"
        sim.manual_order(side, request["quantity"], reduce_only=request["reduces"], client_id=client_id, **level)
    return sim


async def test_its_snapshot_and_journal_open_whole(folder):
    assert holds(json.loads(saved_in(folder)), json.loads((folder / "snapshot.json").read_text())["state"])
    trades = await Journal(folder / "journal.sqlite", "1m", Notebook()).last_trades(5)
    assert [(trade.exit_reason, trade.net_pnl) for trade in trades] == [("close", pytest.approx(-0.12))]


@in_virtual_time
async def test_the_bot_goes_on_and_puts_the_stop_ahead_of_the_ladder(folder):
    state = saved_in(folder)
    sim = exchange_as_it_was_left(json.loads(state)["runners"][0]["orders"])
    sim.trade_at(147.5)
    bot = VirtualBot(sim, Obedient, name="test", symbols=["SOL/USDT:USDT"])
    bot.disk.snapshot = next(bot.disk.sequence), state
    await bot.start()
    await asyncio.sleep(30)
    assert [(stop.trigger, stop.remaining) for stop in sim.stops()] == [(140, 3)]
    assert ([entry.price for entry in sim.open_orders(role="entry")], sim.position(), bot.alerts) == ([147], 2, [])
    bot.kill()
