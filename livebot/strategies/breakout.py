"""Enters with a stop order just outside the recent range, and scales out twice on the way."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from pydantic import Field

from livebot import (
    Bar,
    BarColumns,
    Capabilities,
    FilledOrder,
    MaValues,
    Position,
    Strategy,
    StrategyState,
    TradingEnv,
    TypedParameters,
)


class Breakout(Strategy):
    name = "Breakout"
    version = "1.0"
    capabilities = Capabilities(order_kinds=("stop",))

    class Params(TypedParameters):
        size_usd: float = Field(default=600, gt=0)
        range_bars: int = Field(default=40, ge=2, le=1000)
        margin_pct: float = Field(default=0.05, gt=0, lt=10)  # beyond the range
        stop_pct: float = Field(default=1.0, gt=0, lt=50)  # also the gain that earns each scale-out

    class State(StrategyState):
        scale_outs: int = 0

    params: Params
    state: State

    @property
    def warmup_bars(self) -> int:
        return self.params.range_bars

    def indicators(self, bars: BarColumns) -> dict[str, NDArray[np.float64]]:
        def windows(prices: NDArray[np.float64]) -> NDArray[np.float64]:
            length = self.params.range_bars
            return sliding_window_view(np.append(np.full(length - 1, np.nan), prices), length)

        return {"high": windows(bars.high).max(axis=1), "low": windows(bars.low).min(axis=1)}

    def on_bar(self, bar: Bar, ma: MaValues, env: TradingEnv) -> None:
        if position := env.get_position():
            self._manage(position, bar.close, env)
        else:
            self._wait_for_breakout(bar.close, env)

    def on_order_fill(self, order: FilledOrder, env: TradingEnv) -> None:
        if order.is_entry:
            self.state.scale_outs = 0

    def _wait_for_breakout(self, price: float, env: TradingEnv) -> None:
        high, low = env.get_indicator("high"), env.get_indicator("low")
        # A net runner has orders on one side at a time, so it watches the nearer edge.
        upward = env.direction == "long" or (env.direction != "short" and price >= (high + low) / 2)
        sign, edge = (1, high) if upward else (-1, low)
        trigger = edge * (1 + sign * self.params.margin_pct / 100)
        resting = env.get_pending_order_list()
        if not resting or resting[0].price != trigger:
            env.cancel_all_orders()
            stop = trigger * (1 - sign * self.params.stop_pct / 100)
            env.place_stop_order("buy" if upward else "sell", trigger, self.params.size_usd, stop_loss=stop)
        env.set_reason(f"Waiting for a break of {trigger:.6g}")

    def _manage(self, position: Position, price: float, env: TradingEnv) -> None:
        sign = 1 if position.side == "long" else -1
        risk = position.entry_price * self.params.stop_pct / 100
        done = self.state.scale_outs
        if done < 2 and sign * (price - position.entry_price) >= (done + 1) * risk:
            # A third of the position, and then half of the rest. The stop follows one step behind.
            env.close_position(position.id, f"scale_out_{done + 1}", fraction=1 / (3 - done))
            env.set_stop_loss(position.id, position.entry_price + sign * done * risk, "locked_in")
            self.state.scale_outs += 1
        elif done == 2:
            stop = position.running_best - sign * 2 * risk
            if position.stop_loss is None or sign * (stop - position.stop_loss) > 0:
                env.set_stop_loss(position.id, stop, "trailing_stop")
        env.set_reason(f"In a breakout, with {self.state.scale_outs} of 2 scale-outs taken")
