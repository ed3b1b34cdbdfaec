"""The class that a strategy extends to trade all of a bot's symbols as one."""

from collections.abc import Mapping
from typing import Any

from livebot.book.notices import FilledOrder, RejectedOrder
from livebot.strategy.base import BaseStrategy
from livebot.strategy.portfolio import Portfolio
from ports.records import Trade


class PortfolioStrategy(BaseStrategy):
    """A bot has one instance of it, and one state. Only `on_bars` is required.

    Declarations, parameters and `indicators` are those of a `Strategy`, and hold for every symbol.
    """

    def init(self, portfolio: Portfolio) -> None:
        """Runs on every new instance, before saved state is restored. Its orders are ignored after a restart."""

    def on_bars(self, portfolio: Portfolio) -> None:
        """A bar has closed on each of `portfolio.symbols`."""
        raise NotImplementedError

    def on_order_fill(self, symbol: str, order: FilledOrder, portfolio: Portfolio) -> None:
        """An entry has filled, in whole or in part, or a stop loss has fired. `order.is_entry` tells which."""

    def on_order_rejected(self, symbol: str, order: RejectedOrder, portfolio: Portfolio) -> None:
        """A risk limit or the exchange has refused an entry, or another of its group."""

    def on_position_closed(self, symbol: str, trade: Trade, portfolio: Portfolio) -> None:
        """A position, or a part of one, has closed, whatever closed it."""

    def on_external_command(self, command: Any, portfolio: Portfolio) -> None:
        """The operator has sent some JSON with `livebot send`."""

    def on_teardown(self, symbol: str, portfolio: Portfolio) -> None:
        """The operator wants this symbol wound down, and its entries are refused from now on."""
        portfolio[symbol].cancel_all_orders()
        portfolio[symbol].close_all_positions("teardown")

    def on_end(self, portfolio: Portfolio) -> None:
        """A backtest has run out of bars."""

    def dashboard(self, portfolio: Portfolio) -> Mapping[str, str | float | None] | None:
        """Figures for `livebot status`. Whatever it changes is undone, and its failure changes nothing."""
        return None
