"""The demo's strategy: a ladder of buys under the price, then a stop that follows the price up."""

from livebot import Bar, MaValues, Strategy, TradingEnv

RUNGS = 3
RUNG_USD = 600
RUNG_STEP = 0.005
FIRST_STOP = 0.022
TRAIL = 0.008
LEAST_MOVE = 0.004


class LadderAndTrail(Strategy):
    name = "Ladder and trail"
    version = "1.0"
    warmup_bars = 120

    def on_bar(self, bar: Bar, ma: MaValues, env: TradingEnv) -> None:
        held = env.get_net_position()
        if held is None and not env.get_pending_order_list():
            for rung in range(1, RUNGS + 1):
                price = bar.close * (1 - rung * RUNG_STEP)
                env.place_limit_order("buy", price, RUNG_USD, stop_loss=bar.close * (1 - FIRST_STOP))
        elif held and bar.close > held.entry_price and not env.get_pending_order_list():
            stop = bar.close * (1 - TRAIL)
            for position in env.get_position_list():
                if stop > (position.stop_loss or 0) * (1 + LEAST_MOVE):
                    env.set_stop_loss(position.id, stop, "trailing_stop")
        env.set_reason("Trailing the stop" if held else "Waiting for a dip")
