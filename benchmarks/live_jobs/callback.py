"""The race's job in livebot, with the stop set in the fill callback."""

from livebot import Strategy


class Callback(Strategy):
    warmup_bars = 0

    def on_bar(self, bar, ma, env):
        if env.get_position() is None and not env.get_pending_order_list():
            env.place_limit_order("buy", bar.close * 0.99, 99)

    def on_order_fill(self, order, env):
        if order.is_entry:
            env.set_stop_loss(order.position_id, order.price * 0.98)
