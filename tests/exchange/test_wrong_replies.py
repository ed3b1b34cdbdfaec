"""What cannot be true of the account never leaves the port."""

import asyncio
import gzip

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from ports.durations import DAY_MS
from ports.exchange.connection.network import LARGEST_REPLY, Network
from ports.execution import Accepted, ReadFailed, Unknown
from tests.support.exchange import ETH, opened, order, trading, until
from tests.support.virtual_time import in_virtual_time

FILL_PRICE, FILL_QUANTITY, FEE = (
    ("price", "L", "execPrice", "px", "fillPx"),
    ("qty", "l", "execQty", "sz", "fillSz"),
    ("commission", "n", "execFee", "fee", "fillFee"),
)
READS = {
    "read_positions": lambda port: port.positions(),
    "read_open_orders": lambda port: port.open_orders([ETH]),
    "read_fills": lambda port: port.fills(ETH, port.now() - 60_000),
}


def setting(names, value):
    """An edit that gives this value to each field of these names, at any depth."""

    def edit(part):
        for key, inner in part.items() if isinstance(part, dict) else enumerate(part):
            if isinstance(inner, dict | list):
                edit(inner)
            elif key in names:
                part[key] = value

    return edit


def hold_and_bid(sim):
    sim.manual_order("buy", 1, ETH)
    sim.manual_order("buy", 1, ETH, price=2400)


@pytest.mark.parametrize("shape", ["null", "{}", '""', "[null]", "[{}]", "[[]]", "0"])
@in_virtual_time
async def test_a_list_of_the_wrong_shape_is_never_an_empty_one(venue, shape):
    body = (
        shape
        if venue in ("binanceusdm", "hyperliquid")
        else f'{{"retCode":0,"retMsg":"OK","result":{{"list":{shape}}}}}'
    )
    body = f'{{"code":"0","msg":"","data":{shape}}}' if venue == "okx" else body
    async with opened(venue) as (sim, exchange):
        hold_and_bid(sim)
        for operation, read in READS.items():
            sim.faults.answer(operation, 200, body)
            with pytest.raises(ReadFailed):
                await read(exchange.port)
            assert len(await read(exchange.port)) == 1


@pytest.mark.parametrize(
    ("operation", "names", "values"),
    [
        ("read_fills", FILL_PRICE, ("NaN", "0", "-1", "1e400")),
        ("read_fills", FILL_QUANTITY, ("NaN", "0", "-1")),
        ("read_fills", FEE, ("NaN", "1000000")),
        ("read_fills", ("symbol", "instId"), ("BTCUSDT",)),
        ("read_fills", ("time", "execTime", "fillTime"), (None, 0, "soon")),
        ("read_positions", ("positionAmt", "szi", "size", "pos"), ("NaN", "", None)),
        ("read_positions", ("entryPrice", "entryPx", "avgPrice", "avgPx"), ("NaN", "0", "-1")),
        ("read_positions", ("positionSide", "side", "posSide"), ("SHORT", "")),
        ("read_open_orders", ("origQty", "origSz", "qty", "sz"), ("NaN", "0", "-1")),
        (
            "read_open_orders",
            (
                "price",
                "limitPx",
                "px",
            ),
            ("NaN", "0", "-1"),
        ),
        ("read_open_orders", ("executedQty", "cumExecQty", "sz", "accFillSz"), ("NaN", "-1", "20")),
    ],
)
@in_virtual_time
async def test_an_impossible_value_fails_the_read(venue, operation, names, values):
    if venue == "hyperliquid" and {"symbol", "positionSide"} & set(names):
        pytest.skip("Its fills are read for all coins at once, and its positions have no side.")
    async with opened(venue) as (sim, exchange):
        hold_and_bid(sim)
        await exchange.port.positions()
        if venue == "okx" and "accFillSz" in names:  # its `sz` is the whole size, not what is left
            names = ("accFillSz",)
        for value in values:
            fault = sim.faults.edit_reply(operation, setting(names, value), times=None)
            with pytest.raises(ReadFailed):
                await READS[operation](exchange.port)
            fault.lift()


@pytest.mark.parametrize(
    ("names", "value"),
    [
        (FILL_PRICE, "NaN"),
        (FILL_PRICE, "0"),
        (FILL_PRICE, "1.00"),
        (FILL_QUANTITY, "-1"),
        (FILL_QUANTITY, "100"),
        (FEE, "NaN"),
    ],
)
@in_virtual_time
async def test_a_wrong_fill_on_the_stream_has_the_account_read_again(venue, names, value):
    if venue == "hyperliquid" and value in ("1.00", "100"):
        pytest.skip("Its fills do not repeat their value, so a possible figure cannot be checked.")
    async with trading(venue) as (sim, port, heard):
        began = port.now()
        sim.faults.edit_events("private", setting(names, value), times=None)
        sim.manual_order("buy", 1, ETH)
        await until(lambda: heard.connects > 1, 1)
        assert heard.fills == []
        assert [fill.quantity for fill in await port.fills(ETH, began)] == [sim.position(ETH)]


