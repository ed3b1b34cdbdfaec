"""Public reads give the truth or fail, whatever one reply says."""

import asyncio
import csv
import os
from itertools import pairwise
from math import nan
from pathlib import Path
from random import Random

import pytest

from livebot.simulator import Chaos
from ports.exchange import Needs, unavailable_series
from ports.exchange.market_data.plausibility import first_surprise, is_possible
from ports.execution import ReadFailed
from ports.market import Bar
from tests.support.exchange import ETH, Heard, opened, running, until
from tests.support.virtual_time import in_virtual_time

MINUTE, DAY = 60_000, 86_400_000


def on_rows(change):
    def edit(reply):
        if isinstance(reply, dict) and "data" in reply:
            reply = reply["data"]
        change(reply["result"]["list"] if isinstance(reply, dict) and "result" in reply else reply)

    return edit


def set_field(value, *names):
    def change(rows):
        row = rows[0] if isinstance(rows, list) else rows
        if isinstance(row, list):  # a time, and then the value
            row[1] = value
        else:
            row.update({name: value for name in names if name in row})

    return on_rows(change)


SPOILED = {
    "reversed": list.reverse,
    "repeated": lambda rows: rows.insert(3, rows[3]),
    "a row missing": lambda rows: rows.pop(3),
    "empty": list.clear,
    "a spike": lambda rows: rows[3].__setitem__(2, "99999"),
}


@pytest.mark.parametrize("how", SPOILED)
@in_virtual_time
async def test_a_download_is_the_same_after_a_spoiled_page(venue, how):
    async with opened(venue, history=50) as (sim, exchange):
        end = sim.market().tape.start
        truth = await exchange.data.candles(ETH, "1m", end - 30 * MINUTE, end)
        sim.faults.edit_reply("read_bars", on_rows(SPOILED[how]))
        assert await exchange.data.candles(ETH, "1m", end - 30 * MINUTE, end) == truth
        assert len(truth) == 30


@in_virtual_time
async def test_a_page_that_is_cut_short_leaves_no_hole_in_a_download(venue):
    async with opened(venue, history=1_600) as (sim, exchange):
        end = sim.market().tape.start
        newest = slice(-5, None) if venue == "binanceusdm" else slice(5)
        sim.faults.edit_reply("read_bars", on_rows(lambda rows: rows.__delitem__(newest)))
        assert len(await exchange.data.candles(ETH, "1m", end - 1_500 * MINUTE, end)) == 1_500


@in_virtual_time
async def test_an_empty_reply_leaves_no_hole_in_downloaded_funding(venue):
    async with opened(venue, timeframe="1h") as (sim, exchange):
        span = "funding", ETH, "1h", exchange.now() - 2 * DAY, exchange.now()
        truth = await exchange.data.series(*span)
        sim.faults.edit_reply("any", on_rows(list.clear), endpoint="funding")
        assert [point async for page in exchange.data.series_pages(*span) for point in page] == truth != []


@in_virtual_time
async def test_a_list_of_the_wrong_shape_is_a_failed_read(venue):
    async with opened(venue) as (sim, exchange):
        sim.faults.edit_reply("read_bars", on_rows(lambda rows: rows.insert(0, "123456")))
        with pytest.raises(ReadFailed):
            await exchange.data.last_candles(ETH, "1m", 5)


@in_virtual_time
async def test_bars_that_go_on_being_wrong_are_checked_against_the_ticker(venue):
    async with opened(venue) as (sim, exchange):
        sim.faults.wrong_bar("read_price", 1.0, times=None)
        with pytest.raises(ReadFailed, match="ticker"):
            await exchange.data.last_candles(ETH, "1m", 5)


@pytest.mark.parametrize("wrong", ["1.00", "0", str(nan)])
@in_virtual_time
async def test_the_last_price_is_true_from_the_first_read_and_follows_a_crash(venue, wrong):
    endpoint = "allMids" if venue == "hyperliquid" else "ticker"
    async with opened(venue) as (sim, exchange):
        for price in 2500, 1000:
            sim.trade_at(price, ETH)
            sim.faults.edit_reply("any", set_field(wrong, "last", "lastPrice", "ETH"), endpoint=endpoint, times=2)
            assert await exchange.port.last_price(ETH) == price
        sim.faults.edit_reply("any", set_field(wrong, "last", "lastPrice", "ETH"), endpoint=endpoint, times=None)
        with pytest.raises(ReadFailed):
            await exchange.port.last_price(ETH)


