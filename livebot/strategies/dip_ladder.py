"""Buys a dip in steps, and takes its profit a fixed distance above the average entry."""

from pydantic import Field

from livebot import (
    Bar,
    Capabilities,
    FilledOrder,
    InvalidConfig,
    MaValues,
    Strategy,
    StrategyState,
    Trade,
    TradingEnv,
    TypedParameters,
)


class DipLadder(Strategy):
    name = "Dip ladder"
    version = "1.0"
    capabilities = Capabilities(sides=("long",), order_kinds=("limit",))

    class Params(TypedParameters):
        size_usd: float = Field(default=200, gt=0)  # of each rung
        rungs: int = Field(default=3, ge=1, le=50)
        step_pct: float = Field(default=0.5, gt=0)  # between rungs
        take_profit_pct: float = Field(default=1.0, gt=0)  # above the average entry
        stop_pct: float = Field(default=3.0, gt=0, lt=100)  # below the average entry
        patience_bars: int = Field(default=30, ge=1)  # before an untouched ladder moves to the price

    class State(StrategyState):
        ladders: int = 0
        net_pnl: float = 0.0

    params: Params
    state: State

    def validate_config(self, params: Params) -> None:
        depth = params.rungs * params.step_pct
        if depth >= 50:
            raise InvalidConfig(f"strategy.params.step_pct: the last rung would be {depth:g}% down. Keep it under 50")

    def on_bar(self, bar: Bar, ma: MaValues, env: TradingEnv) -> None:
        if held := env.get_net_position():
            env.set_reason(f"Holding from an average of {held.entry_price:.6g}")
            return
        rungs = env.get_pending_order_list()
        if not rungs or env.get_bar_index() - rungs[0].created_at_bar >= self.params.patience_bars:
            self._place_ladder(bar.close, env)
        env.set_reason("Waiting for a dip")

    def on_order_fill(self, order: FilledOrder, env: TradingEnv) -> None:
        if order.is_entry and (held := env.get_net_position()):
            # The positions share their levels, so they leave together, and the rest of the ladder goes with them.
            for position in env.get_position_list():
                env.set_stop_loss(position.id, self._stop_below(held.entry_price))
                env.set_take_profit(position.id, held.entry_price * (1 + self.params.take_profit_pct / 100))

    def on_position_closed(self, trade: Trade, env: TradingEnv) -> None:
        self.state.net_pnl += trade.net_pnl

    def dashboard(self, env: TradingEnv) -> dict[str, float]:
        return {"ladders": self.state.ladders, "net profit": round(self.state.net_pnl, 2)}

    def _place_ladder(self, top: float, env: TradingEnv) -> None:
        self.state.ladders += 1
        env.cancel_all_orders()
        for index in range(self.params.rungs):
            price = top * (1 - (index + 1) * self.params.step_pct / 100)
            # A stop given with the order covers its fill without waiting for this code.
            env.place_limit_order("buy", price, self.params.size_usd, stop_loss=self._stop_below(price))

    def _stop_below(self, price: float) -> float:
        return price * (1 - self.params.stop_pct / 100)