@pytest.mark.not_on("hyperliquid", because="no event gives its balance")
@in_virtual_time
async def test_a_wrong_balance_on_the_stream_has_the_account_read_again(venue):
    async with trading(venue) as (sim, _, heard):
        sim.faults.edit_events(
            "private", setting(("wb", "walletBalance", "totalMarginBalance", "eq"), "NaN"), times=None
        )
        heard.balances.clear()
        sim.transfer(5)
        await until(lambda: heard.connects > 1, 1)
        assert heard.balances == {}


@pytest.mark.not_on("hyperliquid", because="its reply does not repeat the order")
@pytest.mark.parametrize("value", ["NaN", "0", "100"])
@in_virtual_time
async def test_a_wrong_report_of_a_new_stop_is_not_an_acceptance(venue, value):
    async with opened(venue) as (sim, exchange):
        sim.manual_order("buy", 1, ETH)
        operation = "place" if venue == "binanceusdm" else "read_order"
        fault = sim.faults.edit_reply(operation, setting(("quantity", "qty", "sz"), value), times=None)
        stop = order("stop", 1, 2400)
        assert isinstance(await exchange.port.place(stop), Unknown)
        fault.lift()
        assert (await exchange.port.look_up(stop)).request == stop
        assert len(sim.stops()) == 1


@in_virtual_time
async def test_a_look_up_that_brings_another_order_has_failed(venue):
    async with opened(venue) as (sim, exchange):
        rung = order("limit", 1, 2400)
        assert isinstance(await exchange.port.place(rung), Accepted)
        sim.faults.edit_reply("read_order", setting(("clientOrderId", "orderLinkId", "cloid", "clOrdId"), "another"))
        with pytest.raises(ReadFailed, match="another order"):
            await exchange.port.look_up(rung)


@in_virtual_time
async def test_pages_that_go_round_in_a_circle_end():
    async with opened("bybit") as (sim, exchange):
        hold_and_bid(sim)
        cursors, rows = iter("ab" * 50), [{"symbol": "ETHUSDT"}]
        page = lambda _: {"retCode": 0, "result": {"list": rows, "nextPageCursor": next(cursors)}}  # noqa: E731
        sim.faults.edit_reply("read_positions", page, times=None)
        with pytest.raises(ReadFailed, match="without end"):
            async with asyncio.timeout(1):
                await exchange.port.positions()


@in_virtual_time
async def test_no_time_in_the_future_leaves_the_port(venue):
    async with trading(venue) as (sim, port, heard):
        times = ("time", "updateTime", "updatedTime", "execTime", "uTime", "fillTime")
        tomorrow = setting(times, sim.clock.now() + DAY_MS)
        sim.faults.misdate_events("private", times=None)
        for operation in "place", "read_order", *READS:
            sim.faults.edit_reply(operation, tomorrow, times=None)
        rung = order("limit", 1, 2400)
        placed = [await port.place(each) for each in (order("market", 1), rung)]
        await until(lambda: heard.fills)
        records = [*heard.fills, *heard.orders, *(each.report for each in placed), await port.look_up(rung)]
        for read in READS.values():
            [record] = await read(port)
            records.append(record)
        assert max(port.now(), *(record.time for record in records)) < sim.clock.now() + 1_000


@in_virtual_time
async def test_a_batch_whose_results_are_out_of_order_calls_no_resting_order_refused():
    async with opened("binanceusdm") as (sim, exchange):
        sim.faults.edit_reply("place", lambda results: results[::-1])
        outcomes = await asyncio.gather(*(exchange.port.place(order("limit", 1, price)) for price in (2400, 2400.001)))
        assert [type(each) for each in outcomes] == [Unknown, Unknown]
        assert len(sim.open_orders()) == 1


async def test_a_reply_that_expands_without_bound_is_cut_off():
    async def expand(_):
        return web.Response(body=gzip.compress(bytes(LARGEST_REPLY + 1), 1), headers={"Content-Encoding": "gzip"})

    async with RawTestServer(expand) as server, Network() as network:
        with pytest.raises(ConnectionResetError, match="over 32 MiB"):
            await network.request("GET", str(server.make_url("/fapi/v1/time")), {}, None)
