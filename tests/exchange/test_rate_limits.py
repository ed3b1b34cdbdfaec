"""The rate budget, judged by whether the venue ever refuses or bans."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from ports.execution import Accepted, Deferred, ReadFailed
from tests.support.exchange import ETH, Heard, open_on, opened, order, running, trading, until
from tests.support.virtual_time import in_virtual_time


@pytest.mark.not_on("hyperliquid", because="it has no limit on orders but the weight")
@in_virtual_time
async def test_entries_are_deferred_while_room_remains_for_stops_and_cancels(venue):
    async with trading(venue, balance=1e7) as (sim, port, _):
        await port.place(order("market", 1))
        count = 320 if venue == "okx" else 190  # OKX counts each symbol apart
        rungs = [order("limit", 0.01, 2000, symbol=ETH) for _ in range(count)]
        rungs += [order("limit", 0.001, 50_000, symbol="BTC/USDT:USDT") for _ in range(count)]
        outcomes = await asyncio.gather(*map(port.place, rungs))
        assert {type(outcome) for outcome in outcomes} == {Accepted, Deferred}
        assert isinstance(await port.place(order("stop", 1, 2400)), Accepted)
        assert isinstance(await port.cancel(rungs[0]), Accepted)
        await asyncio.sleep(outcomes[-1].retry_after)
        assert isinstance(await port.place(rungs[-1]), Accepted)
        assert sim.throttle.refusals == 0


@pytest.mark.not_on("hyperliquid", because="it names no wait and bans nobody")
@pytest.mark.not_on("okx", because="it names no wait and bans nobody")
@in_virtual_time
async def test_an_ordered_wait_is_honoured_and_the_stop_goes_first_after_it(venue):
    async with trading(venue) as (sim, port, heard):
        await port.place(order("market", 1))
        sim.faults.rate_limit(30)
        stop = order("stop", 1, 2400)
        wait = (await port.place(stop)).retry_after
        assert wait >= 30
        count = len(sim.requests)
        await asyncio.sleep(wait - 20)
        reading = asyncio.create_task(port.positions())
        assert (await port.place(order("market", 1))).retry_after > (await port.place(stop)).retry_after
        await asyncio.sleep(20)
        assert len(sim.requests) <= count + 2  # the clock and the rules may have fallen due
        assert isinstance(await port.place(stop), Accepted)
        assert not reading.done()
        assert await reading
        assert (sim.throttle.refusals, sim.throttle.bans) == (1, 0)
        assert [kind for kind, _ in heard.notices] == ["rate_limit"]


@pytest.mark.not_on("hyperliquid", because="it names no wait and bans nobody")
@pytest.mark.not_on("okx", because="it names no wait and bans nobody")
@in_virtual_time
async def test_a_restart_sends_nothing_during_a_ban(venue, tmp_path):
    async with opened(venue) as (sim, _):
        async with open_on(sim, hold_file=tmp_path / "hold") as exchange:
            sim.throttle.ban(sim.clock.wall())
            assert (await exchange.port.place(order("market", 1))).retry_after == pytest.approx(600, abs=1)
        count = len(sim.requests)
        with pytest.raises(ReadFailed, match="for another 600 s"):
            await open_on(sim, hold_file=tmp_path / "hold").__aenter__()
        assert len(sim.requests) == count
        await asyncio.sleep(590)
        async with open_on(sim, hold_file=tmp_path / "hold") as exchange:
            assert await exchange.port.positions() == []


@pytest.mark.not_on("hyperliquid", because="its weight allows about 30 symbols a minute")
@in_virtual_time
async def test_four_bots_on_one_address_start_and_restart_without_a_refusal(venue):
    names = [f"C{number}USDT" for number in range(50)]
    async with opened(venue, symbols=[*names, "ETHUSDT"], history=2, round_trip=0.05) as (sim, operator):
        sim.manual_order("buy", 1, ETH)
        for _ in range(4):
            async with AsyncExitStack() as stack:
                bots = [Heard() for _ in range(4)]
                for heard in bots:
                    exchange = await stack.enter_async_context(open_on(sim))
                    feed = exchange.feed("1m")
                    for name in names:
                        feed.subscribe(exchange.resolve(f"{name[:-4]}/USDT:USDT"), after=None, warmup=999)
                    await stack.enter_async_context(running(feed.run(heard)))
                await asyncio.sleep(0.5)
                assert isinstance(await operator.port.place(order("stop", 1, 2400)), Accepted)
                await until(lambda bots=bots: all(len(heard.history) == 50 for heard in bots), 300)
        assert sim.throttle.refusals == 0 or venue == "okx"  # which shows no usage, and bans nobody


@in_virtual_time
async def test_usage_shows_what_other_processes_have_spent():
    async with opened("binanceusdm") as (sim, first):
        for _ in range(30):
            await first.data.tickers()
        async with open_on(sim) as second:
            assert second.budget_usage()["weight"] == pytest.approx(0.5, abs=0.01)
