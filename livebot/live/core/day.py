"""Counts a live bot's fills and overnight positions into the day's result."""

from livebot.live.core.effects import FillResult
from livebot.live.core.ledger import Ledger, Overnight
from livebot.risk.daily_loss import TradingDay


class LiveTradingDay(TradingDay):
    """A position that was held at midnight counts from midnight's price, even if the bot learns of both only later."""

    def carry_over(self, ledger: Ledger, price: float) -> None:
        """Start the day with a runner's positions, at the last price known."""
        positions = ledger.own_positions()
        self.opening_pnl += sum(position.pnl(price) for position in positions)
        quantity = float(sum(position.signed for position in positions))
        ledger.overnight = Overnight(quantity, price) if positions else None

    def take_midnight_price(self, ledger: Ledger, price: float) -> None:
        if held := ledger.overnight:
            self.opening_pnl += held.quantity * (price - held.price)
            held.price = price

    def count(self, ledger: Ledger, fill: FillResult) -> None:
        if fill.time >= self.midnight:
            self.realised += fill.profit
        else:  # it changes only what was held at midnight
            held = ledger.overnight = ledger.overnight or Overnight(0.0, fill.price)
            held.quantity += fill.quantity
            self.opening_pnl += fill.quantity * held.price - fill.cost
