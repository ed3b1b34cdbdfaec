"""The port under faults that take time, which is virtual here."""

import asyncio
from decimal import Decimal
from random import Random

import pytest

from livebot.simulator import Chaos, Instrument, Mishap, Quirks
from ports.durations import DAY_MS
from ports.execution import Accepted, Cause, Deferred, OrderOrigin, ReadFailed, Rejected, Unknown
from tests.support.exchange import ETH, Heard, Rewritten, open_on, opened, order, running, trading, until
from tests.support.virtual_time import in_virtual_time


def sent(sim, operation):
    return [logged for logged in sim.requests if logged.operation.startswith(operation)]


@pytest.mark.parametrize("reply", ["lost", "reset", "truncated", "empty", "unknown", "timeout"])
@pytest.mark.parametrize("connected", [trading, opened])
@in_virtual_time
async def test_an_open_outcome_is_unknown_in_bounded_time_and_is_never_resent(venue, connected, reply):
    async with connected(venue) as (sim, port, *_):
        port = getattr(port, "port", port)
        sim.faults.script("place", Mishap(reply=reply))
        entry = order("market", 1)
        async with asyncio.timeout(10):
            assert isinstance(await port.place(entry), Unknown)
        await asyncio.sleep(60)
        assert (sim.position(ETH), len(sent(sim, "place"))) == (1, 1)
        assert (await port.look_up(entry)).filled == 1


@in_virtual_time
async def test_a_request_cannot_start_after_the_receive_window(venue):
    async with trading(venue) as (sim, port, _):
        sim.faults.delay_request("place", port.traits.receive_window + 0.01)
        assert isinstance(await port.place(order("market", 1)), Unknown)
        await asyncio.sleep(30)
        assert sim.positions() == []


@in_virtual_time
async def test_a_hung_order_does_not_delay_a_stop(venue):
    async with trading(venue) as (sim, port, _):
        sim.faults.lose_reply("place_entry")
        async with running(port.place(order("market", 1))):
            await asyncio.sleep(2)
            async with asyncio.timeout(0.1):
                assert isinstance(await port.place(order("stop", 1, 2400)), Accepted)


@in_virtual_time
async def test_binance_orders_take_the_socket_and_rest_when_that_is_down_or_suspect():
    async with trading("binanceusdm") as (sim, port, _):

        async def route():
            await port.place(order("limit", 0.1, 2400))
            return sent(sim, "place")[-1].name

        assert await route() == "order.place"
        sim.faults.disconnect("orders")
        await asyncio.sleep(0.01)
        assert await route() == "POST /fapi/v1/order"
        await asyncio.sleep(1)
        sim.faults.lose_reply("place")
        async with running(route()):
            await asyncio.sleep(1.5)
            assert await route() == "POST /fapi/v1/order"
        await asyncio.sleep(10)
        assert await route() == "order.place"


@pytest.mark.parametrize("seed", range(10))
@in_virtual_time
async def test_under_chaos_every_outcome_is_true(venue, seed):
    random = Random(seed)
    settings = {"quirks": Quirks.draw(random), "hedge": random.random() < 0.5, "round_trip": random.choice((0, 0.1))}
    async with trading(venue, history=2, **settings) as (sim, port, _):
        sim.faults.randomise(Chaos.uniform(0.05), random)
        shapes = [("market", 0.1), ("limit", 0.1, 2495), ("stop", 0.1, 2490), ("take_profit", 0.1, 2510)]
        placed, cancelled = {}, {}
        for _ in range(15):
            requests = [order(*random.choice(shapes)) for _ in range(random.randint(1, 6))]
            async with asyncio.timeout(20):
                placed |= zip(requests, await asyncio.gather(*map(port.place, requests)), strict=True)
            sim.trade_at(random.randint(2485, 2515), ETH)
            async with asyncio.timeout(20):
                if isinstance(outcome := await port.cancel(requests[0]), Accepted):
                    cancelled[requests[0]] = outcome.report.filled
            await asyncio.sleep(random.uniform(0, 10))
        await asyncio.sleep(60)
    for request, outcome in placed.items():
        landed = [each for each in sim.orders() if each.client_id == request.client_id]
        live = [each for each in landed if each.filled or each in sim.open_orders()]
        assert len(landed) <= 1
        assert landed or not isinstance(outcome, Accepted)
        assert not live or isinstance(outcome, Accepted | Unknown)
        if request in cancelled:
            assert (landed[0].filled, landed[0] in sim.open_orders()) == (cancelled[request], False)
    assert sim.throttle.bans == 0


