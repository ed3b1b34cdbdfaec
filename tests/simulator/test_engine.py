"""Matching, margin and forced closes, seen through the driver."""

from decimal import Decimal
from random import Random

import pytest

from livebot.simulator import Bracket, Instrument, Quirks, Refused, Simulator


def venue(name="binanceusdm", quirks=None, rules=None, **options):
    instrument = Instrument.of("SOLUSDT", 100, **rules or {})
    return Simulator(name, [instrument], wall=lambda: 1_798_848_000.0, quirks=Quirks(**quirks or {}), **options)


def trades(sim):
    return [(fill.order.side, float(fill.quantity), float(fill.price)) for fill in sim.fills()]


def cause(sim, *order, **terms):
    with pytest.raises(Refused) as refusal:
        sim.manual_order(*order, **terms)
    return refusal.value.cause


def test_orders_fill_at_their_own_price_in_the_order_that_the_price_meets_them():
    sim = venue()
    sim.manual_order("buy", 1, price=94)
    sim.manual_order("buy", 2, price=98)
    sim.manual_order("sell", 2, trigger=96, reduce_only=True)
    sim.trade_at(90)
    assert trades(sim) == [("buy", 2, 98), ("sell", 2, 96), ("buy", 1, 94)]
    assert sim.realised_profit == -4
    assert sim.fees == Decimal("0.0002") * (196 + 94) + Decimal("0.0004") * 192
    assert sim.wallet == 10_000 - 4 - sim.fees


def test_a_gap_fills_a_stop_at_the_gap_price_and_a_limit_at_its_own():
    sim = venue()
    sim.manual_order("buy", 1)
    sim.manual_order("sell", 1, trigger=96, reduce_only=True)
    sim.manual_order("buy", 1, price=94)
    sim.play_bar((90, 91, 89, 90))
    assert trades(sim) == [("buy", 1, 100), ("buy", 1, 94), ("sell", 1, 90)]


@pytest.mark.parametrize(
    ("bar", "path", "exit_price"),
    [((100, 106, 94, 101), None, 95), ((100, 106, 94, 99), None, 105), ((100, 106, 94, 101), "high_first", 105)],
)
def test_the_path_through_a_bar_decides_which_exit_is_met(bar, path, exit_price):
    sim = venue()
    sim.manual_order("buy", 1)
    sim.manual_order("sell", 1, trigger=95, reduce_only=True)
    sim.manual_order("sell", 1, price=105, reduce_only=True)
    sim.play_bar(bar, path=path)
    assert trades(sim)[1:] == [("sell", 1, exit_price)]
    assert sim.open_orders() == []


def test_limited_liquidity_fills_in_part_and_the_rest_keeps_resting():
    sim = venue()
    rung = sim.manual_order("buy", 10, price=99)
    sim.trade_at(99, liquidity=3)
    assert (sim.position(), rung.remaining, rung.status) == (3, 7, "open")
    sim.set_depth(2)
    taker = sim.manual_order("buy", 5)
    assert (taker.filled, taker.status, taker.ended_by) == (2, "expired", "no_liquidity")


def test_slippage_and_pieces_apply_to_takers():
    sim = venue(quirks={"taker_fill_pieces": 3}, slippage="0.001")
    sim.manual_order("buy", 1)
    assert trades(sim) == [("buy", 0.333, 100.1), ("buy", 0.333, 100.1), ("buy", 0.334, 100.1)]


def test_one_way_mode_reverses_and_hedge_mode_keeps_both_sides():
    one_way, hedged = venue(), venue(hedge=True)
    for sim in (one_way, hedged):
        sim.manual_order("buy", 2)
        sim.trade_at(110)
        sim.manual_order("sell", 3)
    assert [(p.size, p.entry_price) for p in one_way.positions()] == [(-1, 110)]
    assert (one_way.realised_profit, hedged.realised_profit) == (20, 0)
    assert (hedged.position(direction="long"), hedged.position(direction="short")) == (2, -3)


@pytest.mark.parametrize(
    ("order", "terms", "expected"),
    [
        (("buy", 1), {"price": "99.03"}, "tick"),
        (("buy", 1), {"price": "99.001"}, "precision"),
        (("buy", "0.001"), {}, "min_notional"),
        (("buy", 13), {}, "max_quantity"),
        (("buy", 1), {"price": 106}, "price_band"),
        (("sell", 1), {"price": 94}, "sell_price_band"),
        (("sell", 1), {"reduce_only": True}, "nothing_to_reduce"),
        (("sell", 1), {"trigger": 100}, "crossed"),
        (("buy", 2500), {"price": 99}, "margin"),
        (("buy", 4000), {"price": 99}, "position_limit"),
    ],
)
def test_filters(order, terms, expected):
    brackets = (Bracket(300_000, 20, Decimal("0.01")),)
    sim = venue(rules={"tick": "0.05", "max_market_quantity": 12, "brackets": brackets})
    assert cause(sim, *order, **terms) == expected
    assert sim.orders() == []


def test_resting_orders_hold_margin_until_they_go():
    sim = venue()
    first = sim.manual_order("buy", 1500, price=99)
    assert cause(sim, "buy", 1500, price=98) == "margin"
    sim.cancel(first)
    assert sim.manual_order("buy", 1500, price=98).status == "open"


@pytest.mark.parametrize(("quirk", "left"), [("expired", [2]), ("trimmed", [1, 2])])
def test_the_furthest_reduce_only_limit_gives_way(quirk, left):
    sim = venue(quirks={"outranked_exit": quirk})
    sim.manual_order("buy", 3)
    assert sim.manual_order("sell", 9, price=104, reduce_only=True).quantity == 3
    assert cause(sim, "sell", 1, price=105, reduce_only=True) == "nothing_to_reduce"
    sim.manual_order("sell", 2, price=103, reduce_only=True)
    assert [order.quantity for order in sim.open_orders()] == left


