"""The trading result of the UTC day, and whether it has reached the daily loss limit."""

from msgspec import Struct

from ports.durations import DAY_MS


class TradingDay(Struct, omit_defaults=True):
    """It goes by the bot's own fills, fees and funding, so transfers and other people's trades do not move it.

    A live bot saves it in its snapshot, so a change to these fields is a change of format.
    """

    number: int = -1
    opening_balance: float = 0.0  # the balance without the day's trading, so transfers move it
    opening_pnl: float = 0.0  # unrealised when the day began, or when a position was adopted
    realised: float = 0.0
    tripped: bool = False
    forgiven: float = 0.0  # the result when the operator resumed after a trip
    tripped_earlier: bool = False  # the trip was before this day's midnight

    @property
    def midnight(self) -> int:
        return self.number * DAY_MS

    @property
    def base(self) -> float:
        """What the limit is a percentage of."""
        return self.opening_balance + self.forgiven

    def result(self, unrealised: float) -> float:
        return self.realised + unrealised - self.opening_pnl

    def loss_reached(self, limit_pct: float | None, unrealised: float) -> bool:
        loss = self.forgiven - self.result(unrealised)
        return limit_pct is not None and self.base > 0 and loss >= self.base * limit_pct / 100

    def is_over(self, time: int) -> bool:
        return time // DAY_MS > self.number

    def restart(self, time: int) -> None:
        self.number, self.tripped_earlier = time // DAY_MS, self.tripped
        self.opening_pnl = self.realised = self.forgiven = 0.0
