from itertools import permutations

import numpy as np
import pytest
from pytest import approx

from livebot import PortfolioStrategy, RiskLimits, run_backtest
from livebot.backtest.account import BacktestSettings
from livebot.backtest.portfolio_replay import replay_portfolio
from livebot.backtest.runner import RunnerSpec
from livebot.data.dataset import Candles, SymbolData
from livebot.data.timerange import TimeRange
from livebot.errors import UserError
from livebot.strategies.momentum_rotation import MomentumRotation
from livebot.strategies.pairs_trade import PairsTrade
from livebot.testing import START, PortfolioTester, make_bars
from ports.rules import MarketRules, exact
from ports.terms import MarketTerms
from tests.support.dice import Dice, EachSymbol
from tests.support.parity import random_bars
from tests.support.portfolio import BTC, ETH, SOL, SYMBOLS, Scripted, pair

MINUTE, DAY = 60_000, 86_400_000
FLAT = dict.fromkeys(SYMBOLS, 100)
FREE = {"maker_rate": 0, "taker_rate": 0}


def played(script, *closes, on=None, **settings):
    run = PortfolioTester(Scripted(script, on), SYMBOLS, **FREE | settings)
    for each in closes or [FLAT]:
        run.bars(each)
    return run


def sizes(run):
    sign = {"long": 1, "short": -1}
    return {symbol: sum(p.size_usd * sign[p.side] for p in held) for symbol, held in run.positions.items()}


def heard(run):
    return run.strategy.state.heard


def walk(seed, count=300, timeframe="1m"):
    return make_bars([(bar.open, bar.high, bar.low, bar.close) for bar in random_bars(seed, count)], timeframe)


def test_one_instance_hears_each_close_once_and_each_hook_names_its_symbol():
    run = played({0: pair()}, FLAT, FLAT | {ETH: 111})
    assert run.strategy.state.shown == [list(SYMBOLS)] * 2
    assert heard(run) == [["entry", BTC], ["entry", ETH], ["stop", ETH], ["closed", ETH, "stop_loss"]]


def test_the_result_is_the_same_in_any_order_of_symbols_even_where_a_limit_chooses():
    bars = {symbol: walk(seed, timeframe="1d") for seed, symbol in enumerate(SYMBOLS)}
    results = [
        run_backtest(
            MomentumRotation(),
            {symbol: bars[symbol] for symbol in order},
            "1d",
            params={"lookback_bars": 5, "stop_pct": 0.5},
            limits=RiskLimits(max_open_symbols=2),
        )
        for order in permutations(SYMBOLS)
    ]
    assert len(results[0].trades) > 20 and any(event.type == "market_entry_rejected" for event in results[0].events)
    assert all((each.trades, list(each.equity)) == (results[0].trades, list(results[0].equity)) for each in results)


@pytest.mark.parametrize("limits", [RiskLimits(max_total_usd=1500), RiskLimits(max_open_symbols=1)])
def test_a_group_that_passes_a_limit_only_as_a_whole_is_refused_whole(limits):
    run = played({0: lambda p: (pair()(p), p[SOL].open_long(1000))}, limits=limits)
    assert sizes(run) == {SOL: 1000} and not run.trades
    assert [each[:2] for each in heard(run)] == [["rejected", BTC], ["rejected", ETH], ["entry", SOL]]
    assert f"entry on {ETH} was refused" in heard(run)[0][2]


def test_a_leg_that_the_venue_refuses_has_the_other_unwound():
    run = played({0: pair(6000)}, leverage=1)
    assert not run.positions
    assert [(trade.symbol, trade.exit_reason) for trade in run.trades] == [(BTC, "group_unwound")]
    assert [event.data["symbols"] for event in run.events if event.type == "group_unwound"] == [[BTC, ETH]]


def test_a_resting_leg_is_cancelled_when_the_other_is_refused():
    def step(portfolio):
        with portfolio.group():
            portfolio[BTC].place_limit_order("buy", 95, 1000)
            portfolio[ETH].place_limit_order("sell", 99, 1000, post_only=True)

    run = played({0: step}, FLAT, FLAT | {BTC: 90})
    assert not run.positions and not run.trades and [each[0] for each in heard(run)] == ["rejected"] * 2


def test_a_group_takes_one_entry_a_symbol():
    with pytest.raises(ValueError, match="one entry on each symbol"):
        played({0: pair(short=BTC)})


