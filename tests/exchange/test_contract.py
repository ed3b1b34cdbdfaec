"""What every venue's port must do, through real ccxt and real sockets."""

import asyncio
from decimal import Decimal

import pytest
from msgspec.structs import replace

from livebot.simulator import Instrument
from ports.exchange import UnknownSymbol, find_venue, open_exchange
from ports.execution import Accepted, Cause, Deferred, KeyRefused, OrderOrigin, ReadFailed, Rejected, Unknown
from ports.market import TIMEFRAME_MS
from tests.support.exchange import BTC, ETH, Heard, keys_of, opened, order, running, trading, until
from tests.support.virtual_time import in_virtual_time

both_modes = pytest.mark.parametrize("hedge", [False, True], ids=["one-way", "hedge"])


@pytest.mark.not_on("hyperliquid", because="its rules follow from the size's decimals")
async def test_symbols_resolve_and_carry_the_venues_rules(venue):
    listed = Instrument.of("ETHUSDT", 2500, tick="0.05", step="0.01", max_market_quantity=120, min_notional=20)
    async with opened(venue, sockets=True, symbols=[listed, "1000PEPEUSDT"]) as (_, exchange):
        own_id = "ETH-USDT-SWAP" if venue == "okx" else "ETHUSDT"
        assert exchange.resolve(own_id) == exchange.resolve(ETH) == ETH
        assert sorted(exchange.symbols()) == ["1000PEPE/USDT:USDT", ETH]
        rules = exchange.rules(ETH)
        assert (rules.tick, rules.step) == (Decimal("0.05"), Decimal("0.01"))
        assert (rules.max_market_quantity, rules.max_limit_quantity) == (120, 10_000)
        assert rules.min_notional == (0 if venue == "okx" else 20)
        with pytest.raises(UnknownSymbol, match=f"Did you mean '{own_id}'"):
            exchange.resolve(own_id.lower()[:-1])


@both_modes
@pytest.mark.parametrize("side", ["long", "short"])
async def test_an_entry_is_covered_and_stopped_out(venue, hedge, side):
    sign = 1 if side == "long" else -1
    async with trading(venue, sockets=True, hedge=hedge) as (sim, port, heard):
        began = port.now()
        entry = order("market", 2, side=side)
        stop = order("stop", 2, 2500 - sign * 50, side=side)
        target = order("take_profit", 2, 2500 + sign * 50, side=side)
        for request in entry, stop, target:
            assert (await port.place(request)).report.request == request
        assert sim.position(ETH) == sign * 2
        assert sim.covered(ETH)
        assert {report.request for report in await port.open_orders([ETH])} == {stop, target}
        [position] = await port.positions()
        assert (position.symbol, position.quantity, position.entry_price) == (ETH, sign * 2, 2500)
        assert position.leg == (side if hedge else None)

        sim.trade_at(2500 - sign * 60, ETH)
        await until(lambda: any(r.request == stop and r.status == "done" for r in heard.orders))
        await until(lambda: len(heard.fills) == 2 and (sim.wallet in heard.balances.values() or "" in heard.balances))
        assert [(fill.client_id, fill.side, fill.leg) for fill in heard.fills] == [
            (entry.client_id, entry.side, position.leg),
            (stop.client_id, stop.side, position.leg),
        ]
        assert {r.request for r in heard.orders if r.request.client_id == stop.client_id} == {stop}
        fired = await port.look_up(stop)
        assert (fired.status, fired.filled, fired.order_id) == ("done", 2, heard.fills[1].order_id)
        assert await port.identify(ETH, fired.order_id) == OrderOrigin(stop.client_id)
        read = await port.fills(ETH, began)
        facts = [
            [(f.trade_id, f.order_id, f.leg, f.quantity, f.price, f.fee) for f in each] for each in (read, heard.fills)
        ]
        assert facts[0] == facts[1]
        assert sum(fill.fee for fill in read) == sim.fees
        assert (await port.margin("USDT")).balance == sim.wallet
        assert await port.positions() == []


