"""Sells into a pump that fresh leverage is driving: price, open interest and volume must all have jumped."""

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from livebot import Bar, BarColumns, Capabilities, FilledOrder, MaValues, Strategy, TradingEnv, TypedParameters


class OiShortLadder(Strategy):
    name = "Open-interest short ladder"
    version = "1.0"
    required_series = ("oi", "volume_24h")
    allowed_resolutions = ("5m", "15m", "30m", "1h", "4h")  # exchanges publish no finer open interest
    backtest_columns = ({"key": "oi", "label": "OI rise", "align": "right"},)

    class Params(TypedParameters):
        size_usd: float = Field(default=200, gt=0)  # of each rung
        rungs: int = Field(default=3, ge=1, le=20)
        step_pct: float = Field(default=0.5, gt=0, le=2)
        take_profit_pct: float = Field(default=1.5, gt=0, lt=100)  # below the average entry
        stop_pct: float = Field(default=2.0, gt=0)  # above the last rung
        lookback_bars: int = Field(default=12, ge=1, le=500)  # also how long an untouched ladder waits
        price_rise_pct: float = 1.0
        oi_rise_pct: float = 1.0
        volume_ratio: float = Field(default=1.5, ge=0)  # this bar's, to the average of the lookback
        min_turnover_usd: float = Field(default=10e6, ge=0)  # over 24 hours

    params: Params

    @property
    def warmup_bars(self) -> int:
        return self.params.lookback_bars

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(sides=("short",), order_kinds=("limit",), max_order_usd=self.params.size_usd)

    def indicators(self, bars: BarColumns) -> dict[str, NDArray[np.float64]]:
        lookback = self.params.lookback_bars
        earlier_close = np.append(np.full(lookback, np.nan), bars.close)[: len(bars)]
        mean_volume = np.convolve(bars.volume, np.ones(lookback))[: len(bars)] / lookback
        return {"rise_pct": (bars.close / earlier_close - 1) * 100, "mean_volume": mean_volume}

    def on_bar(self, bar: Bar, ma: MaValues, env: TradingEnv) -> None:
        if env.get_position():
            env.set_reason("Short, and waiting for the pump to fade")
        elif rungs := env.get_pending_order_list():
            if env.get_bar_index() - rungs[0].created_at_bar >= self.params.lookback_bars:
                env.cancel_all_orders()
        elif objection := self._objection(bar, env):
            env.set_reason(objection)
        else:
            params = self.params
            prices = [bar.close * (1 + rung * params.step_pct / 100) for rung in range(1, params.rungs + 1)]
            stop = prices[-1] * (1 + params.stop_pct / 100)
            for price in prices:
                env.place_limit_order("sell", price, params.size_usd, stop_loss=stop, post_only=True)
            env.set_reason("Selling into a pump")

    def on_order_fill(self, order: FilledOrder, env: TradingEnv) -> None:
        if order.is_entry and (held := env.get_net_position()):
            for position in env.get_position_list():
                env.set_take_profit(position.id, held.entry_price * (1 - self.params.take_profit_pct / 100))
            if (rise := self._oi_rise_pct(env)) is not None:
                env.set_position_display(order.position_id, {"oi": f"{rise:+.1f}%"})

    def _objection(self, bar: Bar, env: TradingEnv) -> str | None:
        """Why this is no pump to sell, if it is not."""
        params = self.params
        if not env.get_indicator("rise_pct") >= params.price_rise_pct:  # NaN is no jump either
            return "The price has not jumped"
        if bar.volume < params.volume_ratio * env.get_indicator("mean_volume", back=1):
            return "The volume is ordinary"
        rise, turnover = self._oi_rise_pct(env), env.get_volume_24h()
        if rise is None or turnover is None:
            return "Open interest or turnover is missing"
        if turnover < params.min_turnover_usd:
            return f"Too thin a market, at {turnover:,.0f} USD a day"
        if rise < params.oi_rise_pct:
            return f"Open interest moved {rise:+.1f}%, and {params.oi_rise_pct:+g}% is needed"
        return None

    def _oi_rise_pct(self, env: TradingEnv) -> float | None:
        now, earlier = env.get_oi_close(), env.get_aux_history("oi", self.params.lookback_bars)
        return (now / earlier[0] - 1) * 100 if now and earlier and earlier[0] else None
