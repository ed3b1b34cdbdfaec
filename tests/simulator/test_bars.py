"""Bars over REST and streams, on both venues."""

import asyncio
from itertools import islice, pairwise
from random import Random

import pytest

from livebot.simulator.player import play, random_bars
from tests.support.virtual_time import in_virtual_time
from tests.support.wire_clients import CODED_VENUES, connect, drain

pytestmark = pytest.mark.parametrize("venue", CODED_VENUES)


@in_virtual_time
async def test_history_is_continuous_and_ends_at_the_starting_price(venue):
    sim, client = connect(venue, history=300)
    bars = await client.bars(limit=1000)
    assert len(bars) == 301
    assert bars[-1] == (sim.clock.now(), 2500, 2500, 2500, 2500, 0)
    assert all(after[0] - before[0] == 60_000 and after[1] == before[4] for before, after in pairwise(bars))
    assert all(low <= min(first, last) and high >= max(first, last) for _, first, high, low, last, _ in bars)


@in_virtual_time
async def test_longer_bars_agree_with_the_short_ones_on_rest_and_stream(venue):
    sim, client = connect(venue)
    stream = await client.bar_stream("ETHUSDT", minutes=15)
    for bar in islice(random_bars(2500, 60_000, Random(1)), 30):
        sim.play_bar(bar)
    short, long = (await client.bars(limit=61))[:-1], (await client.bars(15))[:-1]
    for index, bar in enumerate(long):
        times, opens, highs, lows, closes, volumes = zip(*short[15 * index : 15 * index + 15], strict=True)
        assert bar == (times[0], opens[0], max(highs), min(lows), closes[-1], pytest.approx(sum(volumes)))
    assert client.closes_in(await drain(stream)) == [("ETHUSDT", bar[4]) for bar in long[2:]]


@in_virtual_time
async def test_market_time_runs_ahead_while_requests_keep_to_the_wall_clock(venue):
    sim, client = connect(venue)
    for _ in range(100):
        sim.close_bar()
    await client.order("buy", 1)
    assert sim.fills()[0].time - sim.clock.wall() >= 100 * 60_000
    assert await client.fill_prices() == [2500]


@in_virtual_time
async def test_a_silenced_symbol_speaks_again_once_subscribed_again(venue):
    sim, client = connect(venue)
    stream = await client.bar_stream("ETHUSDT", "BTCUSDT")
    sim.silence_bars("ETH/USDT:USDT")
    again = await client.bar_stream("ETHUSDT")
    sim.close_bar()
    assert client.closes_in(await drain(stream)) == [("BTCUSDT", 60_000)]
    assert client.closes_in(await drain(again)) == [("ETHUSDT", 2500)]


@in_virtual_time
async def test_an_empty_bar_may_never_be_pushed(venue):
    sim, client = connect(venue, quirks={"empty_bars_pushed": False})
    stream = await client.bar_stream("ETHUSDT")
    sim.close_bar()
    sim.close_bar(2501, "ETHUSDT")
    assert client.closes_in(await drain(stream)) == [("ETHUSDT", 2501)]


@in_virtual_time
async def test_a_bar_that_has_just_closed_is_provisional_on_rest(venue):
    sim, client = connect(venue, quirks={"provisional_seconds": 2})
    start = sim.clock.now()
    sim.play_bar((2500, 2520, 2480, 2490))
    early = (await client.bars())[-1]
    await asyncio.sleep(2)
    final, forming = (await client.bars())[-2:]
    assert (early[0], final[0], forming[0]) == (start, start, start + 60_000)
    assert early[4] != final[4] == 2490


@in_virtual_time
async def test_given_history_with_a_hole(venue):
    sim, client = connect(venue)
    sim.set_history([(price, price + 1, price - 1, price) for price in (10, 20, 30, 40)])
    sim.hide_bars(sim.clock.now() - 180_000, sim.clock.now() - 120_000)
    assert [bar[4] for bar in await client.bars()] == [10, 40, 40]


@pytest.mark.parametrize("speed", [1, 6000])
@in_virtual_time
async def test_the_player_keeps_its_pace_and_reproduces_the_bars(venue, speed):
    sim, client = connect(venue)
    bars = [(2500, 2510.5, 2490, 2505, 3), (2520, 2530, 2470.25, 2480, 4)]
    await play(sim, {"ETHUSDT": bars}, speed)
    assert asyncio.get_running_loop().time() == pytest.approx(120 / speed, abs=1e-3)
    assert [bar[1:] for bar in await client.bars(limit=3)][:2] == bars
