"""The race's job in livebot, with the stop attached to the entry, so that it rests before the entry is sent."""

from livebot import Strategy


class Attached(Strategy):
    warmup_bars = 0

    def on_bar(self, bar, ma, env):
        if env.get_position() is None and not env.get_pending_order_list():
            env.place_limit_order("buy", bar.close * 0.99, 99, stop_loss=bar.close * 0.97)
