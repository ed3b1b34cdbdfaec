"""The real `livebot run`, with real sockets, the simulator and a scripted model."""

import asyncio
import json
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web

from ports.journal import JOURNAL_FILE, JournalReader
from tests.support.chat import decide
from tests.support.llm import SOL, opening
from tests.support.llm_bot import llm_document, results
from tests.support.process import bot_on

KEY = "sk-the-providers-key"


@asynccontextmanager
async def daemon(sim, server, folder, mode):
    strategy = llm_document(server)["strategy"]
    changes = {"mode": mode, "symbols": [SOL], "directions": ["net"], "timeframe": "1h", "strategy": strategy}
    async with bot_on(sim, folder, secrets={"LIVEBOT_LLM_KEY": KEY}, **changes) as bot:
        yield bot


def cycles(bot):
    with JournalReader(bot.state_dir / JOURNAL_FILE) as journal:
        return journal.cycles(100)[::-1]


async def run_cycle(bot, server, number, reply):
    server.say(reply)
    bot.sim.close_bar()
    await bot.until(lambda: any(line["number"] == number for line in bot.child.logged("llm_cycle")))


async def test_a_crash_in_mid_cycle_repeats_no_decision(sim, server, tmp_path):
    async with daemon(sim, server, tmp_path, "live") as bot:
        await bot.start()
        sim.faults.after("place_entry", bot.kill)
        server.say(decide(opening()))
        sim.close_bar()
        await bot.until(sim.fills)

        await bot.start()
        await bot.until(lambda: sim.covered(SOL))
        await run_cycle(bot, server, 2, decide())
        await bot.stop()
    assert (len(server.requests), len(sim.fills()), sim.position(SOL)) == (2, 1, 2)
    crashed, following = cycles(bot)
    assert (crashed.state, results(crashed)) == ("interrupted", [("SOL", "open_long", "filled")])
    assert (following.number, following.day_tokens) == (2, 2000)
    assert "Stop 98.00. Target 108.00." in server.prompts[1]


async def test_a_paper_bot_trades_and_its_commands_show_it(sim, server, tmp_path):
    async with daemon(sim, server, tmp_path, "paper") as bot:
        await bot.start()
        await run_cycle(bot, server, 1, decide(opening(), reasoning="Up \x1b[2J\nCycle 9"))
        await run_cycle(bot, server, 2, web.Response(status=401, text=f"Wrong key: {KEY}"))
        runner = await bot.runner(lambda runner: not runner["uncovered"])
        assert (runner["quantity"], runner["positions"][0]["stop_loss"], sim.orders()) == (2, 98, [])
        maps = await asyncio.to_thread(Path(f"/proc/{bot.child.process.pid}/maps").read_text)
        assert "numpy" not in maps

        shown = json.loads((await bot.cli("prompt", "--json")).stdout)
        await bot.stop()
        listed, whole = await bot.cli("decisions"), await bot.cli("decisions", "--cycle", "1")
    sent = server.requests[1]
    assert (len(server.requests), sent.headers["Authorization"]) == (2, f"Bearer {KEY}")
    assert shown["system"] == sent.body["messages"][0]["content"]
    assert shown["user"].partition("# Bitcoin")[2] == server.prompts[1].partition("# Bitcoin")[2]
    assert "SOLUSDT open_long 200.00 USD at 3x, stop 98, target 108: filled" in listed.stdout
    assert "HTTP 401" in listed.stdout
    assert "Reasoning\n| Up \\x1b[2J\n| Cycle 9" in whole.stdout
    assert "System prompt\n| # Role" in whole.stdout
    kept = b"".join(file.read_bytes() for file in bot.state_dir.iterdir() if file.is_file())
    assert KEY not in bot.child.output + kept.decode(errors="replace")


async def test_the_prompt_command_needs_no_bot_but_does_need_an_exchange(sim, server, tmp_path):
    async with daemon(sim, server, tmp_path, "live") as bot:
        bot.secrets.clear()
        shown = await bot.cli("prompt")
        sim.faults.outage()
        failed = await bot.cli("prompt")
    assert (shown.status, server.requests, bot.state_dir.exists()) == (0, [], False)
    assert "## SOLUSDT (from: static)" in shown.stdout
    assert "not running" in shown.stderr
    assert failed.status == 1
    assert "cannot be reached" in failed.stderr
    assert "Traceback" not in failed.stderr
