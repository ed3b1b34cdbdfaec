from pathlib import Path

import pytest

from livebot import Strategy
from livebot.testing import StrategyTester, make_bars
from tests.support.scripted import Scripted


class Carry(Strategy):
    def on_bar(self, bar, ma, env):
        env.emit_event("seen", [env.get_current_funding_rate(), env.get_oi_close(), env.get_volume_24h()])
        if not env.get_position():
            env.open_short(100, stop_loss=bar.close * 1.1)

    def on_external_command(self, command, env):
        env.place_limit_order("sell", command["price"], 100)


def test_a_tester_takes_a_strategy_through_made_up_bars():
    tester = StrategyTester(Carry(), direction="short")
    tester.bar(100)
    tester.bar(100, 105, 99, 101, funding=0.01, aux={"oi": 5}, volume_24h=7)
    assert [event.data for event in tester.drain_new_event_list()] == [[None, None, None], [0.01, 5, 7]]
    assert tester.drain_new_event_list() == []
    tester.send({"price": 108})
    assert ([each.side for each in tester.positions], [each.price for each in tester.orders]) == (["short"], [108])

    tester.teardown()
    tester.bars([101, 102])
    assert (tester.positions, tester.orders) == ([], [])
    assert [(trade.exit_reason, trade.funding) for trade in tester.trades] == [("teardown", 1)]


def test_an_impossible_bar_is_refused():
    with pytest.raises(ValueError, match="not an open, high, low and close"):
        make_bars([(100, 99, 101, 100)])


def test_the_example_in_the_manual_passes():
    page, names = (Path(__file__).parents[2] / "docs" / "unit-testing.md").read_text(), {}
    exec(page.split("```python")[1].split("```")[0], names)
    names["test_a_filled_rung_is_covered_and_leaves_with_a_profit"]()


def test_orders_from_a_call_that_raised_are_never_carried_out():
    tester = StrategyTester(Scripted(lambda env: (env.open_long(100), 1 / 0)), direction="long")
    with pytest.raises(ZeroDivisionError):
        tester.bar(100)
    with pytest.raises(RuntimeError, match="cannot go on"):
        tester.bar(101)
    assert tester.env.get_balance() == 10_000
