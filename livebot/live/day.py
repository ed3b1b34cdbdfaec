"""The trading result of the UTC day, on which the daily loss limit is judged."""

from msgspec import Struct

from ports.durations import DAY_MS


class TradingDay(Struct, omit_defaults=True):
    """It goes by the bot's own fills and funding, so deposits and other people's trades do not move it."""

    number: int = -1
    opening_balance: float = 0.0
    opening_pnl: float = 0.0  # unrealised when the day began
    realised: float = 0.0
    tripped: bool = False

    def result(self, unrealised: float) -> float:
        return self.realised + unrealised - self.opening_pnl

    def is_over(self, time: int) -> bool:
        return time // DAY_MS > self.number

    def restart(self, time: int, balance: float, unrealised: float) -> None:
        self.number = time // DAY_MS
        self.opening_balance, self.opening_pnl, self.realised = balance, unrealised, 0.0
