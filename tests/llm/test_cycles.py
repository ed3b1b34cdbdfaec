"""Whole cycles, judged by what the exchange holds afterwards."""

import asyncio
import errno
import re
import time
from decimal import Decimal
from types import SimpleNamespace

import pytest
from aiohttp import web

from livebot.llm import dispatcher, orders
from ports.exchange import SUPPORTED
from ports.exchange.connection.rate_budget import Limit
from ports.exchange.venues.hyperliquid.rest import LIMITS as HYPERLIQUID_LIMITS
from ports.snapshots import SnapshotStore
from tests.support.chat import after, completion, decide
from tests.support.exchange import until
from tests.support.llm import SOL, opening
from tests.support.llm_bot import llm_bot, market, results

CLOSE = {"symbol": "SOL", "action": "close_long"}


def levels(sim, symbol):
    return {order.role: (order.trigger, order.quantity) for order in sim.open_orders(symbol)}


@pytest.mark.parametrize("venue", SUPPORTED)
async def test_an_entry_carries_its_levels_and_a_reversal_waits_for_its_close(tmp_path, server, venue, monkeypatch):
    monkeypatch.setitem(HYPERLIQUID_LIMITS, "weight", Limit(12_000, 60))  # three hours' reads come within seconds
    sim = market(venue, rate_limits=venue != "hyperliquid")
    async with llm_bot(tmp_path, sim, server) as bot:
        cycle = await bot.cycle(decide(opening(leverage=20, position_size_usd=5000), reasoning="Going up."))
        await until(lambda: len(sim.open_orders()) == 2)
        assert (sim.position(SOL), sim.market(SOL).leverage) == (10, 5)
        assert levels(sim, SOL) == {"stop": (98, 10), "take_profit": (108, 10)}
        assert (cycle.state, cycle.reasoning, results(cycle)) == ("done", "Going up.", [("SOL", "open_long", "filled")])
        assert "leverage lowered from 20 to 5; size trimmed from 5000.00 to 1000.00" in cycle.decisions[0].detail
        assert [message["content"] for message in server.requests[0].body["messages"]] == [
            cycle.system_prompt,
            cycle.user_prompt,
        ]

        cycle = await bot.cycle(decide(opening(action="open_short"), CLOSE))
        assert re.search(r"Stop 98\.0+\. Target 108\.0+\.\nLeverage 5\. Margin 200\.00 USD\.", cycle.user_prompt)
        assert results(cycle) == [("SOL", "close_long", "closed"), ("SOL", "open_short", "filled")]
        await until(lambda: levels(sim, SOL) == {"stop": (102, 2), "take_profit": (92, 2)})
        assert [(fill.order.side, fill.quantity) for fill in sim.fills()] == [("buy", 10), ("sell", 10), ("sell", 2)]
        assert "SOLUSDT long: 100 to 100, -0.80 USD after costs" in (await bot.cycle(decide())).user_prompt


async def test_entries_are_judged_on_the_price_after_the_reply_and_the_model_hears_why(start, sim):
    async with start() as bot:
        cycle = await bot.cycle(after(lambda: sim.trade_at(101, SOL), decide(opening(), opening("ETH"))))
        assert results(cycle) == [("SOL", "open_long", "reward_risk"), ("ETH", "open_long", "filled")]
        assert (sim.position(SOL), sim.market(SOL).leverage) == (0, 20)
        prompt = (await bot.cycle(decide())).user_prompt
        assert '"SOLUSDT open_long": reward_risk, "reward to risk was 2.33 at 101' in prompt


async def test_each_entry_sees_the_account_that_the_earlier_ones_left(start, sim):
    entries = [opening(name, leverage=2, position_size_usd=1000) for name in ("ETH", "SOL", "DOGE")]
    async with start({"symbols": ["ETHUSDT", "SOLUSDT", "DOGEUSDT"]}, limits={"max_positions": 2}) as bot:
        cycle = await bot.cycle(decide(*entries))
        assert [result for *_, result in results(cycle)] == ["filled", "filled", "max_positions"]
        assert (sim.position("ETHUSDT"), sim.position(SOL)) == (10, Decimal("7.992"))

        cycle = await bot.cycle(decide(entries[2], CLOSE))
        assert results(cycle) == [("SOL", "close_long", "closed"), ("DOGE", "open_long", "filled")]


