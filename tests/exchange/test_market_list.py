"""The market list: its filters, and what a bad row or a short list may change."""

import asyncio

import pytest

from livebot.simulator import Instrument
from ports.exchange import UnknownSymbol
from ports.exchange.connection.ccxt_bridge import learn_market
from ports.exchange.market_data.markets import REFRESH_SECONDS
from ports.exchange.unified import markets
from tests.support.exchange import BTC, ETH, open_on, opened, order, trading, until
from tests.support.virtual_time import in_virtual_time

FOUR = ["ETHUSDT", "BTCUSDT", "SOLUSDT", "XRPUSDT"]


def edit_list(sim, change, **scope):
    def edit(reply):
        change(
            reply["symbols"] if "symbols" in reply else reply["data"] if "data" in reply else reply["result"]["list"]
        )

    endpoint = "exchangeInfo" if sim.venue == "binanceusdm" else "instruments"
    return sim.faults.edit_reply("any", edit, endpoint=endpoint, **scope)


def spoil_eth(field, value):
    def change(rows):
        [row] = [row for row in rows if row.get("symbol") == "ETHUSDT" or row.get("ctValCcy") == "ETH"]
        for part in [row] if "instId" in row else row.get("filters") or (row["priceFilter"], row["lotSizeFilter"]):
            part.update(dict.fromkeys(set(field) & set(part), value))

    return change


@pytest.mark.not_on("hyperliquid", because="its rules follow from the size's decimals")
@in_virtual_time
async def test_the_rules_foretell_what_the_venue_refuses(venue):
    bounds = {} if venue == "okx" else {"min_price": 10, "max_price": 1_000}  # OKX lists none
    listed = Instrument.of("ETHUSDT", 100, **bounds)
    async with opened(venue, symbols=[listed]) as (sim, exchange):
        rules = exchange.rules(ETH)
        assert (rules.min_price, rules.max_price) == ((10, 1_000) if bounds else (0, None))
        assert rules.max_open_orders == {"binanceusdm": 200, "bybit": 500, "okx": 500}[venue]
        for side, price in [("long", 9), ("long", 11), ("long", 150), ("short", 50), ("short", 999), ("short", 1_001)]:
            rung = order("limit", 10, price, side=side)
            refusal = rules.price_refusal(rung.price) or rules.band_refusal(rung.price, 100, buy=side == "long")
            await exchange.port.place(rung)
            assert bool(refusal) != any(each.client_id == rung.client_id for each in sim.open_orders())


@pytest.mark.not_on("hyperliquid", because="its rules follow from the size's decimals")
@pytest.mark.parametrize("value", ["0", "-1", "NaN", None])
@pytest.mark.parametrize("field", [("tickSize", "tickSz"), ("stepSize", "qtyStep"), ("maxQty", "maxMktOrderQty")])
@in_virtual_time
async def test_a_bad_row_keeps_its_last_rules_and_spoils_no_other(venue, field, value):
    async with trading(venue) as (sim, port, _):
        before = port.rules(ETH)
        edit_list(sim, spoil_eth(field, value), times=None)
        sim.change_rules(BTC, tick="5")
        await asyncio.sleep(REFRESH_SECONDS + 10)
        assert (port.rules(ETH), port.rules(BTC).tick) == (before, 5)


@pytest.mark.not_on("hyperliquid", because="its rules follow from the size's decimals")
@in_virtual_time
async def test_a_bad_row_at_the_start_is_named_and_hides_no_orders(venue):
    async with opened(venue) as (sim, _):
        sim.manual_order("buy", 1, ETH, price=2400)
        edit_list(sim, spoil_eth(("tickSize", "tickSz"), "0"))
        async with open_on(sim) as exchange:
            assert exchange.symbols() == [BTC]
            with pytest.raises(UnknownSymbol, match="0 as the tick"):
                exchange.resolve(ETH)
            exchange.recall(ETH)
            assert len(await exchange.port.open_orders([ETH])) == 1


@pytest.mark.not_on("hyperliquid", because="its rules follow from the size's decimals")
@pytest.mark.parametrize(("kept", "times"), [(0, None), (1, None), (3, 1)])
@in_virtual_time
async def test_a_short_list_delists_nothing(venue, kept, times):
    async with trading(venue, symbols=FOUR) as (sim, port, _):
        edit_list(sim, lambda rows: rows.__delitem__(slice(kept, None)), times=times)
        for _ in range(int(REFRESH_SECONDS) + 30):
            await asyncio.sleep(1)
            assert [port.rules(f"{name[:-4]}/USDT:USDT").closed_because for name in FOUR] == [None] * 4


@pytest.mark.not_on("hyperliquid", because="its own list has no stocks")
@pytest.mark.parametrize("name", ["TSLA/USDT:USDT", "TSLAUSDT"])
@in_virtual_time
async def test_a_tradfi_perpetual_is_said_to_be_unsupported(venue, name):
    async with opened(venue, symbols=["TLMUSDT", Instrument.of("TSLAUSDT", 400, tradfi=True)]) as (_, exchange):
        with pytest.raises(UnknownSymbol, match=r"TradFi perpetual.*such contracts are not supported\.$"):
            exchange.resolve("TSLA-USDT-SWAP" if (venue, name) == ("okx", "TSLAUSDT") else name)


@in_virtual_time
async def test_a_contract_priced_in_bitcoin_is_unsupported():
    async with opened("binanceusdm") as (sim, _):
        edit_list(sim, lambda rows: rows[0].update(symbol="ETHBTC", quoteAsset="BTC", marginAsset="BTC"))
        async with open_on(sim) as exchange:
            with pytest.raises(UnknownSymbol, match="priced in BTC"):
                exchange.resolve("ETHBTC")


@in_virtual_time
async def test_a_stop_goes_out_while_a_real_sized_list_is_being_parsed(venue, monkeypatch):
    async with trading(venue, symbols=["ETHUSDT", *(f"C{number}USDT" for number in range(600))], history=2) as (
        sim,
        port,
        _,
    ):
        await port.place(order("market", 1))
        parsed, before_the_stop, parsing = [], [], asyncio.Event()

        def learn(exchange, market):
            learn_market(exchange, market)
            parsed.append(market["id"])
            parsing.set()
            if not sim.stops():
                before_the_stop.append(market["id"])

        monkeypatch.setattr(markets, "learn_market", learn)
        await parsing.wait()
        assert (await port.place(order("stop", 1, 2400))).report.status == "open"
        await until(lambda: len(parsed) > 600)
        assert len(before_the_stop) < 100
