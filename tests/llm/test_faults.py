"""Whatever keeps the model from trading is a fault, with one alert, until it ends."""

import time

from aiohttp import web

from livebot.llm import coordinator
from tests.support.chat import after, decide
from tests.support.llm import SOL, opening
from tests.support.llm_bot import results


def kinds(bot):
    return [alert.kind for alert in bot.alerts if alert.kind.startswith("llm")]


def overloaded():
    return web.Response(status=503, text="Engine\x1b[2J overloaded")


async def test_failing_cycles_are_a_fault_in_the_providers_words_also_after_a_restart(start):
    async with start() as bot:
        await bot.cycle(overloaded())
        assert bot.faults() == []
        for _ in range(3):
            await bot.cycle(overloaded())
        [fault] = bot.faults()
        assert "HTTP 503: Engine" in fault
        assert fault.isprintable()
        assert kinds(bot) == ["llm_failing"]
    async with start() as bot:
        await bot.cycle(overloaded())
        assert bot.faults() == [fault]
        await bot.cycle(decide())
        assert bot.faults() == []


async def test_a_refusal_that_will_not_pass_is_a_fault_at_once(start):
    async with start() as bot:
        await bot.cycle(web.Response(status=402, text="Insufficient Balance"))
        assert "Insufficient Balance" in bot.faults()[0]
        assert "Insufficient Balance" in bot.alerts[0].message


async def test_the_token_cap_is_a_fault(start):
    async with start(daily_token_cap=500) as bot:
        await bot.cycle(decide())
        await bot.cycle()
        assert "daily_token_cap" in bot.faults()[0]


async def test_decisions_that_can_never_be_read_are_a_fault(start):
    async with start() as bot:
        for _ in range(4):
            await bot.cycle(decide({"symbol": "SOL", "action": "buy"}))
        assert "the action must be one of" in bot.faults()[0]
        await bot.cycle(decide(opening(confidence=1)))
        assert (bot.faults(), kinds(bot)) == ([], ["llm_unreadable"])


async def test_feeds_that_stay_down_are_faults(start, server):
    coins = {"sources": ["static", "coin_pool"], "coin_pool_url": f"{server.url}/pool"}
    async with start(coins=coins, context={"quant_url": server.url + "/{coin}"}) as bot:
        server.pages["/ETH"] = {"success": True, "data": {}}
        for _ in range(4):
            await bot.cycle(decide())
        assert bot.faults() == [
            "The source coin_pool failed: HTTP 404.",
            "Missing data bars entries on SOLUSDT: quant feed.",
        ]
        server.pages["/SOL"] = server.pages["/pool"] = {"success": True, "data": {"coins": []}}
        await bot.cycle(decide())
        assert (bot.faults(), kinds(bot)) == ([], ["llm_data"])


async def test_a_list_of_coins_that_leaves_none_is_a_fault(start):
    async with start(coins={"min_open_interest_usd": 1e18}) as bot:
        for _ in range(3):
            await bot.cycle()
        assert "No coin is offered" in bot.faults()[0]


async def test_limits_that_cannot_be_judged_block_entries_and_alert(start, sim):
    async with start() as bot:
        sim.faults.answer_unknown("read_account", executed=False, times=None)
        assert results(await bot.cycle(decide(opening()))) == [("SOL", "open_long", "missing_data")]
        assert "cannot be judged" in bot.faults()[0]
        assert sim.fills() == []
        sim.faults.lift()
        await bot.cycle(decide())
        assert (bot.faults(), kinds(bot)) == ([], ["llm_limits"])


async def test_a_read_that_fails_only_after_each_reply_alerts_once(start, sim):
    def fail():
        sim.faults.answer_unknown("read_account", executed=False, times=None)

    async with start() as bot:
        for _ in range(2):
            await bot.cycle(after(fail, decide(opening())))
            sim.faults.lift()
        assert (len(bot.faults()), kinds(bot), sim.fills()) == (1, ["llm_limits"], [])


async def test_after_the_host_has_slept_closes_go_out_and_entries_do_not(start, sim, monkeypatch):
    async with start() as bot:
        await bot.cycle(decide(opening()))
        monkeypatch.setattr(coordinator, "_CARRY_OUT_SECONDS", -time.time())
        cycle = await bot.cycle(decide(opening("ETH"), {"symbol": "SOL", "action": "close_long"}))
        assert results(cycle) == [("SOL", "close_long", "closed"), ("ETH", "open_long", "stale")]
        assert (sim.position(SOL), sim.position("ETHUSDT")) == (0, 0)
