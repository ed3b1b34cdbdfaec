"""The command line on one side of a symbol, on a bot that is down, and on several bots."""

import json

import pytest

from livebot.simulator import Simulator
from tests.support.process import bot_on


@pytest.mark.slow
async def test_one_side_is_closed_and_flattened_and_a_stopped_bot_shows_what_it_saved(tmp_path):
    sim = Simulator(symbols={"SOLUSDT": 100}, history=20, head_start=600, hedge=True)
    async with bot_on(sim, tmp_path, directions=["long", "short"]) as bot:

        def held():
            return [abs(sim.position(None, side)) for side in ("long", "short")]

        await bot.start()
        for size in (100, 200):
            await bot.do("open_long", size, stop_loss=90, take_profit=120, direction="long")
            await bot.do("open_short", size, stop_loss=110, direction="short")
        await bot.until(lambda: held() == [3, 3])
        await bot.runner(lambda runner: len(runner["positions"]) == 2)
        assert (await bot.cli("close", "--position", "p1")).status == 2
        assert (await bot.cli("close", "--position", "p1", "--direction", "LONG")).status == 0
        assert "is finishing" in (await bot.cli("pause", "--finish", "--direction", "long")).stdout
        assert held() == [2, 3]

        (tmp_path / "other.json").write_text(json.dumps(bot.config | {"name": "other"}))
        (tmp_path / "schema.json").write_text("{}")
        config, bot.path = bot.path, tmp_path
        fleet = await bot.cli("status")
        _, running, never_ran = fleet.stdout.splitlines()
        assert (fleet.status, "1 of 2 finishing" in running, "NOT RUNNING" in never_ran) == (1, True, True)

        bot.path = config
        await bot.stop()
        files = {path: path.read_bytes() for path in bot.state_dir.rglob("*") if path.is_file()}
        down = await bot.cli("status", "--json")
        saved = json.loads(down.stdout)
        assert (down.status, saved["running"], [each["quantity"] for each in saved["runners"]]) == (1, False, [2, -3])
        assert files == {path: path.read_bytes() for path in files}

        flattened = await bot.cli("flatten", "--direction", "short", "--yes")
        assert "To close at market:\n  SOL/USDT:USDT  short 3\nLeft open" in flattened.stdout
        assert (flattened.status, held(), [stop.remaining for stop in sim.stops()]) == (0, [2, 0], [2])