async def test_a_cancel_gives_the_final_filled_amount(venue):
    async with trading(venue, sockets=True) as (sim, port, _):
        rung = order("limit", 10, 2480)
        assert (await port.place(rung)).report.status == "open"
        sim.trade_at(2479, ETH, liquidity=4)
        report = (await port.cancel(rung)).report
        assert (report.status, report.filled) == ("done", 4)
        assert (await port.cancel(rung)).cause is Cause.NOT_OPEN
        assert (await port.look_up(rung)).filled == 4
        assert await port.look_up(order("limit", 1, 2400)) is None
        assert await port.look_up(order("stop", 1, 2400)) is None


async def test_a_stop_moves(venue):
    async with trading(venue, sockets=True) as (sim, port, _):
        await port.place(order("market", 2))
        old, new = order("stop", 2, 2400), order("stop", 1, 2450)
        await port.place(old)
        if port.traits.amends_stops:
            new = type(new)(old.client_id, ETH, "stop", "long", True, new.quantity, new.price)
            assert (await port.amend(new)).report.request == new
            assert (await port.amend(new)).report.request == new
        else:
            assert (await port.amend(new)).cause is Cause.INVALID
            await port.place(new)
            assert (await port.cancel(old)).report.status == "done"
        assert [(stop.quantity, stop.trigger) for stop in sim.stops()] == [(1, 2450)]


async def test_refusals_say_what_to_do_next(venue):
    async with trading(venue, sockets=True) as (sim, port, _):
        assert (await port.place(order("market", 1, reduces=True))).cause is Cause.NOTHING_TO_REDUCE
        assert (await port.place(order("limit", 1, 2510, post_only=True))).cause is Cause.CROSSED
        assert (await port.place(order("market", 500))).cause is Cause.INVALID
        await port.place(order("market", 1))
        assert (await port.place(order("stop", 1, 2510))).cause is Cause.CROSSED
        sim.faults.reject("place_stop", "too_many_stops")
        assert (await port.place(order("stop", 1, 2400))).cause is Cause.NO_SLOT
        sim.faults.revoke_key()
        assert (await port.place(order("stop", 1, 2400))).cause is Cause.ACCOUNT
        with pytest.raises(KeyRefused):
            await port.positions()


@pytest.mark.not_on("hyperliquid", because="one bad price fails its whole batch")
async def test_orders_of_one_turn_share_a_request_and_are_judged_alone(venue):
    async with opened(venue, sockets=True) as (sim, exchange):
        ladder = [order("limit", 1, price) for price in (2490, 2480, 2470.001, 2460, 2450)]
        outcomes = await asyncio.gather(*map(exchange.port.place, ladder))
        assert [type(outcome) for outcome in outcomes] == [Accepted, Accepted, Rejected, Accepted, Accepted]
        assert [rung.price for rung in sim.open_orders()] == [2490, 2480, 2460, 2450]
        assert len({logged.arrived for logged in sim.requests if logged.operation == "place_entry"}) == 1


@both_modes
async def test_exits_work_before_prepare(venue, hedge):
    async with opened(venue, sockets=True, hedge=hedge) as (sim, exchange):
        sim.manual_order("buy", 3, ETH)
        assert isinstance(await exchange.port.place(order("stop", 3, 2400)), Accepted)
        assert sim.covered(ETH)
        assert isinstance(await exchange.port.place(order("market", 3, reduces=True)), Accepted)
        assert sim.positions() == []


@pytest.mark.parametrize("streams", [True, False], ids=["running", "REST alone"])
@pytest.mark.parametrize("action", ["place", "cancel"])
async def test_a_dropped_link_is_unknown_and_nothing_is_resent(venue, streams, action):
    async with (trading if streams else opened)(venue, sockets=True) as (sim, port, *_):
        port = port if streams else port.port
        rung = order("limit", 1, 2400)
        if action == "cancel":
            await port.place(rung)
        sim.faults.drop_link(action)
        assert isinstance(await getattr(port, action)(rung), Unknown)
        assert sum(logged.operation.startswith(action) for logged in sim.requests) == 1
        assert (await port.look_up(rung)).status == ("open" if action == "place" else "done")


