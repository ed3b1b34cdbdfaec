"""Closed bars, each once and in order, whatever the streams do."""

import asyncio
from contextlib import asynccontextmanager
from random import Random

import pytest

from livebot.simulator import Chaos, Quirks, loop_clock
from tests.support.exchange import BTC, ETH, Heard, opened, running, until
from tests.support.virtual_time import in_virtual_time

MINUTE = 60_000


@asynccontextmanager
async def following(venue, **settings):
    heard = Heard()
    async with opened(venue, history=20, **settings) as (sim, exchange):
        feed = exchange.feed("1m")
        for symbol in exchange.symbols():
            feed.subscribe(symbol, after=None, warmup=5)
        async with running(feed.run(heard)):
            await until(lambda: len(heard.history) == len(sim.symbols), 60)
            yield sim, feed, heard


async def close_on_time(sim, *prices):
    for price in prices:
        await asyncio.sleep((sim.market().tape.end - sim.clock.wall()) / 1000)
        sim.trade_at(price, ETH)
        sim.close_bar()


def bar_reads(sim):
    return sum(logged.operation == "read_bars" for logged in sim.requests)


@in_virtual_time
async def test_a_sound_stream_needs_no_rest_and_repeats_are_dropped(venue):
    async with following(venue) as (sim, _, heard):
        reads = bar_reads(sim)
        sim.faults.repeat_events("bar", after=1, times=None)
        await close_on_time(sim, 2501, 2502, 2503)
        await asyncio.sleep(30)
        assert heard.closes() == [2501, 2502, 2503]
        assert (bar_reads(sim), heard.faults, sim.hub.opened) == (reads, [], 1)


@pytest.mark.parametrize("fate", ["lost", "overtaken"])
@pytest.mark.parametrize("traded_before", [False, True])
@in_virtual_time
async def test_a_forming_bar_never_stands_in_for_a_close_that_did_not_come(venue, fate, traded_before):
    async with following(venue) as (sim, _, heard):
        await close_on_time(sim, 2501)
        if traded_before:
            sim.trade_at(2510, ETH)
        if fate == "lost":
            sim.faults.drop_events("bar", symbol=ETH)
        else:
            sim.faults.delay_events("bar", 1, symbol=ETH)
        await asyncio.sleep((sim.market().tape.end - sim.clock.wall()) / 1000)
        sim.close_bar(2502)  # no other frame carries this price
        sim.trade_at(2520, ETH)
        await asyncio.sleep(5)
        assert heard.closes() == [2501, 2502]

        reads = bar_reads(sim)
        await close_on_time(sim, 2503)
        await asyncio.sleep(0.01)
        assert (heard.closes(), bar_reads(sim), heard.faults) == ([2501, 2502, 2503], reads, [])


@pytest.mark.not_on("hyperliquid", because="a silent socket may only be a quiet coin")
@pytest.mark.parametrize("silence", ["one symbol", "the socket"])
@in_virtual_time
async def test_silence_is_bridged_by_rest_and_mended(venue, silence):
    async with following(venue) as (sim, _, heard):
        sim.silence_bars(ETH) if silence == "one symbol" else sim.faults.kill_streams("market")
        await close_on_time(sim, 2501)
        await asyncio.sleep(4)
        assert heard.closes() == [2501]
        await close_on_time(sim, 2502)
        await asyncio.sleep(0.01)
        assert heard.closes() == [2501, 2502]
        assert heard.faults == []
        assert sim.hub.opened == (1 if silence == "one symbol" else 2)


@pytest.mark.not_on("hyperliquid", because="only the clock closes a quiet coin's bar")
@pytest.mark.parametrize(("seconds", "is_last"), [(1.5, False), (1.5, True), (20, True)])
@in_virtual_time
async def test_a_provisional_row_is_never_passed_on(venue, seconds, is_last):
    quirks = Quirks(provisional_seconds=seconds, provisional_bar_is_last=is_last)
    async with following(venue, quirks=quirks) as (sim, feed, heard):
        sim.faults.drop_events("kline", times=None)
        sim.trade_at(2550, ETH)
        await close_on_time(sim, 2475)
        feed.unsubscribe(BTC)
        await asyncio.sleep(40)
        assert heard.closes() == [2475]

        await close_on_time(sim, 2460)
        del heard.history[ETH]
        heard.deliveries.clear()
        feed.subscribe(ETH, after=None, warmup=5)
        await asyncio.sleep(40)
        assert [closed.bar.close for closed in heard.history[ETH] + heard.closed()][-2:] == [2475, 2460]
        assert heard.closed(BTC) == []


