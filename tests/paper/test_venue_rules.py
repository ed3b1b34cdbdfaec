"""Paper mode keeps the venue's rules as a backtest does, and a live bot shows the venue's own figures."""

from typing import ClassVar

import pytest
from pytest import approx

from livebot import Bar, MarketInfo, Strategy
from ports.exchange import SUPPORTED
from ports.terms import CONDITIONAL_LIMITS
from tests.support.exchange import open_on
from tests.support.parity import Setup
from tests.support.virtual_time import in_virtual_time


def doing(action):
    class Once(Strategy):
        warmup_bars = 2
        seen: ClassVar = []

        def on_bar(self, bar, ma, env):
            self.seen.append((env.get_market_info(), env.get_free_margin(), env.get_liquidation_price()))
            if env.get_bar_index() == 0:
                action(env)

    return Once


def flat(price):
    return Bar(0, price, price, price, price, 1)


def wick(low):
    return Bar(0, 2500, 2500, low, 2500, 1)


async def in_paper_and_backtest(setup, bars):
    (status,) = await setup.run(bars, "paper")
    result = await setup.backtest()
    assert setup.made("paper") == setup.predicted(result)
    return status, result


@in_virtual_time
async def test_an_entry_beyond_the_margin_is_refused(tmp_path):
    setup = Setup(doing(lambda env: env.open_long(200_000)), tmp_path, history=20, leverage=2)
    status, result = await in_paper_and_backtest(setup, [flat(2500), flat(2600)])
    [refusal] = [event for event in setup.notebooks["paper"].events if event.type == "market_entry_rejected"]
    assert result.events[0].data["reason"] in refusal.data["reason"]
    assert (status.equity, status.margin_used_pct) == (10_000, 0)


@pytest.mark.parametrize(("isolated", "left"), [(False, 0), (True, 10_000 - 7_500 - 60)])
@in_virtual_time
async def test_a_position_is_liquidated(tmp_path, isolated, left):
    setup = Setup(doing(lambda env: env.open_long(150_000)), tmp_path, history=20, leverage=20, isolated=isolated)
    status, result = await in_paper_and_backtest(setup, [flat(2500), wick(2450), wick(2200), flat(2500)])
    assert [trade.exit_reason for trade in result.trades] == ["liquidation"]
    assert (status.balance, result.final_balance, status.runners[0].positions) == (approx(left), approx(left), [])


@pytest.mark.parametrize(("terms", "filled"), [({"resting_rungs": 3}, 6), ({"venue": "bybit"}, 9)])
@in_virtual_time
async def test_only_the_rungs_that_would_rest_fill(tmp_path, terms, filled):
    def ladder(env):
        for price in range(2499, 2479, -1):
            env.place_limit_order("buy", price, 100, stop_loss=price - 100)

    setup = Setup(doing(ladder), tmp_path, history=20, **terms)
    (status,) = await setup.run([flat(2500), wick(2470), wick(2470)], "paper")
    predicted = [trade.entry_price for trade in (await setup.backtest()).trades]
    assert [position.entry_price for position in status.runners[0].positions] == predicted
    assert len(predicted) == filled


@pytest.mark.parametrize("venue", ["binanceusdm", "bybit"])
@in_virtual_time
async def test_a_strategy_reads_the_same_margin_in_every_mode(tmp_path, venue):
    strategy, readings = doing(lambda env: env.open_long(40_000, stop_loss=2400)), {}
    for mode in ("paper", "live"):
        (tmp_path / mode).mkdir()
        setup = Setup(strategy, tmp_path / mode, history=20, leverage=5, venue=venue)
        (status,) = await setup.run([flat(2500)] * 8, mode)
        readings[mode] = [strategy.seen[1], strategy.seen[-1]]  # carried forward, and then read afresh
        assert (status.margin_used_pct, status.runners[0].leverage) == (approx(80, abs=1), 5)
        assert status.runners[0].liquidation_price == approx(1885, rel=0.003)
        strategy.seen.clear()
    await setup.backtest()
    info, free, liquidation = strategy.seen[-1]
    assert info == MarketInfo(0.01, info.step, info.step, info.min_notional, 5)
    for reading in (*readings["paper"], *readings["live"]):
        assert reading == (info, approx(free, abs=25), approx(liquidation, rel=0.003))


@pytest.mark.parametrize("venue", sorted(CONDITIONAL_LIMITS.keys() & set(SUPPORTED)))
@in_virtual_time
async def test_the_table_of_conditional_limits_agrees_with_the_venue(tmp_path, venue):
    async with open_on(Setup(Strategy, tmp_path, venue=venue, history=2).simulator()) as exchange:
        traits, limit = exchange.port.traits, CONDITIONAL_LIMITS[venue]
        assert (traits.conditional_slots, traits.slots_per_symbol) == (limit.orders, limit.per_symbol)
