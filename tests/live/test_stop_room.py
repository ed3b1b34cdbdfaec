"""A stop that the venue finds no room for: the old one goes first only when nothing else explains the refusals."""

import pytest

from livebot.simulator import Quirks
from tests.live.test_stop_first import PROVED, on_bybit
from tests.support.stage import limit, staged, stop_at

on_binance = pytest.mark.parametrize("venue", ["binanceusdm"])


async def start_refusing_oversized_stops(stage, **quirks):
    quirks = Quirks(oversized_stop_in_hedge_mode="refused", oversized_stop_in_one_way_mode="refused", **quirks)
    sim, bot = await stage.start(sim={"hedge": stage.venue == "binanceusdm", "quirks": quirks}, drilled=PROVED)
    await stage.go_long(5, stop_loss=95)
    await stage.wait(20)
    return sim, bot


@on_binance
@pytest.mark.parametrize("seller", ["the operator", "a take-profit"])
@staged
async def test_a_sale_that_is_heard_late_is_not_taken_for_a_venue_that_lets_no_stops_overlap(stage, seller):
    sim, bot = await start_refusing_oversized_stops(stage)
    await stage.go_long(2, stop_loss=95, take_profit=101)
    await stage.wait(20)
    gaps = stage.watch_cover()
    stage.faults.drop_events("private", times=None)
    stage.faults.lag(10)
    if seller == "the operator":
        sim.manual_order("sell", 2, reduce_only=True)
    else:
        sim.trade_at(101)
    await stage.bar(stop_at(96))
    await stage.wait(8)
    stage.faults.lift()
    await stage.wait(40)
    await stage.bar(stop_at(97))
    assert (stage.resting("stop"), gaps, bot.alerted("stop_gap")) == ([(97, 5)], [], [])


@on_bybit
@staged
async def test_a_stop_that_the_venue_shrinks_for_an_unheard_sale_is_not_cancelled(stage):
    sim, bot = await start_refusing_oversized_stops(stage, stops_shrink_with_position="each")
    gaps = stage.watch_cover()
    stage.faults.drop_events("fill", times=None)
    stage.faults.lag(10, "fills", "positions")
    sim.manual_order("sell", 2, reduce_only=True)
    await stage.bar(stop_at(96))
    await stage.wait(40)
    assert (stage.resting("stop"), gaps, bot.alerted("stop_gap")) == ([(96, 3)], [], [])


@on_bybit
@staged
async def test_the_stop_of_an_entry_in_doubt_gives_way_to_that_of_a_position(stage):
    _, bot = await stage.start(sim={"quirks": Quirks(stops_may_exceed_position=False)}, drilled=PROVED)
    await stage.bar(limit(99, 1))
    stage.faults.lose_request("place_entry")
    await stage.bar(limit(92, 5, stop_loss=90))
    stage.on_fill = lambda order, env: stop_at(95)(env)
    await stage.trade_at(99)
    await stage.wait(30)
    assert (stage.position(), stage.resting("stop"), bot.alerted("closed_unprotected")) == (1, [(95, 1)], [])


@staged
async def test_a_position_that_only_a_closed_ones_stop_covers_is_not_closed_for_a_refused_stop(stage):
    sim, bot = await stage.start()
    await stage.go_long(5, stop_loss=95, take_profit=101)
    await stage.go_long(1, stop_loss=96)
    stage.faults.reject("place_stop", "price_range", times=None)
    sim.cancel(next(stop for stop in sim.stops() if stop.trigger == 96), by="venue")
    await stage.trade_at(101)
    await stage.wait(50)
    assert (stage.position(), sim.covered(), bot.alerted("closed_unprotected")) == (1, True, [])
    assert bot.alerted("stop_refused")
    await stage.trade_at(98)
    await stage.trade_at(95.5)  # the bot watches the level that it could not place
    assert stage.position() == 0
