"""What the core hands back besides changes to the ledger."""

from typing import Any

from msgspec import Struct, field

from ports.records import Event


class PendingAlert(Struct, frozen=True):
    """Becomes an alert. `kind` is one of `alarms.KINDS`."""

    kind: str
    message: str
    subject: str = ""


class FillResult(Struct):
    """What one fill did to the bot's own positions."""

    time: int
    price: float
    profit: float = 0.0  # realised, less fees
    quantity: float = 0.0  # the change in the signed size held
    cost: float = 0.0  # the change in its value at entry prices


class Effects(Struct):
    events: list[Event] = field(default_factory=list)
    alerts: list[PendingAlert] = field(default_factory=list)
    fills: list[FillResult] = field(default_factory=list)
    wants_reading: bool = False  # the position on the exchange may not be what the book says
    slots_full: bool = False
    found_stale: bool = False  # the exchange shows an order of the bot's that is newer than the saved state

    def __bool__(self) -> bool:
        flagged = self.wants_reading or self.slots_full or self.found_stale
        return bool(self.events or self.alerts or self.fills or flagged)

    def event(self, kind: str, time: int, /, **data: Any) -> None:
        self.events.append(Event(kind, time, data))

    def alert(self, kind: str, message: str, subject: str = "") -> None:
        self.alerts.append(PendingAlert(kind, message, subject))