@pytest.mark.not_on("hyperliquid", because="only the clock closes a quiet coin's bar")
@in_virtual_time
async def test_the_clock_alone_closes_no_bar(venue):
    async with following(venue) as (_, _, heard):
        await asyncio.sleep(300)
        assert heard.closes() == []
        assert (ETH, "The exchange has not closed the bar that is due") in heard.faults


@in_virtual_time
async def test_an_outage_is_a_fault_and_its_bars_come_in_one_call(venue):
    async with following(venue) as (sim, _, heard):
        sim.faults.outage()
        await close_on_time(sim, 2501, 2502, 2503)
        await asyncio.sleep(10)
        sim.faults.lift()
        await close_on_time(sim, 2504)
        await asyncio.sleep(0.01)
        assert [[closed.bar.close for closed in call] for call in heard.deliveries[ETH]] == [[2501, 2502, 2503], [2504]]
        fault, cleared = [fault for symbol, fault in heard.faults if symbol == ETH]
        assert "cannot be reached" in fault
        assert cleared is None


@pytest.mark.not_on("hyperliquid", because="a hole is a bar without trades")
@in_virtual_time
async def test_bars_that_the_venue_cannot_supply_are_flagged(venue):
    async with following(venue) as (sim, _, heard):
        first = sim.market().tape.start
        sim.hide_bars(first + MINUTE, first + 2 * MINUTE, ETH)
        sim.faults.drop_events("bar", symbol=ETH, times=3)
        for price in 2501, 2502, 2503, 2504:
            sim.close_bar(price, ETH)
        await asyncio.sleep(1)
        assert heard.closes() == [2501, 2504]
        assert heard.gaps == [(ETH, first + MINUTE, first + 2 * MINUTE)]


@in_virtual_time
async def test_history_resumes_after_a_bar_however_far_the_market_has_run_ahead(venue):
    heard = Heard()
    async with opened(venue, history=5, symbols=["ETHUSDT"]) as (sim, exchange):
        first = sim.market().tape.start
        for _ in range(1_200):
            sim.close_bar()
        feed = exchange.feed("1m")
        feed.subscribe(ETH, after=first - MINUTE, warmup=5)
        async with running(feed.run(heard)):
            await until(lambda: heard.history)
        assert [closed.bar.time for closed in heard.history[ETH]] == [first + n * MINUTE for n in range(1_200)]


@in_virtual_time
async def test_on_a_fast_simulator_a_silent_symbol_keeps_up(venue):
    async with following(venue) as (sim, _, heard):
        sim.silence_bars(ETH)
        for _ in range(20):
            sim.close_bar()
            await asyncio.sleep(0.1)
        assert len(heard.closed(ETH)) == len(heard.closed(BTC)) == 20


@pytest.mark.not_on("hyperliquid", because="its weight allows about 30 symbols a minute")
@in_virtual_time
async def test_500_symbols_share_a_few_connections(venue):
    symbols = [f"C{number}USDT" for number in range(500)]
    early_in_a_bar = loop_clock(1_798_848_005.0)  # OKX's limit spreads the history over 42 s, and no bar may fall due
    async with following(venue, symbols=symbols, wall=early_in_a_bar) as (sim, _, heard):
        sim.close_bar()
        await asyncio.sleep(0.01)
        assert len(heard.deliveries) == 500
        assert (len(sim.hub.connections), sim.throttle.refusals) == (2 if venue == "okx" else 3, 0)


