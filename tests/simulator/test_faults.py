"""Each fault does the same on each venue."""

import asyncio
from contextlib import suppress
from random import Random

import pytest

from livebot.simulator import Chaos, Quirks
from tests.support.virtual_time import in_virtual_time
from tests.support.wire_clients import CODED_VENUES, Rejected, connect, drain, refusal

pytestmark = pytest.mark.parametrize("venue", CODED_VENUES)

CODES = {
    "binanceusdm": {
        "unknown": -1000,
        "margin": -2019,
        "gone": -2011,
        "key": -2015,
        "clock": -1021,
        "late": -5028,
        "signature": -1022,
        "wait": -1003,
        "ban": -1003,
    },
    "bybit": {
        "unknown": 10016,
        "margin": 110007,
        "gone": 110001,
        "key": 10003,
        "clock": 10002,
        "late": 10002,
        "signature": 10004,
        "wait": 10006,
        "ban": 403,
    },
    "okx": {
        "unknown": 50026,
        "margin": 51008,
        "gone": 51400,
        "key": 50111,
        "clock": 50102,
        "late": 50036,
        "signature": 50113,
        "wait": 50011,
    },
}


@pytest.mark.parametrize(("fault", "position"), [("lose_reply", 1), ("lose_request", 0)])
@in_virtual_time
async def test_silence(venue, fault, position):
    sim, client = connect(venue)
    getattr(sim.faults, fault)("place_entry")
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(client.order("buy", 1), 10)
    assert sim.position() == position
    await client.order("buy", 1)
    assert sim.position() == position + 1


@pytest.mark.parametrize("executed", [True, False])
@in_virtual_time
async def test_open_outcomes(venue, executed):
    sim, client = connect(venue)
    sim.faults.answer_unknown("place", executed=executed)
    sim.faults.drop_link("place", executed=executed)
    assert await refusal(client.order("buy", 1)) == CODES[venue]["unknown"]
    with pytest.raises(ConnectionResetError):
        await client.order("buy", 1)
    assert sim.position() == 2 * executed


@in_virtual_time
async def test_a_request_outlives_its_caller(venue):
    sim, client = connect(venue, round_trip=0.05)
    caller = asyncio.create_task(client.order("buy", 1))
    await asyncio.sleep(0.01)
    caller.cancel()
    assert sim.position() == 0
    await asyncio.sleep(0.02)
    assert sim.position() == 1


@in_virtual_time
async def test_a_request_delayed_past_its_window_is_not_executed(venue):
    sim, client = connect(venue)
    sim.faults.delay_request("place_entry", 6)
    assert await refusal(client.order("buy", 1)) == CODES[venue]["late"]
    assert sim.position() == 0


@in_virtual_time
async def test_a_fault_keeps_to_its_operation_and_symbol_until_lifted(venue):
    sim, client = connect(venue)
    fault = sim.faults.reject("place_stop", "margin", symbol="ETH/USDT:USDT", times=None)
    await client.order("buy", 1)
    await client.stop("sell", 1, 50_000, symbol="BTCUSDT")
    for _ in range(2):
        assert await refusal(client.stop("sell", 1, 2400)) == CODES[venue]["margin"]
    fault.lift()
    await client.stop("sell", 1, 2400)
    assert (fault.hits, sim.covered()) == (2, True)
    assert [entry.operation for entry in sim.requests] == ["place_entry", *["place_stop"] * 4]


@in_virtual_time
async def test_a_fill_beats_a_cancel(venue):
    sim, client = connect(venue)
    await client.order("buy", 10, 2490, name="a")
    sim.faults.before("cancel", lambda: sim.trade_at(2490))
    assert await refusal(client.cancel("a")) == CODES[venue]["gone"]
    assert sim.position() == 10


@in_virtual_time
async def test_each_read_lags_by_itself(venue):
    sim, client = connect(venue)
    await client.order("buy", 1, 2490, name="old")
    await asyncio.sleep(100)
    for seconds, read in enumerate(("orders", "open_orders", "fills", "positions"), 1):
        sim.faults.lag(seconds, read)
    sim.trade_at(2490)
    await client.order("buy", 1, 2400, name="new")
    seen = []
    await asyncio.sleep(0.5)
    for _ in range(5):
        seen.append(
            (await client.finds("new"), await client.open_names(), await client.fill_prices(), await client.size())
        )
        await asyncio.sleep(1)
    assert seen == [
        (False, ["old"], [], 0),
        (True, ["old"], [], 0),
        (True, ["new"], [], 0),
        (True, ["new"], [2490], 0),
        (True, ["new"], [2490], 1),
    ]


