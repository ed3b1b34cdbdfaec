"""A strategy file that does what `livebot send` tells it: `[["open_long", [200], {"stop_loss": 90}], ...]`."""

from livebot import Strategy, StrategyState, TypedParameters


class Obedient(Strategy):
    name = "Obedient"
    version = "1"
    warmup_bars = 5

    class Params(TypedParameters):
        label: str = "first"
        stop_on_fill: float | None = None

    class State(StrategyState):
        bars: int = 0
        fills: int = 0

    def on_bar(self, bar, ma, env):
        self.state.bars += 1

    def on_order_fill(self, order, env):
        self.state.fills += order.is_entry
        if order.is_entry and self.params.stop_on_fill:
            env.set_stop_loss(order.position_id, self.params.stop_on_fill)

    def on_external_command(self, command, env):
        for method, arguments, keywords in command:
            getattr(env, method)(*arguments, **keywords)

    def dashboard(self, env):
        return {"label": self.params.label, "version": self.version, **self.state.model_dump()}
