"""The trading result of the UTC day, on which the daily loss limit is judged."""

from msgspec import Struct

from livebot.live.core.effects import FillResult
from livebot.live.core.ledger import Ledger, Overnight
from ports.durations import DAY_MS


class TradingDay(Struct, omit_defaults=True):
    """It goes by the bot's own fills and funding, so transfers and other people's trades do not move it.

    A position that was held at midnight counts from midnight's price, even if the bot learns of both only later.
    """

    number: int = -1
    opening_balance: float = 0.0  # the balance without the day's trading, so transfers move it
    opening_pnl: float = 0.0  # unrealised when the day began, or when a position was adopted
    realised: float = 0.0
    tripped: bool = False
    forgiven: float = 0.0  # the result when the operator resumed after a trip

    @property
    def midnight(self) -> int:
        return self.number * DAY_MS

    def result(self, unrealised: float) -> float:
        return self.realised + unrealised - self.opening_pnl

    def is_over(self, time: int) -> bool:
        return time // DAY_MS > self.number

    def restart(self, time: int) -> None:
        self.number = time // DAY_MS
        self.opening_pnl = self.realised = self.forgiven = 0.0

    def carry_over(self, ledger: Ledger, price: float) -> None:
        """Start the day with a runner's positions, at the last price known."""
        positions = ledger.own_positions()
        self.opening_pnl += sum(position.pnl(price) for position in positions)
        ledger.overnight = (
            Overnight(float(sum(position.signed for position in positions)), price) if positions else None
        )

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
