"""What a drill has sent. Each order is on disk before it leaves, so the next drill can clean up after a killed one."""

from decimal import Decimal
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct, field

from livebot.errors import UserError
from ports.execution import OrderReport, OrderRequest, Side
from ports.rules import ZERO
from ports.snapshots import write_atomically

RECORD_FILE = "drill.json"


class SentOrder(Struct):
    request: OrderRequest
    report: OrderReport | None = None  # none until the venue has shown the order

    @property
    def done(self) -> bool:
        return self.report is not None and self.report.status == "done"

    @property
    def filled(self) -> Decimal:
        return self.report.filled if self.report else ZERO


class DrillRecord(Struct):
    account: str  # a digest of the venue and the key
    symbol: str
    side: Side
    began: int
    orders: dict[str, SentOrder] = field(default_factory=dict)  # by client id
    version: Literal[1] = 1

    def note(self, report: OrderReport) -> None:
        """Take a report, unless it is another's or older than what is known."""
        sent = self.orders.get(report.request.client_id)
        if sent and not sent.done and report.filled >= sent.filled:
            sent.report = report

    def unfinished(self) -> list[SentOrder]:
        return [sent for sent in self.orders.values() if not sent.done]

    def filled(self, *, exits: bool) -> Decimal:
        return sum((sent.filled for sent in self.orders.values() if sent.request.reduces == exits), ZERO)

    def order_ids(self) -> set[str]:
        return {sent.report.order_id for sent in self.orders.values() if sent.report}

    def save(self, path: Path) -> None:
        write_atomically(path, msgspec.json.encode(self))


def load_record(path: Path, account: str) -> DrillRecord | None:
    by_hand = "Or check on the exchange that no order or position of it is left, and delete that file."
    try:
        record = msgspec.json.decode(path.read_bytes(), type=DrillRecord)
    except FileNotFoundError:
        return None
    except (OSError, msgspec.DecodeError) as error:
        raise UserError(
            f"{path}: an unfinished drill's record cannot be read ({error}). Restore it. {by_hand}"
        ) from None
    if record.account != account:
        raise UserError(
            f"{path}: a drill on {record.symbol} did not finish, and it used another exchange or API key. "
            f"Run the drill with those. {by_hand}"
        )
    return record