def test_reductions_make_room_whatever_the_order_of_the_commands():
    def swap(portfolio):
        portfolio[BTC].open_long(1000)
        portfolio[SOL].close_all_positions()

    run = played({0: lambda p: p[SOL].open_long(1000), 1: swap}, FLAT, FLAT, limits=RiskLimits(max_open_symbols=1))
    assert sizes(run) == {BTC: 1000}


def test_rebalance_trims_adds_flips_and_closes():
    script = {
        0: lambda p: p.rebalance({BTC: 1000, ETH: 1000, SOL: 1000}),
        1: lambda p: p.rebalance({"BTCUSDT": 400, ETH: -500}, stop_loss_pct=5),
        2: lambda p: p.rebalance({BTC: 900, ETH: -520}, tolerance_pct=5),
    }
    run = played(script, FLAT, FLAT)
    assert sizes(run) == approx({BTC: 400, ETH: -500}) and run.positions[ETH][0].stop_loss == approx(105)
    run.bars(FLAT | {BTC: 150})
    assert sizes(run) == approx({BTC: 400 + 300, ETH: -500})
    assert {trade.exit_reason for trade in run.trades} == {"rebalance"}


@pytest.mark.parametrize("change", [-19, -4, 4, 19, 24])
def test_rebalance_skips_what_the_venue_would_refuse(change):
    rules = MarketRules(BTC, *map(exact, (0.01, 0.05, 0.05, 21, 1e6, 1e6)))
    script = {0: lambda p: p.rebalance({BTC: 1000}), 1: lambda p: p.rebalance({BTC: 1000 + change})}
    run = played(script, FLAT, FLAT, terms={BTC: MarketTerms(rules)})
    assert sizes(run) == approx({BTC: 1000}) and not run.events


@pytest.mark.parametrize("targets", [{BTC: float("nan")}, {BTC: 1, "BTCUSDT": 2}, {"XRPUSDT": 1}])
def test_rebalance_refuses_targets_that_make_no_sense(targets):
    with pytest.raises((ValueError, KeyError)):
        played({0: lambda p: p.rebalance(targets)})


def test_a_callback_sees_no_other_symbol_ahead_and_trades_it_at_the_close():
    seen = []

    def leave(symbol, portfolio):
        seen.append((portfolio[BTC].get_current_bar().close, portfolio[BTC].get_position().pnl))
        portfolio[BTC].close_all_positions("hedge gone")

    run = played({0: pair()}, FLAT, {BTC: 105, ETH: 115, SOL: 100}, on={"stop": leave})
    assert seen == [(100, 0)]
    assert [(trade.symbol, trade.exit_price) for trade in run.trades] == [(ETH, 110), (BTC, 105)]


class Momentum(Scripted):
    def indicators(self, bars):
        return {"close": bars.close}


def test_a_missing_bar_reads_as_missing_takes_no_entry_and_is_left_at_the_next_price():
    seen = []

    def act(portfolio):
        seen.append((portfolio.symbols, portfolio.missing, portfolio[BTC].get_indicator("close")))
        portfolio.rebalance({})
        assert portfolio.held == [BTC]
        portfolio[BTC].close_all_positions()
        portfolio[BTC].open_long(100)

    btc = make_bars([100, 100, (93, 95, 93, 95), 95])
    strategy = Momentum({0: pair(), 1: act, 2: lambda p: seen.append(p[BTC].get_indicator("close"))})
    result = run_backtest(strategy, {BTC: [btc[0], *btc[2:]], ETH: make_bars([100] * 4)})
    assert seen[0][:2] == ((ETH,), (BTC,)) and np.isnan(seen[0][2]) and seen[1] == 95
    assert ["rejected", BTC, "the symbol's bar is missing"] in strategy.state.heard
    assert [(trade.symbol, trade.exit_price) for trade in result.trades] == [(ETH, 100), (BTC, 93)]


def test_symbols_join_once_warm_and_one_whose_data_ends_is_closed():
    strategy = Scripted({0: lambda p: p[BTC].open_long(100)}, warmup=2)
    bars = {BTC: make_bars([100] * 4), ETH: make_bars([100] * 6), SOL: make_bars([100] * 4, start=START + 2 * MINUTE)}
    result = run_backtest(strategy, bars)
    assert strategy.state.shown == [[BTC, ETH], [BTC, ETH], [ETH, SOL], [ETH, SOL]]
    assert strategy.state.heard[-1] == ["closed", BTC, "end_of_data"] and len(result.equity) == 6


