"""Averages into a fall with growing rungs, and sells the bounce in steps that pay the maker's fee."""

from pydantic import Field

from livebot import (
    Bar,
    Capabilities,
    FilledOrder,
    InvalidConfig,
    MaValues,
    Strategy,
    TradingEnv,
    TypedParameters,
)


class DcaGrid(Strategy):
    name = "DCA grid"
    version = "1.0"
    capabilities = Capabilities(sides=("long",), order_kinds=("limit",))

    class Params(TypedParameters):
        size_usd: float = Field(default=200, gt=0)  # of the first rung
        size_factor: float = Field(default=1.25, ge=1, le=3)  # from each rung to the next
        rungs: int = Field(default=3, ge=1, le=20)
        step_pct: float = Field(default=0.6, gt=0)  # between rungs
        stop_pct: float = Field(default=2.0, gt=0)  # below the last rung
        exits: int = Field(default=2, ge=1, le=10)
        exit_step_pct: float = Field(default=0.5, gt=0)  # from the average entry to the first exit, and on to the next
        patience_bars: int = Field(default=30, ge=1)  # before an untouched grid moves to the price

    params: Params

    def validate_config(self, params: Params) -> None:
        depth = params.rungs * params.step_pct + params.stop_pct
        if depth >= 50:
            raise InvalidConfig(f"strategy.params.step_pct: the stop would be {depth:g}% down. Keep it under 50")

    def on_bar(self, bar: Bar, ma: MaValues, env: TradingEnv) -> None:
        if held := env.get_net_position():
            if not env.get_exit_order_list():  # they were refused, or the position was adopted
                self._place_exits(env)
            env.set_reason(f"Selling in steps above an average of {held.entry_price:.6g}")
            return
        rungs = env.get_pending_order_list()
        if not rungs or env.get_bar_index() - rungs[0].created_at_bar >= self.params.patience_bars:
            self._place_grid(bar.close, env)

    def on_order_fill(self, order: FilledOrder, env: TradingEnv) -> None:
        if order.is_entry:
            self._place_exits(env)

    def _place_grid(self, top: float, env: TradingEnv) -> None:
        params = self.params
        prices = [top * (1 - (index + 1) * params.step_pct / 100) for index in range(params.rungs)]
        sizes = [params.size_usd * params.size_factor**index for index in range(params.rungs)]
        if env.get_pending_order_list():
            env.cancel_all_orders()
        elif sum(sizes) > env.get_free_margin() * (env.get_market_info().leverage or 1):
            env.set_reason("Waiting for enough free margin for the whole grid")
            return
        # One stop for all rungs is one order on the exchange.
        stop = prices[-1] - top * params.stop_pct / 100
        for price, size in zip(prices, sizes, strict=True):
            env.place_limit_order("buy", price, size, stop_loss=stop)
        env.set_reason("Waiting for a dip")

    def _place_exits(self, env: TradingEnv) -> None:
        """Each fill moves the average entry, so all exits are placed anew."""
        for order in env.get_exit_order_list():
            env.cancel_order(order.id)
        if held := env.get_net_position():
            market = env.get_market_info()
            smallest = max(market.min_quantity, market.step)
            exits = max(min(self.params.exits, int(held.quantity / smallest)), 1) if smallest else self.params.exits
            for step in range(1, exits + 1):
                price = held.entry_price * (1 + step * self.params.exit_step_pct / 100)
                env.place_exit_order(price, 1 / exits, reason=f"exit_{step}")
