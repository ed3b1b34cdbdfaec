"""Above the port, sizes are in the base coin and fees in the settlement currency, whatever the venue counts in."""

import asyncio
from decimal import Decimal

import pytest
from msgspec.structs import replace

from livebot.simulator import Instrument
from ports.exchange.venues import binance
from ports.exchange.venues.binance.market_list import BinanceMarkets
from tests.support.exchange import ETH, Heard, Rewritten, open_on, opened, order, running, trading, until
from tests.support.virtual_time import in_virtual_time

IN_BNB = {f'"{field}":"USDT"': f'"{field}":"BNB"' for field in ("N", "commissionAsset")}


@pytest.mark.parametrize(("size", "contracts"), [("10", 5), ("0.1", 500)])
@in_virtual_time
async def test_a_venue_that_counts_in_contracts(monkeypatch, size, contracts):
    class InContracts(BinanceMarkets):
        def refine(self, market, row):
            return replace(super().refine(market, row), contract_size=Decimal(size))

    monkeypatch.setattr(binance, "VENUE", replace(binance.VENUE, markets=InContracts))
    listed = Instrument.of("ETHUSDT", 100, step=1, max_market_quantity=1_000)
    async with trading("binanceusdm", symbols=[listed]) as (sim, port, heard):
        rules, began = port.rules(ETH), port.now()
        assert (rules.step, rules.max_market_quantity) == (Decimal(size), 1_000 * Decimal(size))
        entry, stop = order("market", 50), order("stop", 50, 90)
        assert (await port.place(entry)).report.filled == 50
        assert (await port.place(stop)).report.request == stop
        assert sim.position() == sim.stops()[0].quantity == contracts
        await until(lambda: heard.fills)
        reported = [heard.fills, await port.fills(ETH, began), await port.positions()]
        assert [each[0].quantity for each in reported] == [50, 50, 50]
        assert [report.request for report in await port.open_orders([ETH])] == [stop]
        assert (await port.look_up(entry)).filled == 50
        assert {report.request.quantity for report in heard.orders} == {50}

        async with open_on(sim) as exchange:
            feed = exchange.feed("1m")
            feed.subscribe(ETH, after=None, warmup=1)
            async with running(feed.run(heard)):
                await until(lambda: heard.history)
                sim.close_bar(volume=contracts)
                await until(heard.closed)
            assert heard.closed()[0].bar.volume == 50
            assert (await exchange.data.last_candles(ETH, "1m", 1))[0].volume == 50


@pytest.mark.parametrize(("symbols", "fee"), [({"BNBUSDT": 600}, 600), ({}, "1.25")], ids=["priced", "estimated"])
@in_virtual_time
async def test_a_fee_in_another_asset_is_valued_in_the_settlement_currency(symbols, fee):
    heard = Heard()
    async with (
        opened("binanceusdm", symbols={"ETHUSDT": 2500} | symbols) as (sim, _),
        open_on(sim, transport=Rewritten(sim.network, IN_BNB)) as exchange,
        running(exchange.port.run(heard)),
    ):
        await asyncio.sleep(1)
        await exchange.port.place(order("market", 1))
        await until(lambda: heard.fills)
        assert sim.fees == 1
        assert heard.fills[0].fee == (await exchange.port.fills(ETH, exchange.now() - 1_000))[0].fee == Decimal(fee)
