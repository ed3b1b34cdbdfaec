"""The job of venues.py: on each bar, the next step of the order path."""

from livebot import Strategy, StrategyState


class Steps(Strategy):
    warmup_bars = 0

    class State(StrategyState):
        bars: int = 0

    def on_bar(self, bar, ma, env):
        match self.state.bars % 7:
            case 0:
                env.place_limit_order("buy", bar.close * 0.99, 99)
            case 1:
                env.set_stop_loss(bar.close * 0.96)
            case 2 | 4:
                env.close_position()
            case 3:
                env.open_long(99, stop_loss=bar.close * 0.97)
            case 5:
                env.place_limit_order("buy", bar.close * 0.99, 99, stop_loss=bar.close * 0.97)
            case 6:
                env.cancel_all_orders()
        self.state.bars += 1

    def on_order_fill(self, order, env):
        if order.is_entry and order.type == "limit":
            env.set_stop_loss(order.position_id, order.price * 0.95)
