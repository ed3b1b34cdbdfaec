"""The daemon against a real llama.cpp server. docs/llm.md says how to run it."""

import asyncio
import os
import socket
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import aiohttp
import pytest

from ports.journal import JOURNAL_FILE, JournalReader
from tests.support.llm import SOL
from tests.support.process import bot_on

MODEL = os.environ.get("LIVEBOT_TEST_MODEL")
KEY = "the-local-servers-key"
WAIT = {"symbol": {"const": "SOLUSDT"}, "action": {"enum": ["wait", "hold"]}}
ONLY_WAITING = {"type": "object", "properties": WAIT, "required": [*WAIT], "additionalProperties": False}

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(900),
    pytest.mark.skipif(not MODEL, reason="LIVEBOT_TEST_MODEL names no model file"),
]


@asynccontextmanager
async def llama_server(session, log: Path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} -c 4096 -np 1 -t 1 --api-key {KEY}".split()
    with log.open("wb") as output:
        command = "nice", "llama-server", "-m", MODEL, *options
        process = await asyncio.create_subprocess_exec(*command, stdout=output, stderr=output)
    try:
        while True:
            assert process.returncode is None, f"llama-server has ended: see {log}"
            with suppress(aiohttp.ClientError):
                async with session.get(f"http://127.0.0.1:{port}/health", raise_for_status=True):
                    break
            await asyncio.sleep(0.2)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


async def test_cycles_against_a_real_model(sim, session, tmp_path):
    async with (
        llama_server(session, tmp_path / "llama.log") as url,
        bot_on(sim, tmp_path, mode="paper", symbols=[SOL], directions=["net"], timeframe="1h") as bot,
    ):

        async def cycle(key=KEY, **settings):
            context = {"timeframes": ["1h"], "bars": 2, "ema": [], "rsi": [14], "atr": [], "macd": False}
            llm = {"provider": "custom", "model": "smol", "base_url": url, "temperature": 0, "timeout_seconds": 300}
            bot.secrets["LIVEBOT_LLM_KEY"] = key
            bot.configure(strategy={"llm": llm | {"context": context} | settings})
            await bot.start()
            sim.close_bar()
            await bot.until(lambda: bot.child.logged("llm_cycle"), seconds=320)
            assert (await bot.runner())["positions"] == []
            await bot.stop()
            with JournalReader(bot.state_dir / JOURNAL_FILE) as journal:
                return journal.cycles(1)[0]

        cut = await cycle(max_output_tokens=8)
        assert (cut.state, cut.finish_reason, cut.output_tokens) == ("failed", "length", 8)
        assert cut.input_tokens > 500

        schema = {"type": "json_schema", "json_schema": {"name": "decision", "schema": ONLY_WAITING}}
        guided = await cycle(max_output_tokens=60, extra_body={"response_format": schema})
        assert (guided.state, [(each.symbol, each.result) for each in guided.decisions]) == ("done", [(SOL, "noted")])

        assert "HTTP 401" in (await cycle(key="another-key")).error
        assert "HTTP 400" in (await cycle(prompt={"custom": "Be careful. " * 3000})).error