@in_virtual_time
async def test_a_bar_that_closes_while_history_loads_delays_no_symbol_and_reaches_each_once():
    heard, symbols = Heard(), [f"C{number}USDT" for number in range(500)]
    async with opened("okx", symbols=symbols, history=20, wall=loop_clock(1_798_848_040.0)) as (sim, exchange):
        feed, closing = exchange.feed("1m"), sim.market().tape.end - MINUTE
        for symbol in exchange.symbols():
            feed.subscribe(symbol, after=None, warmup=5)
        async with running(feed.run(heard)):
            await asyncio.sleep(20)
            assert 0 < len(heard.history) < 500
            sim.close_bar()
            await until(lambda: len(heard.history) == 500, 25)
            for symbol, history in heard.history.items():
                times = [closed.bar.time for closed in history + heard.closed(symbol)]
                assert times[-5:] == [closing - back * MINUTE for back in (4, 3, 2, 1, 0)]


@in_virtual_time
async def test_symbols_that_are_added_one_after_another_wait_for_no_pause_between_messages(venue):
    heard, loop = Heard(), asyncio.get_running_loop()
    async with opened(venue, symbols=[f"C{number}USDT" for number in range(50)], history=20) as (sim, exchange):
        feed, began = exchange.feed("1m"), loop.time()
        async with running(feed.run(heard)):
            for symbol in exchange.symbols():
                feed.subscribe(symbol, after=None, warmup=5)
                await asyncio.sleep(0)
            await until(lambda: len(sim.hub.subscribers) == 50)
            assert loop.time() - began < 0.2


@in_virtual_time
async def test_a_delisted_symbol_does_not_take_the_others_off_the_stream(venue):
    async with following(venue) as (sim, _, heard):
        sim.delist(BTC)
        sim.faults.disconnect()
        await close_on_time(sim, 2501)
        await asyncio.sleep(0.01)
        assert heard.closes() == [2501]


@pytest.mark.parametrize("seed", range(10))
@in_virtual_time
async def test_under_chaos_every_bar_comes_once_with_its_final_close(venue, seed):
    random = Random(seed)
    async with following(venue, quirks=Quirks.draw(random), round_trip=0.05) as (sim, _, heard):
        sim.faults.randomise(Chaos.uniform(0.2), random)
        prices = [2500 + random.randint(-50, 50) for _ in range(40)]
        await close_on_time(sim, *prices[:-11])
        sim.faults.lift()
        await close_on_time(sim, *prices[-11:])
        await asyncio.sleep(30)
        assert heard.closes() == prices
        assert (heard.gaps, sim.throttle.bans) == ([], 0)


@pytest.mark.not_on("hyperliquid", because="one page holds all its bars")
@in_virtual_time
async def test_a_row_that_was_forming_at_the_end_of_a_page_is_read_again(venue):
    async with opened(venue) as (sim, exchange):
        forming = sim.market().tape.start
        sim.faults.before("read_bars", lambda: sim.close_bar(2512, ETH), skip=1)
        bars = await exchange.data.candles(ETH, "1m", forming - 999 * MINUTE, forming + 5 * MINUTE)
        assert (len(bars), bars[-1].time, bars[-1].close) == (1_000, forming, 2512)


@in_virtual_time
async def test_a_slow_read_that_lands_just_after_a_close_is_made_again(venue):
    async with opened(venue, quirks=Quirks(provisional_seconds=1.5, provisional_bar_is_last=False)) as (sim, exchange):
        await asyncio.sleep(35)
        sim.trade_at(2550, ETH)
        sim.faults.delay_request("read_bars", 5.5)
        async with running(close_on_time(sim, 2475)):
            assert (await exchange.data.last_candles(ETH, "1m", 1))[0].close == 2475


@pytest.mark.not_on("hyperliquid", because="a hole is a bar without trades")
@in_virtual_time
async def test_a_download_outlasts_a_hole_and_a_passing_fault(venue):
    async with opened(venue, history=3_500) as (sim, exchange):
        times = range(sim.market().tape.start - 3_500 * MINUTE, sim.market().tape.start, MINUTE)
        sim.hide_bars(times[900], times[2_100], ETH)
        sim.faults.drop_link("read_bars", skip=1, times=2)
        bars = await exchange.data.candles(ETH, "1m", times[0], times[-1] + MINUTE)
        assert [bar.time for bar in bars] == [*times[:900], *times[2_101:]]