@in_virtual_time
async def test_an_outage_defers_orders_and_fails_reads_and_all_recovers(venue):
    async with trading(venue) as (sim, port, heard):
        sim.faults.outage(600)
        await asyncio.sleep(1)
        for _ in range(400):  # more than the budget, which requests that never left do not spend
            assert isinstance(await port.place(order("limit", 1, 2400)), Deferred)
        with pytest.raises(ReadFailed):
            await port.open_orders([ETH])
        sim.faults.lift()
        assert isinstance(await port.place(order("limit", 1, 2400)), Accepted)
        await until(lambda: heard.connects == 2, 6)


@pytest.mark.parametrize("cause", ["overloaded", "unavailable", "maintenance"])
@in_virtual_time
async def test_a_venue_in_trouble_has_not_refused_the_stop(venue, cause):
    async with trading(venue) as (sim, port, _):
        await port.place(order("market", 1))
        sim.faults.reject("place_stop", cause)
        outcome = await port.place(order("stop", 1, 2400))
        assert isinstance(outcome, Deferred | Unknown) or (venue, outcome.cause) == ("hyperliquid", Cause.BUSY)


@pytest.mark.not_on("hyperliquid", because="it takes a request that is early, and signs no read")
@pytest.mark.parametrize("skew", [7, -7])
@in_virtual_time
async def test_a_refused_timestamp_is_mended_and_repeated_once(venue, skew):
    if venue == "okx" and skew < 0:
        skew *= 9  # it takes a signature from 30 s ahead, and livebot's are dated 25 s back
    async with trading(venue) as (sim, port, heard):
        sim.faults.skew_clock(skew)
        outcomes = await asyncio.gather(*(port.place(order("limit", 1, 2400)) for _ in range(3)))
        assert all(isinstance(outcome, Accepted) for outcome in outcomes)
        assert (len(sim.open_orders()), len(sent(sim, "place"))) == (3, 6)
        sim.faults.skew_clock(3 * skew)
        assert len(await port.open_orders([ETH])) == 3
        assert {kind for kind, _ in heard.notices} == {"clock"}

        sim.faults.reject("place", "clock", times=None)
        assert isinstance(await port.place(order("limit", 1, 2400)), Deferred)
        assert len(sent(sim, "place")) == 8


@in_virtual_time
async def test_a_step_of_the_hosts_clock_changes_nothing_but_is_noticed(venue):
    step, heard = 0, Heard()
    async with (
        opened(venue) as (sim, _),
        open_on(sim, wall_clock=lambda: sim.clock.seconds() + step) as exchange,
        running(exchange.port.run(heard)),
    ):
        step = 60
        assert abs(exchange.now() - sim.clock.now()) < 5
        assert isinstance(await exchange.port.place(order("market", 1)), Accepted)
        await asyncio.sleep(600)
        assert len(sent(sim, "place")) == 1
        [(kind, message)] = heard.notices
        assert kind == "clock"
        assert "60.0 s ahead" in message


@pytest.mark.not_on("hyperliquid", because="its rules follow from the size's decimals")
@in_virtual_time
async def test_rules_follow_a_filter_refusal_a_timer_and_a_delisting(venue):
    async with trading(venue) as (sim, port, _):
        sim.change_rules(ETH, tick="0.5")
        assert (await port.place(order("limit", 1, 2400.01))).cause is Cause.INVALID
        await until(lambda: port.rules(ETH).tick == Decimal("0.5"), 1)
        sim.change_rules(ETH, max_market_quantity=7, delists_at=sim.clock.now() + DAY_MS)
        await asyncio.sleep(700)
        assert port.rules(ETH).max_market_quantity == 7
        assert "will be delisted at 2027-01-03" in port.rules(ETH).closed_because
        sim.delist(ETH)
        await asyncio.sleep(700)
        assert port.rules(ETH).closed_because
        assert port.rules(ETH).tick == Decimal("0.5")


@pytest.mark.parametrize(("venue", "silently"), [("binanceusdm", False), ("binanceusdm", True), ("bybit", False)])
@in_virtual_time
async def test_the_stream_outlives_its_session(venue, silently):
    async with trading(venue) as (sim, _, heard):
        await asyncio.sleep(3 * 3600)
        assert heard.connects == 1
        sim.end_session(silently=silently)
        await asyncio.sleep(901 if silently else 1)
        sim.manual_order("buy", 1, ETH)
        await until(lambda: heard.fills)


@in_virtual_time
async def test_fills_come_whole_across_pages_and_weeks_and_ahead_of_the_time_endpoint(venue):
    async with opened(venue, timeframe="1d", history=5, balance=1e7) as (sim, exchange):
        began = exchange.now()
        for day in range(20):
            for _ in range(1_050 if day == 9 else 1):
                sim.manual_order("buy", "0.01", ETH)
            sim.close_bar()
        fills = await exchange.port.fills(ETH, began)
        assert len(fills) == len({fill.trade_id for fill in fills}) == 1_069
        assert [fill.time for fill in fills] == [fill.time for fill in sim.fills()]