def test_a_symbol_that_leaves_the_universe_stays_until_it_is_flat():
    leaving = []
    script = {0: lambda p: p[BTC].open_long(100), 2: lambda p: (leaving.append(p.leaving), p[BTC].open_long(100))}
    strategy = Scripted(script | {3: lambda p: p.rebalance({})})
    bars = Candles.of(make_bars([100] * 5))
    chosen = {BTC: TimeRange(START, START + 2 * MINUTE), ETH: TimeRange(START + 2 * MINUTE)}
    data = {symbol: SymbolData(bars).following((span,)) for symbol, span in chosen.items()}
    result = replay_portfolio(strategy, RunnerSpec("", "net", "1m"), data, BacktestSettings())
    assert strategy.state.shown == [[BTC], [BTC], [BTC, ETH], [BTC, ETH], [ETH]] and leaving == [(BTC,)]
    assert [each[0] for each in strategy.state.heard] == ["entry", "rejected", "closed"] and len(result.trades) == 1


@pytest.mark.parametrize("seed", range(3))
def test_a_portfolio_of_one_symbol_trades_and_pays_funding_as_a_runner_does(seed):
    bars, params = walk(seed), {"seed": seed, "manner": "reckless"}
    funding = [(bar.time, 0.001) for bar in bars[::7]]
    alone = run_backtest(Dice(), bars, direction="net", params=params, symbol=ETH, funding=funding)
    within = run_backtest(EachSymbol(), {ETH: {"bars": bars, "funding": funding}}, params=params)
    assert len(alone.trades) > 20 and within.trades == alone.trades
    assert list(within.equity) == approx(list(alone.equity))


def test_the_daily_loss_limit_closes_every_symbol():
    run = played({0: pair(5000)}, FLAT, FLAT | {BTC: 95}, limits=RiskLimits(max_daily_loss_pct=2))
    assert [trade.exit_reason for trade in run.trades] == ["daily_loss_limit"] * 2


def test_callbacks_that_answer_each_other_across_symbols_are_refused():
    on = {
        "entry": lambda symbol, p: p[symbol].close_all_positions(),
        "closed": lambda symbol, p: p[ETH if symbol == BTC else BTC].open_long(1),
    }
    strategy = Scripted({0: lambda p: p[BTC].open_long(1)}, on)
    strategy._hear = lambda kind, symbol, portfolio, *more: on[kind](symbol, portfolio)
    with pytest.raises(UserError, match="rounds of callbacks"):
        run_backtest(strategy, {BTC: make_bars([100]), ETH: make_bars([100])}, **FREE)


def test_a_portfolio_without_on_bars_is_refused():
    class Empty(PortfolioStrategy):
        def on_bar(self, bar, ma, env): ...

    with pytest.raises(UserError, match="has no on_bars"):
        PortfolioTester(Empty(), SYMBOLS)


def test_the_rotation_holds_the_best_and_changes_on_mondays():
    closes = {BTC: [100 + day for day in range(16)], ETH: [100] * 8 + [150 + day for day in range(8)], SOL: [90] * 16}
    bars = {symbol: make_bars(each, "1d") for symbol, each in closes.items()}  # from a Monday
    trades = run_backtest(MomentumRotation(), bars, "1d", params={"hold": 1, "lookback_bars": 6}).trades
    assert [(trade.symbol, (trade.entry_time - START) / DAY) for trade in trades] == [(BTC, 7), (ETH, 14)]
    assert trades[0].size_usd == approx(2000) and trades[0].exit_time == trades[1].entry_time


def test_the_rotation_tries_a_refused_entry_again_at_the_next_close():
    run = PortfolioTester(MomentumRotation(), [BTC], "1d", params={"lookback_bars": 1})
    run.bars({BTC: 100})
    run.portfolio[BTC].tearing_down = True  # which refuses entries
    run.bars({BTC: 101})
    assert not run.positions
    run.portfolio[BTC].tearing_down = False
    run.bars({BTC: 102})
    assert [held.entry_price for held in run.positions[BTC]] == [102]


def test_the_pair_is_opened_together_and_closed_together():
    def trades(*eth):
        run = PortfolioTester(PairsTrade(), [BTC, ETH], params={"window_bars": 10})
        for close in [100, 100.1] * 5 + [103, *eth]:
            run.bars({BTC: 100, ETH: close})
        return [(trade.symbol, trade.side, trade.exit_reason) for trade in run.trades][:2]

    assert trades(100) == [(BTC, "long", "converged"), (ETH, "short", "converged")]
    assert trades(120) == [(ETH, "short", "stop_loss"), (BTC, "long", "other_leg_closed")]