@pytest.mark.parametrize(
    ("name", "endpoint", "wrong"),
    [("funding", "funding", "NaN"), ("funding", "funding", "0.1"), ("oi", "nterest", "-1"), ("oi", "nterest", "7")],
)
@in_virtual_time
async def test_a_wrong_point_of_a_series_is_read_again(venue, name, endpoint, wrong):
    if unavailable_series(venue, Needs(series={"1h": (name,)})):
        pytest.skip("The venue has no such series.")
    async with opened(venue, timeframe="1h") as (sim, exchange):
        span = name, ETH, "1h", exchange.now() - 2 * DAY, exchange.now()
        truth = await exchange.data.series(*span)
        fields = "fundingRate", "realizedRate", "sumOpenInterest", "openInterest", "singleOpenInterest"
        fault = sim.faults.edit_reply("any", set_field(wrong, *fields), endpoint=endpoint)
        assert await exchange.data.series(*span) == truth
        assert fault.hits == 1


@in_virtual_time
async def test_on_the_venues_own_hosts_no_bar_moves_the_clock_past_the_time_endpoint(venue):
    async with opened(venue) as (sim, exchange):
        exchange.data.reads.may_run_ahead = False
        sim.close_bar()
        with pytest.raises(ReadFailed, match="future"):
            await exchange.data.last_candles(ETH, "1m", 5)
        assert exchange.data.clock.bounded(sim.clock.now()) == exchange.now() == sim.clock.wall()


@in_virtual_time
async def test_a_subscription_after_a_bar_of_the_future_starts_afresh(venue):
    heard = Heard()
    async with opened(venue, head_start=3_600) as (sim, exchange):
        forming, feed = sim.market().tape.start, exchange.feed("1m")
        assert exchange.now() == forming
        feed.subscribe(ETH, after=forming + DAY, warmup=3)
        async with running(feed.run(heard)):
            await until(lambda: heard.history)
        assert [closed.bar.time for closed in heard.history[ETH]] == [forming - n * MINUTE for n in (3, 2, 1)]


@pytest.mark.reference
@pytest.mark.parametrize(
    ("name", "minutes", "most"), [("ETHUSDT-1m", 1, 0), ("DOGEUSDT-5m", 5, 4), ("BTCUSDT-1h", 60, 13)]
)
def test_real_bars_are_all_possible_and_hardly_any_is_a_jump(name, minutes, most):
    with Path(os.environ["LIVEBOT_REFERENCE"], "market-data", f"{name}.csv").open() as file:
        bars = [Bar(int(time), *map(float, rest)) for time, *rest in list(csv.reader(file))[1:]]
    step = minutes * MINUTE
    assert all(is_possible(bar, step) for bar in bars)
    assert sum(first_surprise([flat(a), b], step) is not None for a, b in pairwise(bars)) <= most


def flat(bar):
    return Bar(bar.time, bar.close, bar.close, bar.close, bar.close, 0)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("pace", [60, 0.2])
@in_virtual_time
async def test_under_random_falsehoods_a_wild_market_arrives_as_it_was(venue, pace, seed):
    heard, random, closes = Heard(), Random(seed), [2500]
    async with opened(venue, history=20, symbols=["ETHUSDT"], round_trip=0.05) as (sim, exchange):
        feed = exchange.feed("1m")
        feed.subscribe(ETH, after=None, warmup=5)
        async with running(feed.run(heard)):
            await until(lambda: heard.history)
            wrong = dict.fromkeys(("wrong_price", "impossible_bar", "misdated_event", "misshapen_reply"), 0.15)
            sim.faults.randomise(Chaos(**wrong), random)
            for _ in range(40):
                closes.append(round(closes[-1] * random.choice([0.8, 0.99, 1, 1.01, 1.25])))
                sim.trade_at(closes[-1], ETH)
                on_time = (sim.market().tape.end - sim.clock.wall()) / 1000  # there, the clock closes a bar
                await asyncio.sleep(min(pace, on_time) if venue == "hyperliquid" else pace)
                sim.close_bar()
                assert exchange.now() <= sim.clock.now()
            sim.faults.lift()
            await asyncio.sleep(55 if venue == "hyperliquid" else 70)
        assert (heard.closes(), heard.gaps) == (closes[1:], [])


@pytest.mark.parametrize("venue", ["binanceusdm", "bybit"])
@in_virtual_time
async def test_a_series_may_begin_with_the_point_before_its_range(venue):
    """ccxt drops such a point, which must not make the reply look spoilt."""
    async with opened(venue, timeframe="5m") as (sim, exchange):
        end = exchange.now() // 300_000 * 300_000 - 300_000
        span = "oi", ETH, "5m", end - 3_000_000, end
        truth = await exchange.data.series(*span)

        def add_an_earlier(rows):
            oldest = min(rows, key=lambda row: int(row["timestamp"]))
            rows.append(oldest | {"timestamp": int(oldest["timestamp"]) - 300_000})

        sim.faults.edit_reply("any", on_rows(add_an_earlier), endpoint="nterest", times=None)
        assert await exchange.data.series(*span) == truth != []
