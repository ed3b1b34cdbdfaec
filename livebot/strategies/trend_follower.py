"""Follows the crossings of two exponential averages behind a trailing stop. In the net direction it flips sides."""

from itertools import accumulate

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, Field, ValidationInfo, field_validator

from livebot import (
    Bar,
    BarColumns,
    Capabilities,
    MaValues,
    Position,
    Strategy,
    StrategyState,
    TradingEnv,
    TypedParameters,
)


class TrendFollower(Strategy):
    name = "Trend follower"
    version = "1.1"
    capabilities = Capabilities(order_kinds=("market",))

    class Params(TypedParameters):
        size_usd: float = Field(default=200, gt=0)
        fast: int = Field(default=12, ge=1)
        slow: int = Field(default=48, le=1000)
        atr_period: int = Field(default=14, ge=1, le=1000)
        trail_atrs: float = Field(default=3.0, gt=0)  # between the best price and the stop

        @field_validator("slow")
        @classmethod
        def longer_than_fast(cls, slow: int, info: ValidationInfo) -> int:
            if slow <= info.data.get("fast", 0):
                raise ValueError("must be longer than fast")
            return slow

    class State(StrategyState):
        model_config = ConfigDict(extra="ignore")  # version 1.0 saved its averages here

    params: Params

    @property
    def warmup_bars(self) -> int:
        # By then an exponential average has forgotten where it started. The ATR's weights fade half as fast.
        return 8 * max(self.params.slow, 2 * self.params.atr_period)

    def indicators(self, bars: BarColumns) -> dict[str, NDArray[np.float64]]:
        params, last_close = self.params, np.append(bars.close[0], bars.close[:-1])
        true_range = np.maximum(bars.high, last_close) - np.minimum(bars.low, last_close)
        return {
            "fast": smoothed(bars.close, 2 / (params.fast + 1)),
            "slow": smoothed(bars.close, 2 / (params.slow + 1)),
            "atr": smoothed(true_range, 1 / params.atr_period),
        }

    def on_bar(self, bar: Bar, ma: MaValues, env: TradingEnv) -> None:
        rising = env.get_indicator("fast") > env.get_indicator("slow")
        was_rising = env.get_indicator("fast", back=1) > env.get_indicator("slow", back=1)

        if rising != was_rising:
            env.close_all_positions("crossing")
            self._enter(rising, bar.close, env)
        elif position := env.get_position():
            self._trail(position, env)
        else:
            env.set_reason("Waiting for the averages to cross")

    def dashboard(self, env: TradingEnv) -> dict[str, float]:
        return {"fast": env.get_indicator("fast"), "slow": env.get_indicator("slow"), "ATR": env.get_indicator("atr")}

    def _enter(self, rising: bool, price: float, env: TradingEnv) -> None:
        if rising and env.direction != "short":
            env.open_long(self.params.size_usd, stop_loss=price - self._distance(price, env))
        elif not rising and env.direction != "long":
            env.open_short(self.params.size_usd, stop_loss=price + self._distance(price, env))

    def _trail(self, position: Position, env: TradingEnv) -> None:
        sign = 1 if position.side == "long" else -1
        stop = position.running_best - sign * self._distance(position.running_best, env)
        if position.stop_loss is None or sign * (stop - position.stop_loss) > 0:  # it only ever tightens
            env.set_stop_loss(position.id, stop, "trailing_stop")
        env.set_reason("Riding the trend")

    def _distance(self, price: float, env: TradingEnv) -> float:
        return min(self.params.trail_atrs * env.get_indicator("atr"), price / 2)


def smoothed(values: NDArray[np.float64], weight: float) -> NDArray[np.float64]:
    """An exponential average that needs no TA-Lib."""
    averages = accumulate(values.tolist(), lambda average, value: average + (value - average) * weight)
    return np.fromiter(averages, np.float64)
