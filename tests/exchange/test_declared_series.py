"""What a strategy declares reaches it with each bar, as the venue's own history has it."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from livebot.book.market import MarketView
from livebot.simulator import Quirks
from ports.durations import DAY_MS, HOUR_MS
from ports.exchange import Needs, unavailable_series
from tests.support.exchange import ETH, Heard, opened, running, until
from tests.support.virtual_time import in_virtual_time

STEP = 300_000


@asynccontextmanager
async def following(venue, needs, **settings):
    heard = Heard()
    async with opened(venue, symbols=["ETHUSDT"], timeframe="5m", **settings) as (sim, exchange):
        feed = exchange.feed("5m", needs)
        feed.subscribe(ETH, after=None, warmup=30)
        async with running(feed.run(heard)):
            await until(lambda: heard.history)
            yield sim, exchange.data, heard


async def close_on_time(sim, count=1):
    for _ in range(count):
        await asyncio.sleep((sim.market().tape.end - sim.clock.wall()) / 1000)
        sim.close_bar(sim.price() + 1)


def views(heard, needs):
    """What the strategy would see at each bar, history included."""
    view = MarketView("5m", needs.timeframes)
    for closed in heard.history[ETH] + heard.closed():
        view.append(closed)
        yield view


@pytest.mark.not_on("hyperliquid", because="it publishes no such series")
@pytest.mark.parametrize("fast", [False, True], ids=["in real time", "fast"])
@in_virtual_time
async def test_every_series_matches_the_venues_history(venue, fast):
    needs = Needs({"1h": 10}, {"5m": ("oi", "lsr", "funding", "volume_24h"), "1h": ("oi",)})
    async with following(venue, needs, funding_rate="0.0003") as (sim, data, heard):
        first = sim.market().tape.start
        for _ in range(100):
            sim.close_bar(sim.price() + 1) if fast else await close_on_time(sim)
            await asyncio.sleep(1 if venue == "okx" else 0.3)  # OKX gives five ratios in two seconds
        span = first - 2 * DAY_MS, first + DAY_MS
        bars, hours = await data.candles(ETH, "5m", *span), await data.candles(ETH, "1h", *span)
        series = {
            key: dict(await data.series(key[0], ETH, key[1], *span))
            for key in [("oi", "5m"), ("lsr", "5m"), ("oi", "1h")]
        }
        funding = await data.series("funding", ETH, "5m", *span)
    assert (len(heard.closed()), heard.faults) == (100, [])
    for view in views(heard, needs):
        now = view.time
        assert (view.aux("oi"), view.aux("lsr")) == (series["oi", "5m"][now], series["lsr", "5m"][now])
        day = [bar.close * bar.volume for bar in bars if now - DAY_MS < bar.time <= now]
        assert view.volume_24h() == pytest.approx(sum(day))
        assert view.funding_rates(3) == [rate for time, rate in funding if time <= now][-3:]
        if now >= first:
            closed_hours = [bar for bar in hours if bar.time + HOUR_MS <= now]
            assert view.history(10, "1h") == closed_hours[-10:]
            assert view.aux("oi", "1h") == series["oi", "1h"][closed_hours[-1].time]
        if now == first:
            assert len(view.history(100, "1h")) == 10
    assert view.funding_rates(1) == [0.0003]


@in_virtual_time
async def test_nothing_undeclared_is_fetched(venue):
    async with following(venue, Needs()) as (sim, _, heard):
        count = len(sim.requests)
        await close_on_time(sim, 13)
        assert len(sim.requests) == count
        assert {closed.context for closed in heard.history[ETH] + heard.closed()} == {None}


@in_virtual_time
async def test_another_timeframe_is_read_ahead_and_so_delays_no_bar(venue):
    async with following(venue, Needs({"15m": 3}), round_trip=0.1) as (sim, _, heard):
        for count in range(1, 8):
            await close_on_time(sim)
            await asyncio.sleep(0.06)
            assert len(heard.closed()) == count
        assert sum(len(closed.context.timeframes["15m"]) for closed in heard.closed()[1:] if closed.context) == 2


@pytest.mark.not_on("hyperliquid", because="it publishes no such series")
@pytest.mark.parametrize(("delay", "in_time"), [(5, True), (90, False)])
@in_virtual_time
async def test_a_bar_waits_a_little_for_its_point_and_a_late_one_comes_with_the_next(venue, delay, in_time):
    needs = Needs(series={"5m": ("oi",)})
    async with following(venue, needs, quirks=Quirks(series_delay_seconds=delay)) as (sim, _, heard):
        await close_on_time(sim, 2)
        await asyncio.sleep(10)
        *_, view = views(heard, needs)
        assert len(heard.closed()) == 2
        assert (view.aux("oi") is not None) == in_time
        assert None not in view.aux_history("oi", 5)


@in_virtual_time
async def test_a_timeframe_that_cannot_be_read_is_a_fault_until_it_can(venue):
    needs = Needs({"15m": 3})
    async with following(venue, needs) as (sim, _, heard):
        sim.faults.answer_unknown("read_bars", times=None)
        await close_on_time(sim, 4)
        await asyncio.sleep(10)
        assert len(heard.closed()) == 4
        assert heard.faults == [(ETH, "The strategy's 15m bars cannot be read")]
        sim.faults.lift()
        await close_on_time(sim)
        await asyncio.sleep(1)
        assert heard.faults[-1] == (ETH, None)


@pytest.mark.not_on("hyperliquid", because="it publishes no such series")
@pytest.mark.not_on("okx", because="livebot does not read its liquidations")
@in_virtual_time
async def test_liquidations_are_summed_for_the_bars_that_were_heard_whole(venue):
    needs = Needs(series={"5m": ("liq_long", "liq_short")})
    async with following(venue, needs) as (sim, _, heard):
        sim.public_liquidation("sell", 1)
        for happens in "two longs", "nothing", "a reconnect", "a short":
            await close_on_time(sim)
            await asyncio.sleep(10)
            sim.trade_at(2500)
            if happens == "two longs":
                sim.public_liquidation("sell", 1)
                sim.public_liquidation("sell", 2)
            elif happens == "a short":
                sim.public_liquidation("buy", 4)
            elif happens == "a reconnect":
                sim.faults.disconnect()
        await close_on_time(sim)
        await asyncio.sleep(1)
    seen = [(view.aux("liq_long"), view.aux("liq_short")) for view in views(heard, needs)][-5:]
    assert seen == [(None, None), (7500, 0), (0, 0), (None, None), (0, 10_000)]


def test_what_a_venue_lacks_is_known_without_a_network():
    assert (
        unavailable_series("binanceusdm", Needs({"8h": 5}, {"5m": ("oi", "lsr"), "1m": ("funding", "liq_long")})) == []
    )
    [reason] = unavailable_series("binanceusdm", Needs(series={"1": ("oi",)}))
    assert reason.startswith("Binance has no 'oi' series at 1. Use one of 5m, 15m")
    assert len(unavailable_series("bybit", Needs(series={"2h": ("lsr",)}), "8h")) == 2
