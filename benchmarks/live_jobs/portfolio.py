"""The race's job as one portfolio, with the stop set in the fill callback."""

from livebot import PortfolioStrategy


class Everything(PortfolioStrategy):
    warmup_bars = 0

    def on_bars(self, portfolio):
        for symbol in portfolio.symbols:
            env = portfolio[symbol]
            if env.get_position() is None and not env.get_pending_order_list():
                env.place_limit_order("buy", env.get_current_bar().close * 0.99, 99)

    def on_order_fill(self, symbol, order, portfolio):
        if order.is_entry:
            portfolio[symbol].set_stop_loss(order.position_id, order.price * 0.98)