@in_virtual_time
async def test_events_dropped_repeated_and_overtaken(venue):
    sim, client = connect(venue)
    stream = await client.private_stream()
    sim.faults.drop_events("fill")
    sim.faults.repeat_events("fill")
    sim.faults.delay_events("fill", 3)
    for quantity in (1, 2, 3, 4):
        await client.order("buy", quantity)
    assert client.fills_in(await drain(stream, 5)) == [2, 2, 4, 3]
    sim.replay_events()
    assert client.fills_in(await drain(stream)) == [1, 2, 3, 4]


@in_virtual_time
async def test_an_event_comes_before_a_late_reply(venue):
    sim, client = connect(venue)
    stream = await client.private_stream()
    sim.faults.delay_reply("place", 2)
    placing = asyncio.create_task(client.order("buy", 1))
    assert client.fills_in(await drain(stream, 1)) == [1]
    assert not placing.done()
    await placing


@in_virtual_time
async def test_a_dead_stream_stays_open_and_a_new_one_works(venue):
    sim, client = connect(venue)
    dead = await client.private_stream()
    sim.faults.kill_streams()
    fresh = await client.private_stream()
    await client.order("buy", 1)
    assert (await drain(dead), client.fills_in(await drain(fresh))) == ([], [1])


@in_virtual_time
async def test_the_venue_cancels_in_silence(venue):
    sim, client = connect(venue)
    await client.order("buy", 1, 2400)
    stream = await client.private_stream()
    sim.cancel(sim.open_orders()[0], by="venue", silently=True)
    assert (await drain(stream), await client.open_names()) == ([], [])


@in_virtual_time
async def test_an_outage_drops_sockets_and_delivers_nothing(venue):
    sim, client = connect(venue)
    stream = await client.private_stream()
    sim.faults.outage(600)
    with pytest.raises(ConnectionResetError):
        await stream.recv()
    with pytest.raises(ConnectionRefusedError):
        await client.order("buy", 1)
    with pytest.raises(ConnectionRefusedError):
        await client.bar_stream("ETHUSDT")
    await asyncio.sleep(600)
    assert await client.size() == 0


@pytest.mark.parametrize("waits", [True, False])
@in_virtual_time
async def test_whoever_ignores_a_rate_limit_is_banned(venue, waits):
    sim, client = connect(venue)
    sim.faults.rate_limit(30)
    assert await refusal(client.size()) == CODES[venue]["wait"]
    for _ in range(10):
        await asyncio.sleep(2.9)
        if not waits:
            await refusal(client.size())
    await asyncio.sleep(1.1)
    assert sim.throttle.bans == (not waits and "ban" in CODES[venue])
    if sim.throttle.bans:
        assert await refusal(client.size()) == CODES[venue]["ban"]
        assert client.reply.status in (403, 418)
        await asyncio.sleep(600)
    assert await client.size() == 0


@in_virtual_time
async def test_keys_signatures_and_clocks_are_checked(venue):
    sim, client = connect(venue)
    for skew in (31, -31) if venue == "okx" else (7, -1.1):
        sim.faults.skew_clock(skew)
        assert await refusal(client.size()) == CODES[venue]["clock"]
    sim.faults.skew_clock(4)
    assert await client.size() == 0
    client.secret = "another"
    assert await refusal(client.size()) == CODES[venue]["signature"]
    sim.faults.revoke_key()
    assert await refusal(client.size()) == CODES[venue]["key"]


@in_virtual_time
async def test_old_fills_drop_out_of_history(venue):
    sim, client = connect(venue)
    sim.keep_history(days=1)
    await client.order("buy", 1)
    await asyncio.sleep(2 * 86_400)
    assert (await client.fill_prices(), await client.size()) == ([], 1)


def test_a_misspelt_fault_is_refused(venue):
    faults = in_virtual_time(_faults)(venue)
    with pytest.raises(ValueError, match="place_entry"):
        faults.lose_reply("entry")
    with pytest.raises(ValueError, match="margin"):
        faults.reject("place", "no_money")
    with pytest.raises(TypeError, match="count"):
        faults.lose_reply("place", count=2)


async def _faults(venue):
    return connect(venue)[0].faults


def test_a_seed_replays_exactly(venue):
    @in_virtual_time
    async def run(seed):
        random = Random(seed)
        quirks = Quirks.draw(random)
        sim, client = connect(venue, quirks={name: getattr(quirks, name) for name in quirks.__struct_fields__})
        stream, story = await client.private_stream(), []
        sim.faults.randomise(Chaos.uniform(0.05), random)
        for _ in range(60):
            try:
                story.append(await asyncio.wait_for(client.order(random.choice(("buy", "sell")), "0.1"), 10))
            except (Rejected, OSError, ValueError) as error:
                story.append(type(error).__name__)
            with suppress(ConnectionError):
                story.append(await drain(stream, 1))
        return story

    assert run(1) == run(1) != run(2)
    assert {"Rejected", "TimeoutError"} <= {step for step in run(1) if isinstance(step, str)}
