"""A contract that has left the venue keeps a bot neither from starting nor from its other symbols."""

import asyncio
from decimal import Decimal

import pytest

from livebot import Strategy
from livebot.simulator import Simulator
from ports.exchange import Needs, UnknownSymbol
from ports.execution import Cause, ReadFailed
from tests.support.exchange import BTC, ETH, Heard, open_on, opened, order, running, trading, until
from tests.support.process import bot_on
from tests.support.virtual_bot import VirtualBot
from tests.support.virtual_time import in_virtual_time


def disown(sim, symbol):
    """The venue settles the contract, and then refuses its very name."""
    sim.delist(symbol)
    gone, find = sim.market(symbol).symbol, sim.engine.market
    sim.engine.market = lambda name: find("" if name == gone else name)


def drop(sim, symbol):
    """Not even a venue that lists settled contracts shows it any more."""
    sim.delist(symbol)
    del sim.engine.markets[sim.market(symbol).symbol]


@pytest.mark.not_on("hyperliquid", because="a delisted coin stays in its list")
@in_virtual_time
async def test_a_recalled_symbol_is_closed_and_empty_and_fails_no_read(venue):
    async with opened(venue) as (sim, _):
        drop(sim, ETH)
        resting = sim.manual_order("buy", "0.01", BTC, price=sim.price(BTC) - 100)
        async with open_on(sim) as exchange:
            with pytest.raises(UnknownSymbol):
                exchange.resolve(ETH)
            exchange.recall(ETH)
            exchange.recall(BTC)
            port, stop = exchange.port, order("stop", 1, 2000)
            assert (port.rules(ETH).closed_because, exchange.symbols()) == ("it is no longer listed", [BTC])
            assert port.rules(ETH).round_quantity(Decimal("0.123")) == Decimal("0.123")
            assert [report.request.price for report in await port.open_orders([ETH, BTC])] == [resting.price]
            assert (await port.fills(ETH, 0), await port.look_up(stop)) == ([], None)
            assert "no longer listed" in await port.prepare(ETH, hedge=False, leverage=5, margin=None)
            assert (await port.place(order("market", 1, reduces=True))).cause is Cause.NOTHING_TO_REDUCE
            assert (await port.cancel(stop)).cause is Cause.NOT_OPEN
            assert (await port.place(order("market", 1))).cause is Cause.INVALID


@pytest.mark.not_on("hyperliquid", because="a delisted coin stays in its list")
@pytest.mark.parametrize("needs", [Needs(), Needs({"1h": 5}, {"5m": ("oi", "funding")})])
@in_virtual_time
async def test_a_recalled_symbol_gets_an_empty_history_and_no_feed_fault(venue, needs):
    async with opened(venue, timeframe="5m") as (sim, _):
        drop(sim, ETH)
        async with open_on(sim) as exchange:
            exchange.recall(ETH)
            heard, feed = Heard(), exchange.feed("5m", needs)
            for symbol in ETH, BTC:
                feed.subscribe(symbol, after=None, warmup=5)
            async with running(feed.run(heard)):
                await until(lambda: len(heard.history) == 2, 60)
                await asyncio.sleep(400)
    assert ETH not in dict(heard.faults)
    assert (len(heard.history[ETH]), len(heard.history[BTC])) == (0, 5)


@pytest.mark.not_on("hyperliquid", because="a delisted coin stays in its list")
@in_virtual_time
async def test_a_read_that_is_refused_for_its_symbol_has_the_market_list_read_again(venue):
    async with trading(venue) as (sim, port, _):
        drop(sim, ETH)
        with pytest.raises(ReadFailed):
            await port.open_orders([ETH])
        await until(lambda: port.rules(ETH).closed_because, 5)
        assert await port.open_orders([ETH]) == []


@pytest.mark.not_on("hyperliquid", because="a delisted coin stays in its list")
@in_virtual_time
async def test_a_position_whose_fills_went_with_its_symbol_is_settled_from_the_reading(venue):
    class Buyer(Strategy):
        def on_bar(self, bar, ma, env):
            if env.symbol == ETH and not env.get_position():
                env.open_long(500, stop_loss=bar.close * 0.9)

    class Recalling(VirtualBot):
        def wrap_port(self, port):
            port._markets.recall(ETH)
            return port

    async with opened(venue) as (sim, _):
        bot = await Recalling(sim, Buyer, symbols=(ETH, BTC)).start()
        sim.close_bar()
        await until(sim.stops)
        await bot.stop()
        disown(sim, ETH)
        await bot.start()
        await asyncio.sleep(600)
        (runner,) = bot.trader.status(ETH).runners
        assert (runner.positions, runner.orders, len(bot.disk.trades)) == ([], [], 1)
        assert bot.alerted("position_settled")
        await bot.stop()


@pytest.mark.slow
@pytest.mark.parametrize(("leave", "holding"), [(Simulator.delist, True), (disown, True), (drop, False)])
async def test_the_daemon_starts_and_winds_the_runner_down(venue, tmp_path, leave, holding):
    sim = Simulator(venue, {"SOLUSDT": 100, "ETHUSDT": 100}, history=20, head_start=600)
    async with bot_on(sim, tmp_path) as bot:
        await bot.start()
        if holding:
            await bot.do("open_long", 200, stop_loss=90, symbol=ETH)
            await bot.in_position()
        await bot.stop()
        leave(sim, ETH)

        await bot.start()
        await bot.until(lambda: bot.alerts("symbol_closed"))
        await bot.do("open_long", 200, stop_loss=90, symbol="SOLUSDT")
        await bot.until(lambda: sim.position("SOLUSDT") and sim.covered("SOLUSDT"))
        if leave is not disown:
            await bot.runner(lambda runner: not runner["positions"], ETH)
        # Without its fills, a position is settled only after minutes. Until then the bot cannot vouch for its stop.
        status = await bot.child.end()
        unclean = [alert["runner"] for alert in bot.alerts("unclean_stop")]
        assert (status, unclean) == (0, []) or (leave, status, unclean) == (disown, 1, [f"{ETH}/long"])
