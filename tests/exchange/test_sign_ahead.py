"""An order that is signed while its record is being saved leaves only when it is placed, and as it is then."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from msgspec.structs import replace

from ports.exchange import Credentials, open_exchange
from ports.execution import Accepted, Cause
from tests.support.exchange import ETH, Heard, Tap, open_on, opened, order, running, trading
from tests.support.virtual_time import in_virtual_time


@asynccontextmanager
async def tapped(**settings):
    """Binance, the venue with an order socket."""
    async with (
        opened("binanceusdm", **settings) as (sim, _),
        open_on(sim, transport=(tap := Tap(sim.network))) as exchange,
        running(exchange.port.run(Heard())),
    ):
        await asyncio.sleep(1)
        yield sim, exchange.port, tap.frames


@in_virtual_time
async def test_nothing_is_sent_until_the_order_is_placed(venue):
    async with trading(venue) as (sim, port, _):
        port.sign_ahead(order("market", 5))
        port.sign_ahead(entry := order("market", 1))
        await asyncio.sleep(0.01)
        assert sim.positions() == []
        assert isinstance(await port.place(entry), Accepted)
        await asyncio.sleep(60)
        assert sim.position(ETH) == 1


@pytest.mark.parametrize(("disk_wait", "age_ms"), [(0.05, 50), (0.2, 0), (30, 0)])
@in_virtual_time
async def test_the_signature_is_used_only_while_it_is_fresh(disk_wait, age_ms):
    async with tapped() as (_, port, frames):
        port.sign_ahead(entry := order("market", 1))
        await asyncio.sleep(disk_wait)
        placed_at = port.now()
        assert isinstance(await port.place(entry), Accepted)
    assert [placed_at - frame["params"]["timestamp"] for frame in frames] == [pytest.approx(age_ms, abs=2)]


@in_virtual_time
async def test_an_order_whose_terms_have_changed_is_signed_anew():
    async with tapped() as (sim, port, _):
        port.sign_ahead(entry := order("market", 2))
        await port.place(replace(entry, quantity=entry.quantity / 2))
        assert sim.position(ETH) == 1


@in_virtual_time
async def test_an_order_is_worded_for_the_position_mode_that_is_known_when_it_leaves():
    async with tapped(hedge=True) as (_, port, frames):
        port.sign_ahead(entry := order("market", 1))
        await port.place(order("market", 2))  # whose refusal shows the mode
        frames.clear()
        assert isinstance(await port.place(entry), Accepted)
    assert [frame["params"].get("positionSide") for frame in frames] == ["LONG"]


@in_virtual_time
async def test_an_order_that_cannot_be_signed_is_refused_when_it_is_placed(venue):
    keys = Credentials("some-api-key", "-----BEGIN PRIVATE KEY-----damaged")
    async with (
        opened(venue) as (sim, _),
        open_exchange(venue, keys, transport=sim.network, wall_clock=sim.clock.seconds) as exchange,
        running(exchange.port.run(Heard())),
    ):
        await asyncio.sleep(1)
        for symbol, cause in ((ETH, Cause.ACCOUNT), ("NONE/USDT:USDT", Cause.INVALID)):
            exchange.port.sign_ahead(entry := order("market", 1, symbol=symbol))
            assert (await exchange.port.place(entry)).cause is cause
