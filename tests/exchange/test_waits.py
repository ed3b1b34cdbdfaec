"""Limits, counts and waits that make no sense hold nothing back, and only the venue's own ban holds back exits."""

import asyncio
import os

import orjson
import pytest

from livebot.simulator import Simulator
from ports.exchange import open_exchange
from ports.execution import Accepted, Deferred, ReadFailed
from tests.support.exchange import ETH, keys_of, open_on, opened, order, trading
from tests.support.virtual_time import in_virtual_time


@pytest.mark.parametrize("usage", [(-1, -1), (0, 0), (1, 1), (2400, 10**9), (None, None), ("many", "few")])
@in_virtual_time
async def test_a_senseless_limit_in_an_order_reply_does_not_delay_the_cancel(usage):
    def misreport(reply):
        for limit in reply["rateLimits"]:
            limit["limit"], limit["count"] = usage

    async with trading("binanceusdm") as (sim, port, _):
        sim.faults.edit_reply("place", misreport)
        rung = order("limit", 1, 2400)
        assert isinstance(await port.place(rung), Accepted)
        await port.cancel(rung)
        assert sim.open_orders() == []


@pytest.mark.parametrize("figure", ["-1", "0", "999999999", "NaN", ""])
@in_virtual_time
async def test_a_senseless_usage_header_spoils_neither_its_reply_nor_the_next_stop(venue, figure):
    headers = dict.fromkeys(("x-mbx-used-weight-1m", "x-mbx-order-count-10s", "x-bapi-limit"), figure)
    async with opened(venue) as (sim, exchange):
        sim.faults.alter_reply("place", lambda reply: reply._replace(headers=headers | {"x-bapi-limit-status": "0"}))
        assert isinstance(await exchange.port.place(order("market", 1)), Accepted)
        await exchange.port.place(order("stop", 1, 2400))
        assert len(sim.stops()) == 1


@pytest.mark.parametrize("status", [403, 418, 429])
@in_virtual_time
async def test_a_proxys_page_holds_back_no_exit_before_or_after_a_restart(venue, tmp_path, status):
    async with opened(venue) as (sim, _):
        sim.manual_order("buy", 1, ETH)
        async with open_on(sim, hold_file=tmp_path / "hold") as exchange:
            page = "<html><h1>Denied by policy</h1></html>"
            sim.faults.answer("read_positions", status, page, {"Retry-After": "86400"}, times=None)
            with pytest.raises(ReadFailed, match=f"HTTP {status} Denied by policy"):
                await exchange.port.positions()
            await exchange.port.place(order("stop", 1, 2400))
            assert len(sim.stops()) == 1
        async with asyncio.timeout(1), open_on(sim, hold_file=tmp_path / "hold") as exchange:
            await exchange.port.place(order("market", 1, reduces=True))
        assert sim.position(ETH) == 0


@in_virtual_time
async def test_a_lasting_block_slows_reads_and_raises_one_notice(venue):
    async with trading(venue) as (sim, port, heard):
        block, began = sim.faults.block_at_proxy("read_positions", times=None), port.now()
        for _ in range(5):
            with pytest.raises(ReadFailed):
                await port.positions()
        assert port.now() - began > 30_000
        [(_, message)] = heard.notices
        assert "HTTP 403" in message
        block.lift()
        async with asyncio.timeout(31):
            assert await port.positions() == []


@pytest.mark.parametrize(
    ("venue", "status", "body", "longest"),
    [
        ("binanceusdm", 429, {"code": -1003, "msg": "Too many requests"}, 60),
        ("binanceusdm", 429, {"code": -1015, "msg": "Too many new orders"}, 10),
        ("binanceusdm", 418, {"code": -1003, "msg": "IP banned until 9999999999999."}, 120),
        ("bybit", 403, "access too frequent", 600),
        ("bybit", 200, {"retCode": 10006, "retMsg": "Too many visits"}, 30),
    ],
)
@in_virtual_time
async def test_the_venues_own_wait_is_no_longer_than_it_can_be(venue, status, body, longest):
    async with opened(venue) as (sim, exchange):
        sim.manual_order("buy", 1, ETH)
        sim.faults.answer("place", status, body, {"Retry-After": "86400", "X-Bapi-Limit-Reset-Timestamp": "9" * 13})
        stop = order("stop", 1, 2400)
        assert (await exchange.port.place(stop)).retry_after == longest
        await asyncio.sleep(longest)
        await exchange.port.place(stop)
        assert len(sim.stops()) == 1


@pytest.mark.parametrize(("version", "seconds"), [(1, 86_400), (2, 400_000)])
@in_virtual_time
async def test_a_saved_wait_that_the_venue_may_not_have_ordered_is_dropped(venue, tmp_path, version, seconds):
    async with opened(venue) as (sim, _):
        sim.manual_order("buy", 1, ETH)
        hold = tmp_path / "hold"
        hold.write_bytes(orjson.dumps({"version": version, "since": sim.clock.seconds(), "seconds": seconds}))
        async with asyncio.timeout(1), open_on(sim, hold_file=hold) as exchange:
            await exchange.port.place(order("stop", 1, 2400))
        assert len(sim.stops()) == 1


@pytest.mark.not_on("hyperliquid", because="it names no wait and bans nobody")
@pytest.mark.not_on("okx", because="it names no wait and bans nobody")
@in_virtual_time
async def test_a_short_wait_in_the_first_format_is_still_honoured(venue, tmp_path):
    async with opened(venue) as (sim, _):
        hold = tmp_path / "hold"
        hold.write_bytes(orjson.dumps({"version": 1, "since": sim.clock.seconds(), "seconds": 100}))
        with pytest.raises(ReadFailed, match="for another 100 s"):
            await open_on(sim, hold_file=hold).__aenter__()


@pytest.mark.not_on("hyperliquid", because="it names no wait and bans nobody")
@pytest.mark.not_on("okx", because="it names no wait and bans nobody")
async def test_a_disk_that_hangs_does_not_hold_up_the_event_loop(venue, tmp_path):
    sim, hold = Simulator(venue), tmp_path / "hold"
    keys = keys_of(sim)
    async with sim.serve() as url, open_exchange(venue, keys, base_url=url, hold_file=hold) as exchange:
        os.mkfifo(hold)  # a write to it waits for a reader
        sim.throttle.ban(sim.clock.wall())
        assert isinstance(await exchange.port.place(order("market", 1, symbol=exchange.symbols()[0])), Deferred)
        assert orjson.loads(await asyncio.to_thread(hold.read_bytes))["seconds"] > 500
