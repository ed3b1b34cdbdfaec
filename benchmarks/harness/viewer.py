"""Asks of the dashboard what an open browser does."""

import asyncio
import itertools
import json

import aiohttp

from harness.contender import DASHBOARD_TOKEN, Contender


async def open_session(bot: Contender) -> aiohttp.ClientSession:
    await bot.until(lambda: bot.logged("dashboard_listening"), "the dashboard")
    url = bot.logged("dashboard_listening")[0]["url"]
    return aiohttp.ClientSession(url, headers={"Authorization": f"Bearer {DASHBOARD_TOKEN}"}, raise_for_status=True)


async def fetch(session: aiohttp.ClientSession, path: str, **query: object) -> bytes:
    async with session.get(path, params=query) as response:
        return await response.read()


async def first_runner(session: aiohttp.ClientSession) -> str:
    return json.loads(await fetch(session, "/api/overview"))["runners"][0]["runner"]


async def watch(bot: Contender) -> None:
    async with await open_session(bot) as session:
        runner = await first_runner(session)
        for second in itertools.count():
            await fetch(session, "/api/overview")
            await fetch(session, "/api/runner", name=runner)
            if second % 4 == 0:
                await fetch(session, "/api/history", days=30)
                await fetch(session, "/api/chart", runner=runner)
                await fetch(session, "/api/log/trades")
            await asyncio.sleep(1)
