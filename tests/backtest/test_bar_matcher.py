"""The matcher by itself. tests/paper/test_parity.py holds its two callers against each other."""

from livebot import Bar
from livebot.matching.bar_matcher import match_bar
from livebot.matching.resting_orders import RestingOrder, RestingOrders

UP, DOWN = Bar(0, 100, 103, 96, 102, 1), Bar(0, 100, 103, 96, 99, 1)


def order(purpose, price, *, below):
    return RestingOrder(f"{purpose} {price}", purpose, price, below)


def fills(bar, *orders):
    resting, seen = list(orders), []
    for price, filling in match_bar(bar, lambda: RestingOrders(resting)):
        seen += [(price, *(each.order for each in filling))] if filling else []
        resting[:] = [each for each in resting if each not in filling]
    return seen


def test_without_exits_a_bar_that_closed_up_sees_its_low_first():
    entries = order("entry", 98, below=True), order("entry", 101, below=False)
    assert fills(UP, *entries) == [(98, "entry 98"), (101, "entry 101")]
    assert fills(DOWN, *entries) == [(101, "entry 101"), (98, "entry 98")]


def test_a_stop_comes_before_a_take_profit_however_the_bar_closed():
    exits = order("take_profit", 101, below=False), order("stop", 97, below=True)
    assert fills(UP, *exits)[0] == fills(DOWN, *exits)[0] == (97, "stop 97")


def test_a_gap_fills_entries_as_it_passed_them_and_then_stops():
    orders = order("stop", 100.5, below=True), order("entry", 101, below=True), order("entry", 102, below=True)
    assert fills(UP, *orders) == [(100, "entry 102", "entry 101", "stop 100.5")]


def test_orders_at_one_price_fill_oldest_first_and_a_discarded_one_never():
    resting = RestingOrders()
    for name in "abcd":
        resting.put(name, RestingOrder(name, "entry", 99, True))
    resting.discard("b")
    resting.put("a", resting.get("a"))
    assert [each.order for each in resting.filling_at(99)] == ["c", "d", "a"]