async def test_a_venue_that_is_not_listening_defers(venue):
    async with opened(venue) as (sim, _):
        server = sim.serve()
        url = await server.__aenter__()
        keys = keys_of(sim)
        async with open_exchange(venue, keys, base_url=url, wall_clock=sim.clock.seconds) as exchange:
            await server.__aexit__(None, None, None)
            with pytest.raises(ReadFailed):
                await exchange.port.positions()
            assert isinstance(await exchange.port.place(order("market", 1)), Deferred)


async def test_settings_are_applied_and_read_back(venue):
    async with opened(venue, sockets=True) as (sim, exchange):
        port = exchange.port
        assert await port.prepare(ETH, hedge=False, leverage=3, margin="isolated") is None
        assert await port.prepare(ETH, hedge=False, leverage=3, margin="isolated") is None
        await port.place(order("limit", 1, 2400))
        assert (sim.market(ETH).leverage, sim.market(ETH).isolated) == (3, True)
        settings = await port.settings(ETH)
        assert (settings.hedge, settings.leverage, settings.margin) == (False, 3, "isolated")

        message = await port.prepare(BTC, hedge=True, leverage=500, margin=None)
        assert "position mode should be hedge but is one-way" in message
        assert "leverage should be 500 but is 20 (the exchange refused" in message
        assert (await port.place(order("market", 0.01, symbol=BTC))).cause is Cause.INVALID
        assert sim.positions() == []


async def test_a_setting_that_an_open_position_forbids_is_named():
    async with opened("binanceusdm", sockets=True) as (sim, exchange):
        sim.manual_order("buy", 1, ETH)
        message = await exchange.port.prepare(ETH, hedge=False, leverage=20, margin="isolated")
        assert message.startswith(f"On {ETH}, margin_mode should be isolated but is cross (the exchange refused")


async def test_forced_fills_and_funding_are_reported(venue):
    async with trading(venue, sockets=True) as (sim, port, heard):
        began = port.now()
        await port.place(order("market", 4))
        sim.pay_funding("0.001")
        sim.deleverage(1, ETH)
        sim.liquidate(ETH)
        pushed = 1 if venue == "okx" else 3  # OKX pushes a forced fill without its id, so the account is read
        await until(lambda: len(heard.fills) == pushed and (pushed == 3 or heard.connects > 1))
        fills = await port.fills(ETH, began)
        if venue == "binanceusdm":  # its list of fills has no client ids, so only the order says that it was forced
            fills = [replace(fill, forced=(await port.identify(ETH, fill.order_id)).forced) for fill in fills]
        assert [(fill.forced, fill.quantity) for fill in fills] == [(None, 4), ("adl", 1), ("liquidation", 3)]
        told = [(fill.trade_id, fill.forced, fill.quantity) for fill in heard.fills]
        assert told == [(fill.trade_id, fill.forced, fill.quantity) for fill in fills[:pushed]]
        assert [(paid.symbol, paid.amount) for paid in await port.funding(began)] == [(ETH, -10)]


async def test_the_stream_is_rebuilt_on_request_and_after_a_drop(venue):
    async with trading(venue, sockets=True) as (sim, port, heard):
        sim.faults.kill_streams("private")
        port.rebuild_stream()
        await until(lambda: heard.connects == 2)
        sim.faults.disconnect()
        await until(lambda: heard.connects == 3)
        sim.manual_order("buy", 1, ETH)
        await until(lambda: heard.fills)


async def test_a_symbol_with_a_chinese_name_trades(venue):
    symbol = "示例/USDT:USDT"
    async with trading(venue, sockets=True, symbols=["ETHUSDT", "示例USDT"]) as (sim, port, heard):
        entries = [order("market", 1, symbol=symbol), order("limit", 1, 90, symbol=symbol)]
        await asyncio.gather(*map(port.place, entries))
        await port.place(order("stop", 1, 95, symbol=symbol))
        assert sim.position(symbol) == 1
        assert len(await port.open_orders([symbol])) == 2
        assert isinstance(await port.cancel(entries[1]), Accepted)
        await until(lambda: heard.fills)
        assert heard.fills[0].symbol == symbol


