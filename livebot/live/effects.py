"""What the core hands back besides changes to the ledger."""

from typing import Any

from msgspec import Struct, field

from ports.records import Event


class Concern(Struct, frozen=True):
    """Becomes an alert. `kind` is one of `alarms.KINDS`."""

    kind: str
    message: str
    subject: str = ""


class Effects(Struct):
    events: list[Event] = field(default_factory=list)
    concerns: list[Concern] = field(default_factory=list)
    result: float = 0.0  # realised profit, less fees
    wants_reading: bool = False  # the position on the exchange may not be what the book says
    slots_full: bool = False

    def __bool__(self) -> bool:
        return bool(self.events or self.concerns or self.result or self.wants_reading or self.slots_full)

    def event(self, kind: str, time: int, /, **data: Any) -> None:
        self.events.append(Event(kind, time, data))

    def concern(self, kind: str, message: str, subject: str = "") -> None:
        self.concerns.append(Concern(kind, message, subject))
