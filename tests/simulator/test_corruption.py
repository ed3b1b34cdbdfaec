"""Each venue can be wrong: in its bars, frames, replies and refusals."""

from math import isnan, nan
from random import Random

import aiohttp
import pytest

from livebot.simulator import Chaos, Simulator
from livebot.simulator.faults.chaos import WRONG
from ports.durations import DAY_MS
from tests.support.virtual_time import in_virtual_time
from tests.support.wire_clients import CODED_VENUES, Rejected, connect, drain, refusal

pytestmark = pytest.mark.parametrize("venue", CODED_VENUES)


def bar_in(frame):
    """Its open time, high, low and close."""
    if "arg" in frame:
        return tuple(float(frame["data"][0][cell]) for cell in (0, 2, 3, 4))
    bar, names = (frame["k"], "thlc") if "k" in frame else (frame["data"][0], ("start", "high", "low", "close"))
    return tuple(float(bar[name]) for name in names)


@pytest.mark.parametrize(
    ("flaw", "shows"),
    [
        (1.0, lambda ahead, high, low, close: close == low == 1),
        (nan, lambda ahead, high, low, close: isnan(close)),
        (0, lambda ahead, high, low, close: close == 0),
        (-5, lambda ahead, high, low, close: close == -5),
        ("high_under_low", lambda ahead, high, low, close: high < low),
        ("tomorrow", lambda ahead, high, low, close: ahead == DAY_MS),
    ],
)
@in_virtual_time
async def test_one_bar_is_wrong_in_one_place(venue, flaw, shows):
    sim, client = connect(venue)
    socket, opened = await client.bar_stream("ETHUSDT"), sim.market().tape.start
    sim.faults.wrong_bar("price", flaw)
    sim.faults.wrong_bar("bar", flaw)
    sim.trade_at(101, "ETHUSDT")
    sim.trade_at(102, "ETHUSDT")
    sim.close_bar()
    forming, true, closed = map(bar_in, await drain(socket))
    assert shows(forming[0] - opened, *forming[1:])
    assert shows(closed[0] - opened, *closed[1:])
    assert true[-1] == sim.price("ETHUSDT") == 102

    truth = await client.bars()
    for where, row in (("read_bar", -2), ("read_price", -1)):
        sim.faults.wrong_bar(where, flaw)
        rows = await client.bars()
        assert shows(rows[row][0] - truth[row][0], *rows[row][2:5])
        assert sum(told != true for told, true in zip(rows, truth, strict=True)) == 1
    assert await client.bars() == truth


@in_virtual_time
async def test_frames_are_edited_and_misdated(venue):
    sim, client = connect(venue)
    socket = await client.private_stream()
    sim.faults.edit_events("fill", lambda frame: "[1]")
    await client.order("buy", 1)
    assert [1] in await drain(socket)
    sim.faults.misdate_events("fill")
    await client.order("buy", 1)
    (frame,) = [frame for frame in await drain(socket) if client.fills_in([frame])]
    row = frame.get("o") or frame["data"][0]
    assert (
        int(row[{"binanceusdm": "T", "bybit": "execTime", "okx": "fillTime"}[venue]]) == sim.fills()[-1].time + DAY_MS
    )


@pytest.mark.parametrize("executed", [True, False])
@in_virtual_time
async def test_a_refusal_has_any_code_and_words(venue, executed):
    sim, client = connect(venue)
    code = -7777 if venue == "binanceusdm" else 7777
    sim.faults.refuse("place", code, "Not {today}.", executed=executed)
    assert await refusal(client.order("buy", 1)) == code
    assert "Not {today}." in client.reply.text
    assert sim.position() == executed


@in_virtual_time
async def test_a_reply_is_edited_at_one_endpoint(venue):
    sim, client = connect(venue)
    await client.order("buy", 1)
    edit = {
        "binanceusdm": list.clear,
        "bybit": lambda reply: reply["result"]["list"].clear(),
        "okx": lambda reply: reply["data"].clear(),
    }[venue]
    sim.faults.edit_reply("read", edit, endpoint="position")
    assert len(await client.fill_prices()) == 1
    assert [await client.size(), await client.size()] == [0, 1]


async def test_a_proxy_answers_over_a_real_socket(venue):
    sim = Simulator(venue)
    path = {"binanceusdm": "/fapi/v1/time", "bybit": "/v5/market/time", "okx": "/api/v5/public/time"}[venue]
    sim.faults.block_at_proxy("read")
    sim.faults.answer("read", 202, [1], {"X-Odd": "yes"})
    async with sim.serve() as url, aiohttp.ClientSession(url) as session:
        reply = await session.get(path)
        assert (reply.status, reply.content_type, reply.headers["Retry-After"]) == (403, "text/html", "86400")
        reply = await session.get(path)
        assert (reply.status, await reply.json(), reply.headers["X-Odd"]) == (202, [1], "yes")
        assert (await session.get(path)).status == 200


@pytest.mark.parametrize("wrong", [True, False])
@in_virtual_time
async def test_wrong_data_is_drawn_only_when_asked_for(venue, wrong):
    sim, client = connect(venue, rate_limits=False)
    await client.bar_stream("ETHUSDT")
    rates = Chaos.uniform(0.5, wrong=wrong)
    sim.faults.randomise(Chaos(**{name: getattr(rates, name) for name in WRONG}), Random(1))
    lies = 0
    for _ in range(100):
        sim.close_bar()
        truth = sim.market("ETHUSDT").tape.candles(sim.period, None, None, 5, newest=True)
        try:
            lies += [row[4] for row in await client.bars()] != pytest.approx([row[4] for row in truth])
        except (Rejected, TypeError, ValueError, IndexError):
            lies += 1
    assert set(sim.faults.drawn) == (set(WRONG) if wrong else set())
    assert bool(lies) == wrong
    assert sim.faults.drawn["wrong_price"] <= 1  # no time has passed
