"""The real commands run a strategy that has indicators, a data file and another symbol to read."""

import json

import pytest

from livebot.simulator import Simulator
from tests.support.process import bot_on

pytestmark = pytest.mark.slow

STRATEGY = """
from livebot import DataFile, Strategy

SIZE = float(DataFile("size.txt").read_text())

class Follower(Strategy):
    warmup_bars = 5
    required_symbols = {"BTCUSDT": 5}

    def indicators(self, bars):
        return {"rose": bars.close > bars.open}

    def on_bar(self, bar, ma, env):
        if not env.get_indicator("rose", symbol="BTCUSDT"):
            env.close_all_positions()
        elif not env.get_position():
            env.open_long(SIZE, stop_loss=bar.close * 0.9)
"""


@pytest.mark.parametrize("mode", ["paper", "live"])
async def test_compare_replays_what_the_bot_read(mode, tmp_path):
    (tmp_path / "follower.py").write_text(STRATEGY)
    (tmp_path / "size.txt").write_text("500\n")
    sim = Simulator(symbols={"ETHUSDT": 2500, "BTCUSDT": 50_000}, history=20)
    config = {"symbols": ["ETHUSDT"], "strategy": {"path": "follower.py"}, "backtest": {"taker_rate": 0.0004}}
    async with bot_on(sim, tmp_path, mode=mode, **config) as bot:
        await bot.start()
        for btc, held in ((49_900, False), (50_100, True), (50_000, False), (49_900, False)):
            sim.trade_at(btc, symbol="BTCUSDT")
            sim.close_bar()
            await bot.caught_up()
            await bot.runner(lambda runner, held=held: bool(runner["quantity"]) == held)
        await bot.stop()

        found = json.loads((await bot.cli("compare", "--json")).stdout)
        assert (found["positions"], found["differences"]) == (1, [])
        assert (await bot.cli("check", "--online")).status == 0
