"""Which hooks hear of each change to a book, in every mode."""

from livebot.strategy.base import Strategy
from livebot.strategy.calls import OrderFilled, OrderRejected, PositionClosed
from livebot.strategy.env import TradingEnv
from livebot.strategy.portfolio import Portfolio
from livebot.strategy.portfolio_strategy import PortfolioStrategy

BookEvent = OrderFilled | OrderRejected | PositionClosed


def notify(strategy: Strategy, event: BookEvent, env: TradingEnv) -> None:
    if isinstance(event, OrderFilled):
        strategy.on_order_fill(event.order, env)
    elif isinstance(event, OrderRejected):
        strategy.on_order_rejected(event.order, env)
    else:
        if event.stop_fill:
            strategy.on_order_fill(event.stop_fill, env)
        strategy.on_position_closed(event.trade, env)


def notify_portfolio(strategy: PortfolioStrategy, symbol: str, event: BookEvent, portfolio: Portfolio) -> None:
    if isinstance(event, OrderFilled):
        strategy.on_order_fill(symbol, event.order, portfolio)
    elif isinstance(event, OrderRejected):
        strategy.on_order_rejected(symbol, event.order, portfolio)
    else:
        if event.stop_fill:
            strategy.on_order_fill(symbol, event.stop_fill, portfolio)
        strategy.on_position_closed(symbol, event.trade, portfolio)
