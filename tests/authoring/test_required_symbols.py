"""A strategy reads other symbols, and another timeframe at its close, in backtests and unit tests."""

from math import isnan
from types import ModuleType

import pytest

from livebot import InvalidConfig, Series, Strategy, run_backtest
from livebot.data.download import series_needed
from livebot.strategy.adapter import strategy_of
from livebot.strategy.calls import StrategyInfo
from livebot.testing import START, StrategyTester, make_bars
from tests.support.commands import commands

BTC, ETH = "BTC/USDT:USDT", "ETH/USDT:USDT"


def reading(read, **declared):
    class Reader(Strategy):
        required_symbols = {"BTCUSDT": 2}  # noqa: RUF012

        def init(self, env):
            self.seen = []

        def indicators(self, bars):
            return {"double": bars.close * 2}

        def on_bar(self, bar, ma, env):
            self.seen.append(read(env))

    return type("Reader", (Reader,), declared)()


def without(bars, index):
    return bars[:index] + bars[index + 1 :]


def test_the_current_bar_of_another_symbol_is_the_one_that_closed_with_its_own():
    def read(env):
        earlier = [bar.close for bar in env.get_history(5, symbol=BTC)]
        return env.get_current_bar("BTCUSDT").close, earlier, env.get_indicator("double", symbol=BTC)

    strategy = reading(read)
    run_backtest(strategy, make_bars([1, 2], start=START + 60_000), symbols={BTC: make_bars([10, 20, 30, 40])})
    assert strategy.seen == [(20, [10], 40), (30, [10, 20], 60)]


def test_a_missing_bar_never_reads_as_the_one_before_it():
    def read(env):
        values = env.get_indicator("double", symbol=BTC), env.get_ma_values(symbol=BTC).ma25
        before = env.get_history(1, symbol=BTC), env.get_indicator("double", symbol=BTC, back=1)
        return env.get_current_bar(BTC), env.get_oi_close(symbol=BTC), [*map(isnan, values)], before

    strategy, btc = reading(read), make_bars([10, 20, 30])
    given = {"bars": without(btc, 1), "aux": {"oi": {bar.time: 7 for bar in btc}}}
    result = run_backtest(strategy, make_bars([1, 2, 3]), symbols={BTC: given})
    assert strategy.seen[1] == (None, None, [True, True], ([btc[0]], 20))
    assert strategy.seen[2][:2] == (btc[2], 7)
    assert "has no bar at 1 of 3 closes" in result.warnings[0]


@pytest.mark.parametrize("direction", [None, "long"])
def test_a_missing_bar_holds_back_entries_but_not_exits(direction):
    tester = StrategyTester(reading(lambda env: (env.close_all_positions(), env.open_long(100))), direction=direction)
    tester.bar(100, symbols={BTC: 5})
    tester.bar(100)
    assert (len(tester.trades), tester.positions) == (1, [])
    assert any(f"bar of {BTC}" in str(event.data) for event in tester.drain_new_event_list())
    tester.bar(100, symbols={BTC: 5})
    assert len(tester.positions) == 1


def test_a_runner_may_read_its_own_symbol_but_no_undeclared_one():
    strategy = reading(lambda env: env.get_current_bar(BTC).close)
    run_backtest(strategy, make_bars([1, 2]), symbol="BTCUSDT")
    assert strategy.seen == [1, 2]
    with pytest.raises(ValueError, match="Declare it in required_symbols"):
        run_backtest(reading(lambda env: env.get_history(1, symbol=ETH)), make_bars([1]))
    with pytest.raises(InvalidConfig, match=r"required_symbols is wrong .*spot symbol"):
        run_backtest(reading(None, required_symbols={"BTC/USDT": 5}), make_bars([1]))


def test_a_closing_bar_comes_one_bar_before_the_history_has_it():
    def read(env):
        return (
            env.get_closing_bar("3m"),
            len(env.get_history(9, "3m")),
            env.get_indicator("double", "3m", at_close=True),
        )

    slow, declared = make_bars([7, 8], "3m"), {"required_symbols": {}, "required_timeframes": {"3m": 2}}
    strategy = reading(read, timeframes_at_close=("3m",), **declared)
    run_backtest(strategy, make_bars([1] * 6), timeframes={"3m": slow})
    assert strategy.seen[1][:2] == (None, 0)
    assert strategy.seen[2:] == [(slow[0], 0, 14), (None, 1, 14), (None, 1, 14), (slow[1], 1, 16)]
    with pytest.raises(ValueError, match="Add timeframes_at_close"):
        run_backtest(reading(read, **declared), make_bars([1]), timeframes={"3m": slow})


def test_the_function_style_declares_them_as_dependencies():
    module, seen = ModuleType("pair"), []
    module.data_dependencies = lambda params: [
        Series(2, symbol=BTC, aux=("oi",)),
        Series(1, "3m", symbol=BTC, at_close=True),
    ]
    module.decide = lambda ctx: seen.append([(s.values, s.complete, s.aux) for s in ctx.prices]) or ctx.decision()
    btc = make_bars([10, 20, 30, 40])
    given = {"bars": btc[:3], "aux": {"oi": {btc[2].time: 7}}, "timeframes": {"3m": make_bars([30], "3m")}}
    result = run_backtest(strategy_of(module, "pair")(), make_bars([1] * 4), direction="long", symbols={BTC: given})
    assert seen[1] == [([20, 30], True, {"oi": [None, 7]}), ([30], True, {})]
    assert seen[2] == [([], False, {"oi": []}), ([], False, {})]
    assert not any("declared" in warning for warning in result.warnings)


def test_a_download_fetches_them_with_their_timeframes():
    info = StrategyInfo("s", "1", required_timeframes={"1w": 5}, required_symbols={BTC: 2000})
    leads = {(each.symbol, each.timeframe): each.lead for each in series_needed([ETH], "1h", info)}
    assert leads[BTC, "1h"] > 2000 * 3_600_000 and (BTC, "1w") in leads


FOLLOWER = """
from livebot import Strategy

class Follower(Strategy):
    required_symbols = {"BTC/USDT:USDT": 1}
    required_timeframes = {"1w": 1}
    timeframes_at_close = ("1w",)

    def on_bar(self, bar, ma, env):
        if week := env.get_closing_bar("1w", "BTC/USDT:USDT"):
            env.open_long(week.close)
"""


@pytest.fixture
def livebot(tmp_path, monkeypatch, capfd):
    (tmp_path / "follower.py").write_text(FOLLOWER)
    run = commands(tmp_path, monkeypatch, capfd)
    return lambda *arguments, **config: run(*arguments, strategy={"path": "follower.py"}, **config)


def test_the_command_loads_a_symbol_that_is_only_read_and_its_weeks_end_on_sunday(livebot):
    status, printed, _ = livebot("backtest", "--json", symbols=["ETHUSDT"])
    assert status == 0 and printed.count('"size_usd":200.0') == 1  # BTC's close on Sunday, 7 January


def test_the_order_of_the_configs_symbols_changes_nothing(livebot):
    results = [
        livebot("backtest", "--json", symbols=symbols, risk={"max_open_symbols": 1})
        for symbols in (["ETHUSDT", "BTCUSDT"], ["BTCUSDT", "ETHUSDT"])
    ]
    assert results[0][:2] == results[1][:2] and results[0][1].count('"position_id"') == 1
