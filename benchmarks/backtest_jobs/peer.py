"""backtesting.py's side of the race. Its averages are vectorised, and its progress bar is off."""

import backtesting.backtesting
import pandas as pd
from backtesting import Backtest, Strategy
from harness.prices import prices
from workload import BALANCE, BARS, CSV, FEE, JOB, PATIENCE, RUNG_STEP, RUNGS, SIZE_USD, SYMBOLS, WARMUP, report

backtesting.backtesting._tqdm = lambda steps, **_: steps


class Cross(Strategy):
    def init(self):
        closes = pd.Series(self.data.Close)
        self.above = (closes.rolling(25).mean() > closes.rolling(100).mean()).to_numpy() | (closes.index < 99)
        self.crossed = self.I(lambda: self.above & ~pd.Series(self.above).shift(fill_value=True).to_numpy())

    def next(self):
        if self.crossed[-1] and not self.position:
            close = self.data.Close[-1]
            self.buy(size=max(SIZE_USD // close, 1), sl=close * 0.98, tp=close * 1.04)


class Ladder(Strategy):
    def init(self):
        pass

    def next(self):
        if (len(self.data) - 1) % PATIENCE == 1:
            for order in self.orders:
                if not order.is_contingent:
                    order.cancel()
            close = self.data.Close[-1]
            for rung in range(1, RUNGS + 1):
                price = close * (1 - rung * RUNG_STEP)
                self.buy(size=max(SIZE_USD // price, 1), limit=price, sl=price * 0.98, tp=price * 1.01)


def dip():
    import talib

    class Dip(Strategy):
        def init(self):
            data = self.data
            self.rsi, self.ema = self.I(talib.RSI, data.Close, 14), self.I(talib.EMA, data.Close, 100)
            self.atr = self.I(talib.ATR, data.High, data.Low, data.Close, 14)

        def next(self):
            rsi, ema, atr = self.rsi[-1], self.ema[-1], self.atr[-1]
            if rsi < 40 and (close := self.data.Close[-1]) > ema and not self.position and len(self.data) > WARMUP:
                self.buy(size=max(SIZE_USD // close, 1), sl=close - 10 * atr, tp=close + 20 * atr)

    return Dip


def frame(time, *columns):
    names = ["Open", "High", "Low", "Close", "Volume"]
    return pd.DataFrame(dict(zip(names, columns, strict=True)), index=pd.to_datetime(time, unit="ms"))


def trades(bars, strategy=Cross):
    run = Backtest(bars, strategy, cash=BALANCE, commission=FEE, trade_on_close=True, finalize_trades=True)
    return int(run.run()["# Trades"])


if JOB == "file":
    report(lambda: trades(frame(*(column.to_numpy() for _, column in pd.read_csv(CSV).items()))))
elif JOB == "symbols":  # it has no shared balance, so it takes the symbols one by one
    frames = [frame(*prices(BARS // SYMBOLS, seed)) for seed in range(SYMBOLS)]
    report(lambda: sum(map(trades, frames)))
else:
    bars, strategy = frame(*prices(BARS)), dip() if JOB == "indicators" else Ladder if JOB == "ladder" else Cross
    report(lambda: trades(bars, strategy))
