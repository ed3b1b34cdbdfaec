"""What a run leaves behind for people to read, and where it goes."""

from typing import Any, Protocol

from msgspec import Struct

from ports.execution import Fill, FundingPayment, Side
from ports.market import ClosedBar


class Trade(Struct, frozen=True):
    """A position, or the part of one, that has been closed."""

    position_id: str
    side: Side
    entry_time: int
    entry_price: float
    exit_time: int
    exit_price: float
    size_usd: float
    stop_loss: float | None
    take_profit: float | None
    exit_reason: str
    pnl: float
    pnl_percent: float
    commission: float
    funding: float
    net_pnl: float
    tag: str | None = None
    display: dict[str, Any] | None = None
    symbol: str = ""


class Event(Struct, frozen=True):
    type: str
    time: int
    data: Any = None


class Recorder(Protocol):
    """The writing side of the journal. No method blocks or raises, and writing a record twice changes nothing.

    A runner is named `SYMBOL/direction`, as in `BTC/USDT:USDT/long`.
    """

    def fill(self, runner: str, fill: Fill, role: str) -> None:
        """`role` is entry, stop, take_profit, close or external."""

    def trade(self, runner: str, key: str, trade: Trade) -> None: ...

    def event(self, runner: str, event: Event) -> None: ...

    def funding(self, payment: FundingPayment) -> None: ...

    def late_funding(self, payment: FundingPayment) -> None:
        """Share a payment that no open position took among the recorded trades that were open at its time."""

    def bar(self, symbol: str, closed: ClosedBar, *, warmup: bool) -> None: ...

    def equity(self, time: int, balance: float, equity: float) -> None: ...

    async def commit(self) -> bool:
        """Wait until what was written so far would survive a crash. False if the disk refused it."""


class Alert(Struct, frozen=True):
    """Something that needs a person."""

    kind: str
    message: str
    time: int
    runner: str | None = None
    symbol: str | None = None
    position: str | None = None  # such as "long 0.5"
    covered: bool | None = None
    command: str | None = None  # the livebot subcommand that helps, such as "adopt"


class AlertSink(Protocol):
    def send(self, alert: Alert) -> None:
        """Queue an alert. It returns at once and does not raise."""
