"""A portfolio that ranks every symbol at every close, and holds the best tenth."""

import numpy as np
from harness.prices import prices
from venue import TERMS
from workload import BALANCE, LOOKBACK, ROTATE_EVERY

from livebot import PortfolioStrategy, run_backtest
from livebot.data.dataset import Candles


class Rotation(PortfolioStrategy):
    warmup_bars = LOOKBACK

    def indicators(self, bars):
        momentum = np.full(len(bars.close), np.nan)
        momentum[LOOKBACK:] = bars.close[LOOKBACK:] / bars.close[:-LOOKBACK] - 1
        return {"momentum": momentum}

    def on_bars(self, portfolio):
        ranked = sorted(portfolio.symbols, key=lambda symbol: portfolio[symbol].get_indicator("momentum"))
        if portfolio.get_bar_index() % ROTATE_EVERY == 0:
            best = ranked[-len(ranked) // 10 :]
            portfolio.rebalance(dict.fromkeys(best, BALANCE / 2 / len(best)), stop_loss_pct=5, tolerance_pct=10)


def rotation(symbols, bars_each):
    """Returns the run to time, which gives its number of trades."""
    data = {f"S{seed}/USDT:USDT": Candles(*prices(bars_each, seed)) for seed in range(symbols)}
    return lambda: run_backtest(Rotation(), data, initial_balance=BALANCE, terms=TERMS).metrics["trades"]