@pytest.mark.not_on("hyperliquid", because="its list has no pages")
@in_virtual_time
async def test_open_orders_come_whole_across_pages(venue):
    async with opened(venue) as (sim, exchange):
        for number in range(130):
            sim.manual_order("buy", "0.01", ETH, price=2000 + number)
        assert len(await exchange.port.open_orders([ETH])) == 130
        sim.faults.answer_unknown("read_open_orders", skip=1)
        with pytest.raises(ReadFailed):
            await exchange.port.open_orders([ETH])


@in_virtual_time
async def test_a_lagging_look_up_is_a_miss_and_a_failed_one_is_not(venue):
    async with opened(venue) as (sim, exchange):
        stop = order("limit", 1, 2400)
        await exchange.port.place(stop)
        sim.faults.lag(5)
        assert await exchange.port.look_up(stop) is None
        sim.faults.answer_unknown("read_order")
        with pytest.raises(ReadFailed):
            await exchange.port.look_up(stop)


@pytest.mark.parametrize("reduces", [True, False], ids=["a stop loss", "a stop entry"])
@in_virtual_time
async def test_binance_traces_a_stop_that_fires_under_another_client_id(reduces):
    stop, heard = order("stop", 1, 2450, side="long" if reduces else "short", reduces=reduces), Heard()
    renamed = {f'"{field}":"{stop.client_id}"': f'"{field}":"venuesOwn"' for field in ("c", "clientOrderId")}
    async with (
        opened("binanceusdm") as (sim, _),
        open_on(sim, transport=Rewritten(sim.network, renamed)) as exchange,
        running(exchange.port.run(heard)),
    ):
        sim.manual_order("buy", 1, ETH)
        await asyncio.sleep(1)
        await exchange.port.place(stop)
        sim.trade_at(2440, ETH)
        await until(lambda: heard.fills)
        assert heard.fills[0].client_id is None
        assert await exchange.port.identify(ETH, heard.fills[0].order_id) == OrderOrigin(stop.client_id)


@in_virtual_time
async def test_binance_prepares_500_symbols_with_a_few_account_reads():
    names = [f"C{number}USDT" for number in range(500)]
    async with opened("binanceusdm", symbols=names, history=1, round_trip=0.05) as (sim, exchange):
        async with asyncio.timeout(10):
            preparing = (
                exchange.port.prepare(each, hedge=False, leverage=3, margin=None) for each in exchange.symbols()
            )
            assert set(await asyncio.gather(*preparing)) == {None}
        assert {sim.market(name).leverage for name in names} == {3}
        assert len(sent(sim, "read_account")) < 10


@pytest.mark.parametrize("status", ["Cancelled", "Rejected"])
@pytest.mark.parametrize("connected", [trading, opened])
@in_virtual_time
async def test_bybits_acknowledgement_is_no_acceptance(connected, status):
    quirks = Quirks(ack_lead_seconds=0.2, late_failure_status=status)
    async with connected("bybit", quirks=quirks) as (sim, port, *_):
        port = getattr(port, "port", port)
        assert isinstance(await port.place(order("limit", 1, 2510, post_only=True)), Rejected)
        rung = order("limit", 1, 2400)
        assert isinstance(await port.place(rung), Accepted)
        assert len(sim.open_orders()) == 1
        assert (await port.cancel(rung)).report.status == "done"
        assert sim.open_orders() == []

        sim.faults.drop_events("order", times=None)
        sim.faults.lag(30)
        assert isinstance(await port.place(order("limit", 1, 2400)), Unknown)


@in_virtual_time
async def test_bybit_reports_an_order_that_was_cut_in_silence():
    listed = Instrument.of("ETHUSDT", max_market_quantity=20)
    async with trading("bybit", symbols=[listed], quirks=Quirks(exit_above_cap="cut")) as (sim, port, _):
        await port.place(order("market", 10))
        sim.change_rules(ETH, max_market_quantity=6)
        assert (await port.place(order("stop", 10, 2400))).report.request.quantity == 6
        await until(lambda: port.rules(ETH).max_market_quantity == 6, 1)


@in_virtual_time
async def test_entries_fit_a_one_way_account_again_once_hedge_mode_is_no_longer_demanded(venue):
    async with trading(venue) as (sim, port, _):
        assert "should be hedge" in await port.prepare(ETH, hedge=True, leverage=None, margin=None)
        assert await port.prepare(ETH, hedge=False, leverage=None, margin=None) is None
        await port.place(order("market", 1))
        assert sim.position(ETH) == 1
