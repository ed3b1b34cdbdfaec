"""The account as the model is shown it and as its entries are judged against it."""

from collections.abc import Sequence

from msgspec import Struct

from livebot.live.status import BotStatus
from livebot.llm.orders import leverage_of
from ports.execution import Margin, Side
from ports.records import Trade


class HeldPosition(Struct, frozen=True):
    id: str
    symbol: str
    side: Side
    quantity: float
    entry_price: float
    entry_time: int
    price: float
    pnl: float = 0.0
    best_price: float | None = None
    tag: str | None = None
    stop_loss: float | None = None
    take_profit: float | None = None
    covered: bool = True  # its stop rests on the exchange
    foreign: bool = False

    @property
    def leverage(self) -> int | None:
        """Unknown for a position that the model did not open."""
        return leverage_of(self.tag)

    @property
    def value(self) -> float:
        return self.quantity * self.price

    @property
    def margin(self) -> float:
        """Zero for a foreign position, whose margin shows only in the exchange's free margin."""
        return 0 if self.foreign else self.value / (self.leverage or 1)


class Portfolio(Struct, frozen=True):
    time: int
    balance: float
    equity: float
    available: float
    day_result: float = 0.0
    positions: Sequence[HeldPosition] = ()
    trades: Sequence[Trade] = ()  # newest first

    @property
    def margin(self) -> float:
        """What the positions tie up, or more if the exchange says so: the account may have other users."""
        return max(sum(position.margin for position in self.positions), self.equity - self.available)

    def sides(self) -> dict[str, set[Side]]:
        return sides_of(self.positions)


def sides_of(positions: Sequence[HeldPosition]) -> dict[str, set[Side]]:
    held: dict[str, set[Side]] = {}
    for position in positions:
        held.setdefault(position.symbol, set()).add(position.side)
    return held


def positions_of(status: BotStatus) -> list[HeldPosition]:
    return [
        HeldPosition(
            position.id,
            runner.symbol,
            position.side,
            position.quantity,
            position.entry_price,
            position.entry_time,
            runner.price or position.entry_price,
            position.pnl,
            position.running_best,
            position.tag,
            position.stop_loss,
            position.take_profit,
            covered=not runner.uncovered,
            foreign=position.foreign,
        )
        for runner in status.runners
        for position in runner.positions
    ]


def portfolio_of(status: BotStatus, trades: Sequence[Trade], margin: Margin | None = None) -> Portfolio:
    """`margin`, just read from the venue, outranks the status: money may have been moved since."""
    positions = positions_of(status)
    balance = float(margin.balance) if margin else status.balance
    equity = balance + (status.equity - status.balance)
    available = equity - sum(position.margin for position in positions)
    if margin:
        available = min(available, float(margin.available))
    return Portfolio(status.time, balance, equity, max(available, 0), status.day_result, positions, trades)


def halts_of(status: BotStatus) -> dict[str, str]:
    """The symbols that take no entry until the operator resumes them, with the reason."""
    trading = {runner.symbol for runner in status.runners if not runner.halt}
    return {runner.symbol: runner.halt for runner in status.runners if runner.halt and runner.symbol not in trading}
