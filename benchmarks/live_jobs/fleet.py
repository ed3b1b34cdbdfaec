"""The scale job. Every runner counts its bars, and those on every tenth symbol keep an entry with a stop resting."""

from livebot import Strategy, StrategyState


class Fleet(Strategy):
    class State(StrategyState):
        bars: int = 0

    def on_bar(self, bar, ma, env):
        self.state.bars += 1
        if "0/" in env.symbol and env.get_position() is None and not env.get_pending_order_list():
            side, away = ("buy", -0.01) if env.direction == "long" else ("sell", 0.01)
            env.place_limit_order(side, bar.close * (1 + away), 100, stop_loss=bar.close * (1 + 3 * away))

    def dashboard(self, env):
        return {"bars": self.state.bars}