async def test_the_bots_own_limits_and_the_exchange_have_the_last_word(start, sim):
    async with start({"directions": ["long"], "risk": {"max_position_usd": 300}}) as bot:
        cycle = await bot.cycle(decide(opening(position_size_usd=400), opening("ETH", "open_short")))
        assert results(cycle) == [("SOL", "open_long", "failed"), ("ETH", "open_short", "direction")]
        assert "risk.max_position_usd" in cycle.decisions[0].detail

        sim.faults.reject("place_entry", "margin")
        assert results(await bot.cycle(decide(opening()))) == [("SOL", "open_long", "failed")]
        assert sim.fills() == []


async def test_an_entry_needs_its_leverage(start, sim):
    async with start() as bot:
        sim.faults.reject("configure", "margin", times=None)
        assert results(await bot.cycle(decide(opening()))) == [("SOL", "open_long", "leverage")]
        assert sim.fills() == []


async def test_a_hedge_account_still_holds_one_side_of_a_symbol(tmp_path, server):
    sim = market(hedge=True)
    async with llm_bot(tmp_path, sim, server, {"directions": ["long", "short"]}) as bot:
        await bot.cycle(decide(opening()))
        assert results(await bot.cycle(decide(opening(action="open_short")))) == [("SOL", "open_short", "already_open")]
        await bot.cycle(decide(opening(action="open_short"), CLOSE))
        assert (sim.position(SOL, "long"), sim.position(SOL, "short")) == (0, -2)


async def test_missing_data_bars_entries_but_not_closes(start, sim):
    async with start() as bot:
        await bot.cycle(decide(opening()))
        sim.faults.answer_unknown("read_market", executed=False, times=None)
        cycle = await bot.cycle(decide(opening("ETH"), CLOSE))
        assert "Open interest, in coins: missing\nFunding rate: missing" in cycle.user_prompt
        assert results(cycle) == [("SOL", "close_long", "closed"), ("ETH", "open_long", "missing_data")]
        assert sim.positions() == []


async def test_a_reversal_is_not_opened_while_its_close_is_unconfirmed(start, sim, monkeypatch):
    async with start() as bot:
        await bot.cycle(decide(opening()))
        monkeypatch.setattr(dispatcher, "_WAIT_SECONDS", 0.3)
        sim.faults.reject("place_close", "busy", times=None)
        first = await bot.cycle(decide(CLOSE, opening(action="open_short")))
        assert [result for *_, result in results(first)] == ["unconfirmed", "already_open"]
        monkeypatch.undo()
        sim.faults.lift()
        await until(lambda: not any(runner.positions for runner in bot.trader.status().runners))
        await bot.cycle(decide())
        assert (await bot.journal.last_cycles(2))[1].decisions[0].result == "closed"
        assert sim.positions() == []


async def test_failed_cycles_trade_nothing_keep_stops_and_alert_once(start, sim):
    bad = [completion(decide(CLOSE), "length"), web.Response(status=401), "I would sell.", decide(CLOSE) + decide()]
    async with start() as bot:
        await bot.cycle(decide(opening()))
        cycles = [await bot.cycle(reply) for reply in bad]
        assert {cycle.state for cycle in cycles} == {"failed"}
        assert [cycle.error[:9] for cycle in cycles] == ["truncated", "The provi", "no_decisi", "ambiguous"]
        assert 'Your whole reply was refused: "no_decision' in cycles[3].user_prompt
        assert [alert.kind for alert in bot.alerts] == ["llm_failing"]
        assert sim.position(SOL) == 2
        assert sim.covered(SOL)


async def test_a_slow_model_delays_no_stop_and_cycles_never_overlap(start, sim, server):
    async with start() as bot:
        await bot.cycle(decide(opening()))
        await until(lambda: sim.covered(SOL))
        sim.close_bar()
        await until(lambda: len(server.requests) == 2)
        sim.cancel(sim.stops(SOL)[0])
        await until(lambda: sim.covered(SOL))
        sim.close_bar()
        sim.trade_at(97, SOL)
        sim.close_bar()
        close = sim.market().tape.start
        await until(lambda: not any(run.positions for run in bot.trader.status().runners))
        await until(lambda: all(run.last_bar_time == close - sim.period for run in bot.trader.status().runners))
        assert len(server.requests) == 2

        server.say(decide(CLOSE), decide())
        latest = await bot.ended(close)
        assert (latest.number, len(server.requests)) == (3, 3)
        assert 'ended by "stop_loss"' in latest.user_prompt
        assert '"SOLUSDT close_long": no_position' in latest.user_prompt


