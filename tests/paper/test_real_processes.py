import asyncio
import json
from contextlib import closing

import pytest

from livebot.simulator import Simulator
from ports.exchange import SUPPORTED
from ports.journal import JOURNAL_FILE, JournalReader
from tests.support.parity import outline, random_bars, trade_through
from tests.support.process import Bot, bot_on

LADDER = {"builtin": "dip_ladder", "params": {"step_pct": 0.2, "stop_pct": 1.2, "patience_bars": 8}}
QUIET_SECONDS = 0.1
FEES = {"maker_rate": 0.0002, "taker_rate": 0.0004}  # the simulator's


async def at_rest(bot):
    """Wait until the bot agrees with the simulator, and has then stood still for a moment."""

    def agrees(runner):
        held = bot.config["mode"] == "paper" or runner["quantity"] == float(bot.sim.position())
        closed = runner["last_bar_time"] == bot.sim.market().tape.start - 60_000
        working = any(order["state"] != "open" for order in runner["orders"]) or runner["uncovered"]
        return held and closed and not working and not runner["blocked"]

    before = None
    while (now := (await bot.runner(agrees))["orders"]) != before:
        before = now
        await asyncio.sleep(QUIET_SECONDS)


def journaled(bot):
    with JournalReader(bot.state_dir / JOURNAL_FILE) as journal:
        return outline((entry.trade for entry in journal.trades()), 60_000)


@pytest.mark.not_on("hyperliquid", because="the narrow rule keeps a take-profit in the bot, so its price differs")
@pytest.mark.slow
@pytest.mark.timeout(300)
@pytest.mark.parametrize("venue", SUPPORTED)
async def test_a_live_daemon_a_paper_daemon_and_the_backtest_make_the_same_trades(tmp_path, venue):
    sim = Simulator(venue, {"ETHUSDT": 2500}, head_start=3600)
    async with bot_on(sim, tmp_path / "live", strategy=LADDER, backtest=FEES) as live:
        with closing(Bot(sim, live.url, tmp_path / "paper", mode="paper", strategy=LADDER, backtest=FEES)) as paper:
            paper.secrets.clear()
            await asyncio.gather(live.start(), paper.start())
            for number, bar in enumerate(random_bars(3, 60)):
                sim.clock.advance_to(sim.market().tape.start + 40_000)
                await trade_through(sim, bar, lambda: at_rest(live))
                sim.close_bar()
                await asyncio.gather(at_rest(live), at_rest(paper))
                if number == 30:
                    paper.kill()
                    await paper.start()
            await asyncio.gather(live.stop(), paper.stop())
            compared = [await bot.cli("compare", "--json") for bot in (live, paper)]
            printed = await live.cli("compare")

    assert journaled(live) == journaled(paper) != []
    for result in compared:
        assert (result.status, result.stderr) == (0, "")
        assert json.loads(result.stdout)["differences"] == []
    assert f"0 of {json.loads(compared[0].stdout)['positions']} positions differ" in printed.stdout