async def test_the_feed_gives_history_then_closed_bars_and_prices(venue):
    heard = Heard()
    async with opened(venue, sockets=True) as (sim, exchange):
        feed = exchange.feed("1m")
        for symbol in BTC, ETH:
            feed.subscribe(symbol, after=None, warmup=50)
        async with running(feed.run(heard)):
            await until(lambda: len(heard.history) == 2)
            forming = sim.market(ETH).tape.start
            assert [closed.bar.time for closed in heard.history[ETH]] == list(
                range(forming - 3_000_000, forming, 60_000)
            )
            sim.trade_at(2510, ETH)
            await until(lambda: heard.prices.get(ETH) == 2510)
            assert heard.closes() == []
            sim.close_bar(2505, ETH)
            await until(heard.closes)
            assert [(c.bar.time, c.bar.high, c.bar.close) for c in heard.closed()] == [(forming, 2510, 2505)]
            assert exchange.now() >= forming + 60_000
            assert len(sim.hub.of_kind("market")) == 1


async def test_public_reads(venue):
    async with opened(venue, sockets=True, history=2_500, timeframe="5m", funding_rate="0.0001") as (sim, exchange):
        data, step, forming = exchange.data, TIMEFRAME_MS["5m"], sim.market(ETH).tape.start
        start = forming - 2_200 * step
        bars = await data.candles(ETH, "5m", start, forming + 10 * step)
        assert [bar.time for bar in bars] == list(range(start, forming, step))
        assert await data.last_candles(ETH, "5m", 1_500) == bars[-1_500:]
        assert await data.candles(ETH, "5m", start + 1, start + 3 * step) == bars[1:3]
        for name in find_venue(venue).series:
            points = await data.series(name, ETH, "5m", start, forming)
            kept = 1_440 if venue == "okx" else len(bars)
            assert [time for time, _ in points] == [bar.time for bar in bars[-kept:]]
        rates = await data.series("funding", ETH, "5m", start, forming)
        assert [time for time, _ in rates] == [
            bar.time for bar in bars if bar.time % sim.market(ETH).funding_period == 0
        ]
        assert await data.funding_rate(ETH) == 0.0001
        assert await data.open_interest(ETH) > 0
        assert await data.last_price(ETH) == (await data.tickers())[ETH].last == 2500
        assert (await exchange.port.margin("USDT")).available == 10_000
        brackets = await exchange.margin_tiers(ETH)
        assert [(each.max_leverage, each.notional_cap) for each in brackets[:2]] == [(100, 3e5), (50, 3e6)]


@pytest.mark.parametrize("post_only", [False, True])
@pytest.mark.parametrize("hedge", [False, True])
@in_virtual_time
async def test_a_limit_exit_rests_and_never_opens_a_position(venue, hedge, post_only):
    async with trading(venue, hedge=hedge) as (sim, port, heard):
        assert (await port.place(order("limit", 1, 2600, reduces=True))).cause is Cause.NOTHING_TO_REDUCE
        await port.place(order("market", 1))
        target = order("limit", 1, 2600, reduces=True, post_only=post_only)
        report = (await port.place(target)).report
        assert (report.request, report.status) == (target, "open")
        assert [each.request for each in await port.open_orders([ETH])] == [target]
        crossing = await port.place(order("limit", 1, 2450, reduces=True, post_only=True))
        assert crossing.cause in (Cause.CROSSED, Cause.NOTHING_TO_REDUCE)
        sim.trade_at(2610, ETH)
        await until(lambda: len(heard.fills) == 2)
        assert (heard.fills[1].price, await port.positions(), sim.open_orders()) == (2600, [], [])


@in_virtual_time
async def test_an_immediate_order_trades_what_it_can_and_never_rests(venue):
    async with trading(venue) as (sim, port, _):
        for price, reduces, filled in (2450, False, 0), (2520, False, 1), (2550, True, 0), (2480, True, 1):
            sent = order("limit", 1, price, reduces=reduces, immediate=True)
            report = (await port.place(sent)).report
            assert (report.request, report.status, report.filled, sim.open_orders()) == (sent, "done", filled, [])
        assert sim.position(ETH) == 0
