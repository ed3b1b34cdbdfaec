"""Upgrades for real: a released livebot is killed with a position and a ladder open, and this one goes on.

python -m tests.soak.upgrade RELEASED_PYTHON [--keep FOLDER]
"""

import argparse
import asyncio
import csv
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

from livebot.simulator import Quirks, Simulator
from tests.support.process import bot_on

RELEASED_VENUES = ("binanceusdm", "bybit")
QUIRKS = Quirks(key_in_path_is_silent=False, order_replies_lack_weight=False)  # 0.1.0 survives neither


def resting(sim, role):
    return sorted((float(order.trigger or order.price), float(order.remaining)) for order in sim.open_orders(role=role))


async def leave_a_ladder_half_filled(bot):
    sim = bot.sim
    await bot.do("open_long", 150, stop_loss=140)
    await bot.until(sim.stops)
    await bot.do("close_all_positions")
    await bot.until(lambda: not sim.position() and not sim.open_orders())
    await bot.next_bar()
    for price in (149, 148, 147):
        await bot.do("place_limit_order", "buy", price, price, stop_loss=140, take_profit=160)
    await bot.do("place_stop_order", "buy", 155, 155, stop_loss=140)
    await bot.until(lambda: len(sim.open_orders(role="entry")) == 4)
    sim.trade_at(148.5)
    await bot.until(lambda: sim.stops() and sim.open_orders(role="take_profit"))
    await asyncio.sleep(2)  # for the journal
    bot.kill()


async def upgrade(venue, released_python, folder, keep):
    async with bot_on(Simulator(venue, {"SOLUSDT": 150}, quirks=QUIRKS), folder) as bot:
        sim = bot.sim
        with mock.patch.object(sys, "executable", released_python):
            await bot.start()
        await leave_a_ladder_half_filled(bot)
        if keep:
            shutil.copytree(bot.state_dir, keep / venue, ignore=shutil.ignore_patterns("control.sock", "lock"))
        sim.trade_at(147.5)  # a second rung fills between the two releases
        await bot.start()
        await bot.until(lambda: resting(sim, "stop") == [(140, 3)] and resting(sim, "entry") == [(147, 1)])
        runner = await bot.runner(lambda runner: len(runner["positions"]) == 2)
        assert [order["price"] for order in runner["orders"] if order["state"] == "held"] == [155], runner
        sim.trade_at(139)
        await bot.runner(lambda runner: not runner["positions"] and not runner["orders"])
        await bot.stop()
        trades = list(csv.DictReader((await bot.cli("export", "--print", "trades")).stdout.splitlines()))
        profit = sum(float(trade["net_pnl"]) for trade in trades)
        assert (sim.position(), sim.open_orders(), len(trades)) == (0, [], 4), trades
        assert abs(profit - float(sim.realised_profit - sim.fees)) < 0.005, trades
        print(f"{venue}: 4 trades over both releases, {profit:.2f} USD as on the exchange. Alerts: {bot.alerts()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("released_python", help="the interpreter in which the released livebot is installed")
    parser.add_argument("--keep", type=Path, help="a folder for the state that the released bot leaves")
    arguments = parser.parse_args()
    for venue in RELEASED_VENUES:
        with tempfile.TemporaryDirectory() as folder:
            asyncio.run(upgrade(venue, arguments.released_python, Path(folder), arguments.keep))
