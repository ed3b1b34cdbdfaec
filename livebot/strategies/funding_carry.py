"""Takes the side that is paid funding, unless the 4-hour trend runs against it. Needs the `ta` extra."""

from math import isnan
from typing import Literal

import numpy as np
import talib
from numpy.typing import NDArray
from pydantic import Field

from livebot import Bar, BarColumns, Capabilities, MaValues, Strategy, TradingEnv, TypedParameters


class FundingCarry(Strategy):
    name = "Funding carry"
    version = "1.0"
    capabilities = Capabilities(order_kinds=("market",))
    required_series = ("funding",)
    allowed_resolutions = ("1m", "5m", "15m", "30m", "1h")

    class Params(TypedParameters):
        equity_pct: float = Field(default=2.0, gt=0, le=100)  # the size of a position
        min_rate_pct: float = Field(default=0.02, gt=0)  # the average of the last three settlements
        trend_period: int = Field(default=30, ge=2, le=250)  # of the 4-hour EMA
        stop_atrs: float = Field(default=2.0, gt=0)  # 4-hour ATRs

    params: Params

    @property
    def required_timeframes(self) -> dict[str, int]:
        return {"4h": 16 * self.params.trend_period}  # by when the ATR has forgotten where it started

    def indicators(self, bars: BarColumns) -> dict[str, NDArray[np.float64]]:
        if bars.resolution != "4h":
            return {}
        period = self.params.trend_period
        atr = talib.ATR(bars.high, bars.low, bars.close, period)
        return {"close": bars.close, "trend": talib.EMA(bars.close, period), "atr": atr}

    def on_bar(self, bar: Bar, ma: MaValues, env: TradingEnv) -> None:
        rates = env.get_recent_funding_rates(3)
        if not rates:
            env.set_reason("No funding rate is known yet")
            return
        rate_pct = sum(rates) / len(rates) * 100
        paid: Literal["long", "short"] = "short" if rate_pct > 0 else "long"
        env.set_reason(f"Funding averages {rate_pct:+.4f}%")

        if position := env.get_position():
            if position.side != paid:
                env.close_position(position.id, "funding_turned")
        elif abs(rate_pct) >= self.params.min_rate_pct and env.direction in (paid, "net", None):
            self._enter_with_the_trend(paid, bar.close, env)

    def _enter_with_the_trend(self, side: Literal["long", "short"], price: float, env: TradingEnv) -> None:
        close, trend, atr = (env.get_indicator(name, "4h") for name in ("close", "trend", "atr"))
        if isnan(atr):
            env.set_reason(f"The trend needs over {self.params.trend_period} 4-hour bars")
            return
        distance = min(self.params.stop_atrs * atr, price / 2)
        size_usd = env.get_equity() * self.params.equity_pct / 100

        if side == "long" and min(price, close) > trend:
            env.open_long(size_usd, stop_loss=price - distance)
        elif side == "short" and max(price, close) < trend:
            env.open_short(size_usd, stop_loss=price + distance)
        else:
            env.set_reason(f"Funding pays the {side} side, but the 4-hour trend is against it")
