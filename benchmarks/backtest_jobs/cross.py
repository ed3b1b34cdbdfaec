"""The moving-average cross, as a livebot strategy file."""

from livebot import Strategy


class Cross(Strategy):
    above = True

    def on_bar(self, bar, ma, env):
        slow = ma.ma100
        above = not slow or ma.ma25 > slow
        if above and not self.above and env.get_position() is None:
            env.open_long(1_000, stop_loss=bar.close * 0.98, take_profit=bar.close * 1.04)
        self.above = above