def test_an_exit_that_is_trimmed_between_its_pieces_fills_no_more_than_is_left_of_it():
    sim = venue("bybit", quirks={"outranked_exit": "trimmed", "excess_limit_exit": "newest", "taker_fill_pieces": 2})
    sim.manual_order("buy", 5)
    sim.manual_order("sell", 2, price=104, reduce_only=True)
    taker = sim.manual_order("sell", 4, price=99, reduce_only=True)
    assert (taker.status, taker.quantity, taker.filled) == ("filled", 3, 3)


def test_a_stop_outlives_its_position_and_closes_the_next():
    sim = venue()
    sim.manual_order("buy", 4)
    sim.manual_order("sell", 4, trigger=95, reduce_only=True)
    assert sim.covered()
    sim.manual_order("sell", 4, reduce_only=True)
    sim.manual_order("buy", 5)
    assert not sim.covered()
    sim.trade_at(95)
    assert sim.position() == 1


def test_a_taker_expires_the_accounts_own_resting_order_on_binance():
    sim = venue(hedge=True)
    bid = sim.manual_order("buy", 1, price=100)
    sim.manual_order("sell", 1)
    assert (bid.status, bid.ended_by) == ("expired", "self_trade")


def test_an_isolated_position_is_liquidated_before_a_stop_that_is_too_far():
    sim = venue()
    sim.market().isolated = True
    sim.manual_order("buy", 10)
    stop = sim.manual_order("sell", 10, trigger=80, reduce_only=True)
    sim.trade_at("95.5")
    assert sim.position() == 10
    sim.trade_at(70)
    assert (sim.position(), stop.ended_by, sim.fills()[-1].order.origin) == (0, "liquidation", "liquidation")
    assert 95 < sim.fills()[-1].price < Decimal("95.5")
    assert sim.wallet == 10_000 - 50 - Decimal("0.4")  # its margin, and the fee for opening it


def test_a_cross_account_loses_no_more_than_its_wallet():
    sim = venue()
    sim.manual_order("buy", 1500)
    sim.trade_at(50, gap=True)
    assert (sim.position(), sim.wallet) == (0, 0)


def test_deleveraging_then_delisting():
    sim = venue()
    sim.manual_order("buy", 100)
    rung = sim.manual_order("buy", 1, price=90)
    sim.deleverage(40)
    assert (sim.position(), rung.status) == (60, "open")
    sim.change_rules(delists_at=sim.clock.now() + 30_000, status="exits_only")
    assert cause(sim, "buy", 1) == "exits_only"
    sim.close_bar(101)
    assert (sim.position(), rung.ended_by, sim.realised_profit) == (0, "delisting", 60)
    assert cause(sim, "buy", 1) == "not_trading"


def test_funding_falls_due_as_bars_pass_its_time():
    sim = venue(timeframe="4h", funding_rate="0.0001")
    sim.manual_order("buy", 10)
    sim.close_bar()
    assert sim.funding == 0
    sim.close_bar(110)
    assert sim.funding == Decimal("-0.11")


def test_observers_hear_each_step_and_who_ended_the_order():
    sim, heard = venue(), []
    sim.manual_order("buy", 1)
    sim.observe(lambda event: heard.append((event.kind, event.order.role, event.order.ended_by)))
    sim.manual_order("sell", 1, trigger=95, reduce_only=True)
    sim.manual_order("sell", 1, price=105, reduce_only=True)
    sim.trade_at(95)
    assert heard[2:] == [
        ("triggered", "stop", None),
        ("working", "stop", None),
        ("filled", "stop", "fill"),
        ("ended", "stop", "fill"),
        ("ended", "limit_exit", "reduce_only"),
    ]


@pytest.mark.parametrize("seed", range(30))
def test_the_books_balance_whatever_is_traded(seed):
    random = Random(seed)
    name, hedge = random.choice(("binanceusdm", "bybit")), random.random() < 0.5
    sim = Simulator(name, {"SOLUSDT": 100}, hedge=hedge, quirks=Quirks.draw(random), wall=lambda: 1.8e9)
    for _ in range(150):
        level = sim.price() + random.randint(-3, 3)
        terms = random.choice(({}, {"price": level}, {"trigger": level}, {"trigger": level, "price": level}))
        try:
            sim.manual_order(
                random.choice(("buy", "sell")), random.randint(1, 5), reduce_only=random.random() < 0.4, **terms
            )
        except Refused:
            sim.trade_at(random.randint(95, 105), gap=random.random() < 0.3, liquidity=random.choice((None, 2)))
    signed = [(fill.quantity if fill.order.side == "buy" else -fill.quantity, fill.price) for fill in sim.fills()]
    assert sim.position() == sum(size for size, _ in signed)
    unrealised = sum((sim.price() - position.entry_price) * position.size for position in sim.positions())
    assert abs(sim.realised_profit + unrealised - sum(size * (sim.price() - price) for size, price in signed)) < 1e-5
    assert sim.wallet == 10_000 + sim.realised_profit - sim.fees
    assert all(fill.closed == fill.quantity for fill in sim.fills() if fill.order.reducing)
    assert sim.engine.history.waiting_count == sum(order.waiting for order in sim.open_orders())
    for order in sim.open_orders():
        sim.cancel(order)
    sim.liquidate()
    assert sim.engine.account.available == sim.wallet
