"""livebot's side of the race, with the live runner's rules, the venue's rules and margin on."""

import cross
from harness.prices import prices
from rotation import rotation
from venue import TERMS
from workload import BALANCE, BARS, JOB, PATIENCE, RUNG_STEP, RUNGS, SIZE_USD, SYMBOLS, WARMUP, report

from livebot import Strategy, run_backtest
from livebot.backtest.account import BacktestSettings
from livebot.backtest.replay import replay
from livebot.backtest.runner import RunnerSpec
from livebot.data.dataset import Candles, SymbolData


class Ladder(Strategy):
    def on_bar(self, bar, ma, env):
        if env.get_bar_index() % PATIENCE == 1:
            env.cancel_all_orders()
            for rung in range(1, RUNGS + 1):
                price = bar.close * (1 - rung * RUNG_STEP)
                env.place_limit_order("buy", price, SIZE_USD, stop_loss=price * 0.98, take_profit=price * 1.01)


def dip():
    import talib

    class Dip(Strategy):
        warmup_bars = WARMUP

        def indicators(self, bars):
            atr = talib.ATR(bars.high, bars.low, bars.close, 14)
            return {"rsi": talib.RSI(bars.close, 14), "ema": talib.EMA(bars.close, 100), "atr": atr}

        def on_bar(self, bar, ma, env):
            rsi, ema, atr = env.get_indicator("rsi"), env.get_indicator("ema"), env.get_indicator("atr")
            if rsi < 40 and bar.close > ema and env.get_position() is None:
                env.open_long(SIZE_USD, stop_loss=bar.close - 10 * atr, take_profit=bar.close + 20 * atr)

    return Dip()


if JOB.startswith("portfolio"):
    symbols = int(JOB.partition("-")[2] or 100)
    report(rotation(symbols, BARS // symbols))
elif JOB == "symbols":
    data = {str(seed): SymbolData(Candles(*prices(BARS // SYMBOLS, seed)), terms=TERMS) for seed in range(SYMBOLS)}
    cast = [(cross.Cross(), RunnerSpec(symbol, "long", "1m")) for symbol in data]
    report(lambda: replay(cast, data, BacktestSettings(BALANCE)).metrics["trades"])
else:
    bars, strategy = Candles(*prices(BARS)), {"cross": cross.Cross, "ladder": Ladder, "indicators": dip}[JOB]()
    report(
        lambda: run_backtest(strategy, bars, direction="long", initial_balance=BALANCE, terms=TERMS).metrics["trades"]
    )