async def test_a_pause_stops_an_entry_under_way_and_then_the_questions(start, sim, server):
    async with start() as bot:
        assert results(await bot.cycle(after(bot.trader.pause, decide(opening())))) == [("SOL", "open_long", "halted")]
        assert (await bot.cycle()).state == "skipped"
        assert (len(server.requests), sim.fills()) == (1, [])


async def test_a_close_goes_out_and_is_confirmed_though_it_cannot_be_saved(start, sim, monkeypatch):
    async def full_disk(store, data):
        raise OSError(errno.ENOSPC, "No space left on device")

    async with start() as bot:
        await bot.cycle(decide(opening()))
        for write in ("write", "write_changes"):
            monkeypatch.setattr(SnapshotStore, write, full_disk)
        cycle = await bot.cycle(decide(CLOSE))
        assert (cycle.state, results(cycle), sim.positions()) == ("done", [("SOL", "close_long", "closed")], [])


async def test_a_position_of_someone_elses_is_left_alone(start, sim):
    sim.manual_order("buy", 1, SOL)
    async with start() as bot:
        cycle = await bot.cycle(decide(CLOSE))
        assert (results(cycle), sim.position(SOL)) == ([("SOL", "close_long", "not_ours")], 1)


async def test_the_token_cap_outlasts_a_restart_and_ends_with_the_day(start, sim, server):
    async with start(daily_token_cap=1500) as bot:
        assert [(await bot.cycle(decide())).day_tokens for _ in range(2)] == [1000, 2000]
    async with start(daily_token_cap=1500) as bot:
        assert [(await bot.cycle()).state for _ in range(2)] == ["skipped", "skipped"]
        assert ([alert.kind for alert in bot.alerts].count("llm_token_cap"), len(server.requests)) == (1, 2)
    for _ in range(20):
        sim.close_bar()
    async with start(daily_token_cap=1500) as bot:
        cycle = await bot.cycle(decide())
        assert (cycle.number, cycle.state, cycle.day_tokens) == (5, "done", 1000)


async def test_a_cycle_that_dies_asking_is_not_run_again(start, sim, server):
    async with start() as bot:
        sim.close_bar()
        await until(lambda: server.requests)
    async with start() as bot:
        await bot.cycle(decide())
        states = [(cycle.number, cycle.state) for cycle in await bot.journal.last_cycles(5)]
        assert (states, len(server.requests)) == ([(2, "done"), (1, "interrupted")], 2)


async def test_an_unanswered_question_counts_toward_the_cap(start):
    async with start(timeout_seconds=0.05) as bot:
        cycle = await bot.cycle()
        assert cycle.state == "failed"
        assert cycle.day_tokens == len(cycle.system_prompt + cycle.user_prompt) // 2


async def test_cycles_may_come_every_few_bars(start, sim, server):
    async with start(every_bars=2) as bot:
        for number in (1, 2):
            sim.close_bar()
            await until(lambda: bot.trader.bars(SOL)[-1].time == sim.market().tape.start - sim.period)
            assert (await bot.cycle(decide())).number == number
        assert len(server.requests) == 2


@pytest.mark.parametrize("reason", ["has moved to 104", "grew stale"])
async def test_an_entry_that_waits_in_its_runner_is_judged_again(start, sim, server, monkeypatch, reason):
    async with start() as bot:
        await bot.cycle(decide())
        sim.faults.reject("place_entry", "busy", times=None)
        cycle = asyncio.create_task(bot.cycle(decide(opening())))
        await until(lambda: any(runner.blocked for runner in bot.trader.status().runners) and len(server.requests) == 2)
        if reason == "grew stale":
            monkeypatch.setattr(orders, "time", SimpleNamespace(time=lambda: time.time() + 16))
        else:
            sim.trade_at(104, SOL)
        [decision] = (await cycle).decisions
        assert (decision.result, reason in decision.detail) == ("failed", True)
        monkeypatch.undo()
        sim.faults.lift()
        sim.trade_at(100, SOL)
        assert results(await bot.cycle(decide(opening(position_size_usd=300)))) == [("SOL", "open_long", "filled")]
        assert [fill.quantity for fill in sim.fills()] == [3]


async def test_a_close_spares_a_position_that_the_model_was_not_shown(start, sim):
    async with start() as bot:

        async def appear():
            sim.manual_order("buy", 1, SOL)
            await until(lambda: any(runner.positions for runner in bot.trader.status().runners))

        assert results(await bot.cycle(after(appear, decide(CLOSE)))) == [("SOL", "close_long", "stale")]
        assert sim.position(SOL) == 1
