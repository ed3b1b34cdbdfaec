import itertools

import numpy as np
import pytest

from livebot import Bar, PaperStrategyRunner, Strategy, run_backtest
from livebot.backtest import equity_log


class InAndOut(Strategy):
    warmup_bars = 9

    def init(self, env):
        env.open_long(500)

    def on_bar(self, bar, ma, env):
        if env.get_bar_index() % 23 == 5:
            env.close_all_positions()
        elif env.get_bar_index() % 11 == 0:
            env.open_long(300, stop_loss=bar.close * 0.99)
            env.place_limit_order("buy", bar.close * 0.995, 200, take_profit=bar.close)


@pytest.mark.parametrize("direction", [None, "long"])
@pytest.mark.parametrize("at_once", [1, 7, 1_000])
def test_equity_from_the_log_is_that_of_a_run_fed_bar_by_bar(direction, at_once, monkeypatch):
    monkeypatch.setattr(equity_log, "_BARS_AT_ONCE", at_once)
    closes = (100 * np.exp(np.random.default_rng(1).normal(0, 0.005, 301).cumsum())).tolist()
    bars = [
        Bar(index * 60_000, first, max(first, last), min(first, last), last, 1.0)
        for index, (first, last) in enumerate(itertools.pairwise(closes))
    ]
    fed = PaperStrategyRunner(InAndOut(), direction=direction)
    for bar in bars:
        fed.feed_closed_bar(bar)

    result = run_backtest(InAndOut(), bars, direction=direction)

    assert len(result.trades) > 20
    assert list(result.equity)[InAndOut.warmup_bars :] == fed.result().equity[InAndOut.warmup_bars :]
