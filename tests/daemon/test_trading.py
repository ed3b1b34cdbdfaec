"""The real process trades on the simulator. What counts is what the exchange holds."""

import contextlib

import pytest

from livebot.errors import OperationFailed
from livebot.simulator import Instrument, Simulator
from ports.exchange import SUPPORTED
from tests.support.process import bot_on


def resting(sim, role):
    return sorted((order.trigger or order.price, order.remaining) for order in sim.open_orders(role=role))


def covered_size(sim):
    return sum(stop.remaining for stop in sim.stops())


def bought(sim):
    return sum(fill.quantity for fill in sim.fills() if fill.order.role == "entry")


def nothing_left(sim):
    return not sim.positions() and not sim.open_orders()


@pytest.mark.parametrize("venue", SUPPORTED)
async def test_a_partly_filled_ladder_is_stopped_out_with_nothing_left(bot, sim):
    bot.configure(strategy={"path": "obedient.py", "params": {"stop_on_fill": 95}})
    await bot.start()
    for price in (99, 98, 90):
        await bot.do("place_limit_order", "buy", price, price * 10)
    await bot.until(lambda: resting(sim, "entry") == [(90, 10), (98, 10), (99, 10)])

    sim.trade_at(99, liquidity=3)
    await bot.until(lambda: resting(sim, "stop") == [(95, 20)])  # for the rungs above it too
    sim.trade_at(98, liquidity=11)
    await bot.runner(lambda runner: runner["quantity"] == 14)
    assert covered_size(sim) == 20

    sim.trade_at(94)
    await bot.until(lambda: nothing_left(sim))
    assert bought(sim) == 20
    await bot.stop()
    assert bot.alerts() == []


async def test_a_market_entry_gets_its_stop_and_take_profit(bot, sim):
    await bot.start()
    await bot.do("open_long", 500, stop_loss=95, take_profit=104)
    await bot.until(lambda: resting(sim, "stop") == [(95, 5)] and resting(sim, "take_profit") == [(104, 5)])
    assert sim.position() == 5

    sim.trade_at(104.5)
    await bot.until(lambda: nothing_left(sim))
    assert sim.realised_profit == 20


async def test_long_and_short_live_side_by_side_in_hedge_mode(venue, tmp_path):
    sim = Simulator(venue, {"SOLUSDT": 100}, history=20, head_start=600, hedge=True)
    async with bot_on(sim, tmp_path, directions=["long", "short"]) as bot:
        await bot.start()
        await bot.do("open_long", 200, stop_loss=97, direction="long")
        await bot.do("open_short", 300, stop_loss=105, direction="short")
        await bot.until(lambda: resting(sim, "stop") == [(97, 2), (105, 3)])
        assert (sim.position(direction="long"), sim.position(direction="short")) == (2, -3)

        sim.trade_at(96)
        await bot.runner(lambda long: not long["positions"])
        assert (sim.position(direction="long"), sim.position(direction="short")) == (0, -3)
        assert resting(sim, "stop") == [(105, 3)]


@pytest.mark.not_on("hyperliquid", because="it caps an order's value by leverage, and not its quantity")
async def test_a_position_over_the_order_cap_is_covered_and_closed_in_pieces(venue, tmp_path):
    sim = Simulator(venue, [Instrument.of("SOLUSDT", 100, max_market_quantity=12)], history=20, head_start=600)
    async with bot_on(sim, tmp_path) as bot:
        await bot.start()
        await bot.do("place_limit_order", "buy", 99, 99 * 30, stop_loss=90)
        await bot.until(lambda: sim.open_orders(role="entry"))
        sim.trade_at(98.9)
        await bot.until(lambda: resting(sim, "stop") == [(90, 6), (90, 12), (90, 12)])
        await bot.in_position()

        await bot.do("close_position")
        await bot.until(lambda: nothing_left(sim))
        assert sorted(order.filled for order in sim.orders(role="close")) == [6, 12, 12]


async def test_sigterm_cancels_entries_and_keeps_the_stop_and_a_restart_doubles_nothing(bot, sim):
    await bot.start()
    await bot.do("open_long", 200, stop_loss=90)
    await bot.do("place_limit_order", "buy", 95, 380, stop_loss=90)
    await bot.until(lambda: resting(sim, "entry") and sim.position())

    await bot.stop()
    assert (resting(sim, "stop"), len(sim.open_orders())) == ([(90, 2)], 1)
    assert not (bot.state_dir / "control.sock").exists()

    await bot.start()
    await bot.next_bar()
    await bot.until(lambda: resting(sim, "entry") == [(95, 4)])
    await bot.until(lambda: resting(sim, "stop") == [(90, 6)])
    assert bought(sim) == 2


@pytest.mark.parametrize("venue", SUPPORTED)
async def test_sigkill_before_an_entrys_reply_leaves_one_covered_position_after_a_restart(bot, sim):
    await bot.start()
    sim.faults.after("place_entry", bot.kill)
    with contextlib.suppress(OperationFailed):  # it may die before it confirms the command
        await bot.do("open_long", 200, stop_loss=90)
    await bot.child.ended()
    assert sim.position() == 2

    await bot.start()
    await bot.until(lambda: resting(sim, "stop") == [(90, 2)])
    await bot.next_bar()
    assert (await bot.runner())["figures"]["fills"] == 1
    assert len(sim.orders(role="entry")) == 1
    assert sim.position() == 2
