"""Stops that the position does not back, and limit exits, under each answer that a venue might give."""

from contextlib import suppress
from decimal import Decimal

import pytest

from livebot.simulator import Order, Quirks, Refused, Simulator
from tests.support.virtual_time import in_virtual_time
from tests.support.wire_clients import CODED_VENUES, Rejected, connect

MODES = [(name, hedge) for name in CODED_VENUES for hedge in (False, True)]


def long(size, name="bybit", hedge=False, **quirks):
    sim = Simulator(name, {"SOLUSDT": 100}, hedge=hedge, wall=lambda: 1.8e9, quirks=Quirks(**quirks))
    if size:
        sim.manual_order("buy", size)
    return sim


def sell(sim, size, **terms):
    """None if it is refused."""
    try:
        return sim.manual_order("sell", size, reduce_only=True, **terms)
    except Refused:
        return None


def sizes(sim, role):
    return [order.remaining for order in sim.open_orders(role=role)]


@pytest.mark.parametrize(("name", "hedge"), MODES)
@pytest.mark.parametrize(
    ("held", "question", "answer", "rests"),
    [
        (0, "flat", "accepted", [3]),
        (0, "flat", "refused", []),
        (2, "oversized", "refused", []),
        (2, "oversized", "cut", [2]),
    ],
)
def test_a_stop_for_more_than_is_held(name, hedge, held, question, answer, rests):
    sim = long(held, name, hedge, **{f"{question}_stop_in_{'hedge' if hedge else 'one_way'}_mode": answer})
    sell(sim, 3, trigger=95)
    known = (name, hedge) == ("binanceusdm", False) or (name, hedge, question) == ("okx", True, "oversized")
    assert sizes(sim, "stop") == ([3] if known else rests)


@pytest.mark.parametrize(("name", "hedge"), MODES)
def test_only_binance_in_one_way_mode_is_sure_to_keep_a_stop_after_a_close(name, hedge):
    sim = long(2, name, hedge, stops_cancelled_when_flat=True)
    sell(sim, 2, trigger=95)
    sell(sim, 2)
    assert sizes(sim, "stop") == ([] if hedge or name != "binanceusdm" else [2])


@pytest.mark.parametrize(("answer", "left"), [("no", [4, 1]), ("each", [3, 1]), ("oldest_first", [2, 1])])
def test_stops_after_a_partial_close(answer, left):
    sim = long(5, stops_shrink_with_position=answer)
    sell(sim, 4, trigger=95)
    sell(sim, 1, trigger=94)
    sell(sim, 2)
    assert sizes(sim, "stop") == left


@pytest.mark.parametrize(
    ("name", "answer", "left"), [("binanceusdm", "cut", 0), ("binanceusdm", "refused", 2), ("bybit", "refused", 0)]
)
def test_an_oversized_stop_fires(name, answer, left):
    sim = long(2, name, oversized_stop_fired=answer)
    sell(sim, 3, trigger=95)
    sim.trade_at(94)
    assert (sim.position(), sim.stops()) == (left, [])


@pytest.mark.parametrize("name", CODED_VENUES)
@pytest.mark.parametrize("quirk", ["limit_exits_block_new_stops", "limit_exits_block_fired_stops"])
@pytest.mark.parametrize(("blocks", "stop", "left"), [(False, 1, 2), (True, 1, 3), (True, 3, 0)])
def test_limit_exits_can_block_only_a_stop_for_part_of_the_position(name, quirk, blocks, stop, left):
    sim = long(3, name, **{quirk: blocks})
    sell(sim, 3, price=105)
    placed = sell(sim, stop, trigger=95)
    sim.trade_at(94)
    assert (sim.position(), placed is None) == (left, left == 3 and "new" in quirk)


@pytest.mark.parametrize("name", CODED_VENUES)
@pytest.mark.parametrize(("outranks", "left"), [(True, 0), (False, 3)])
def test_a_market_close_beside_limit_exits(name, outranks, left):
    sim = long(3, name, market_exit_outranks_limits=outranks)
    sell(sim, 3, price=105)
    with suppress(Refused):  # an order from the venue's own app is never blocked
        sim.engine.place(Order(symbol=sim.market().symbol, side="sell", quantity=Decimal(3), reduce_only=True))
    assert sim.position() == sum(sizes(sim, "limit_exit")) == left


@pytest.mark.parametrize("name", CODED_VENUES)
@pytest.mark.parametrize(("answer", "kept"), [("furthest", [102, 101]), ("newest", [102, 103]), ("oldest", [103, 101])])
def test_which_limit_exit_gives_way(name, answer, kept):
    sim = long(2, name, excess_limit_exit=answer)
    for price in (102, 103, 101):
        sell(sim, 1, price=price)
    assert [order.price for order in sim.open_orders()] == (kept if name == "bybit" else [102, 101])


def test_a_limit_exit_that_outlives_its_position_never_opens_one():
    sim = long(3, limit_exits_cancelled_when_flat=False)
    order = sell(sim, 3, price=105)
    sell(sim, 3)
    assert order.status == "open"
    sim.manual_order("buy", 1)
    sim.trade_at(106)
    assert (sim.position(), order.filled, order.ended_by) == (0, 1, "reduce_only")


@pytest.mark.parametrize("name", CODED_VENUES)
def test_a_post_only_exit_fills_in_parts_as_maker(name):
    sim = long(3, name)
    price, size = sim.price() + 5, sim.position()
    sim.engine.place(
        Order(symbol="SOLUSDT", side="sell", quantity=size, price=price, reduce_only=True, time_in_force="post_only")
    )
    sim.trade_at(105, liquidity=1)
    assert sizes(sim, "limit_exit") == [2]
    sim.trade_at(105)
    assert [(fill.quantity, fill.maker) for fill in sim.fills()[1:]] == [(1, True), (2, True)]


@pytest.mark.parametrize("name", CODED_VENUES)
@in_virtual_time
async def test_a_fault_can_strike_limit_exits_alone(name):
    sim, client = connect(name)
    sim.faults.reject("place_limit_exit", "busy")
    await client.order("buy", 1)
    with pytest.raises(Rejected):
        await client.order("sell", 1, 2550, reduceOnly=True)
    await client.order("sell", 1, 2550, reduceOnly=True)
    assert sizes(sim, "limit_exit") == [1]


@pytest.mark.parametrize("gap", [False, True])
@pytest.mark.parametrize("liquidity", [None, 0, 1])
def test_the_whole_buy_fills_before_the_stop_below_it(gap, liquidity):
    sim = long(0)
    stop = sell(sim, 5, trigger=95)
    buys = [sim.manual_order("buy", 2, price=97), sim.manual_order("buy", 3, price=98)]
    sim.trade_at(94, gap=gap, liquidity=liquidity)
    assert ([order.filled for order in (*buys, stop)], sim.position()) == ([2, 3, 5], 0)


@pytest.mark.parametrize("hedge", [False, True])
def test_cover_with_entries_counts_what_may_still_fill(hedge):
    sim = long(1, hedge=hedge)
    sell(sim, 1, trigger=95)
    sim.manual_order("buy", 2, price=98)
    assert (sim.covered(), sim.covered(with_entries=True)) == (True, False)
    sell(sim, 2, trigger=95)
    sim.trade_at(98, liquidity=1)
    assert sim.covered(with_entries=True)
    sim.manual_order("sell", 1, price=105)
    assert [sim.covered(direction=way, with_entries=True) for way in ("long", "short")] == [True, False]
