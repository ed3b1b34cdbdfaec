"""The account as the model is shown it and as its entries are judged against it."""

from collections.abc import Sequence

from msgspec import Struct

from ports.execution import Side
from ports.records import Trade


class Held(Struct, frozen=True):
    id: str
    symbol: str
    side: Side
    quantity: float
    entry_price: float
    entry_time: int
    price: float
    pnl: float = 0.0
    best_price: float | None = None
    leverage: int | None = None  # unknown for a position that the model did not open
    stop_loss: float | None = None
    take_profit: float | None = None
    covered: bool = True  # its stop rests on the exchange
    foreign: bool = False

    @property
    def value(self) -> float:
        return self.quantity * self.price

    @property
    def margin(self) -> float:
        return self.value / (self.leverage or 1)


class Account(Struct, frozen=True):
    time: int
    balance: float
    equity: float
    available: float
    day_result: float = 0.0
    positions: Sequence[Held] = ()
    trades: Sequence[Trade] = ()  # newest first

    @property
    def margin(self) -> float:
        """What the positions tie up, or more if the exchange says so: the account may have other users."""
        return max(sum(position.margin for position in self.positions), self.equity - self.available)

    def sides(self) -> dict[str, set[Side]]:
        held: dict[str, set[Side]] = {}
        for position in self.positions:
            held.setdefault(position.symbol, set()).add(position.side)
        return held
