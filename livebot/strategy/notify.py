"""Which hooks hear of each change to a book, in every mode."""

from livebot.strategy.base import Strategy
from livebot.strategy.calls import OrderFilled, OrderRejected, PositionClosed
from livebot.strategy.env import TradingEnv

Notice = OrderFilled | OrderRejected | PositionClosed


def notify(strategy: Strategy, notice: Notice, env: TradingEnv) -> None:
    if isinstance(notice, OrderFilled):
        strategy.on_order_fill(notice.order, env)
    elif isinstance(notice, OrderRejected):
        strategy.on_order_rejected(notice.order, env)
    else:
        if notice.stop_fill:
            strategy.on_order_fill(notice.stop_fill, env)
        strategy.on_position_closed(notice.trade, env)
