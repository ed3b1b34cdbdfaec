"""What a paper account remembers, and its file. A change to these fields is a change of format."""

from decimal import Decimal
from pathlib import Path

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from livebot.errors import UserError
from livebot.matching.prices import waits_below
from livebot.matching.resting_orders import Purpose
from livebot.risk.margin import MarginRules
from ports.execution import Fill, FundingPayment, OrderReport, OrderRequest, Side
from ports.market import bar_open
from ports.terms import MarginTier

STATE_FILE = "paper.json"
FORMAT = 1


class PaperOrder(Struct, frozen=True):
    request: OrderRequest
    order_id: str
    placed_at: int
    counts_from: int  # the open of the first bar during all of which it rests

    @property
    def price(self) -> float:
        assert self.request.price is not None
        return float(self.request.price)

    @property
    def purpose(self) -> Purpose:
        return "entry" if not self.request.reduces else "stop" if self.request.kind == "stop" else "take_profit"

    @property
    def waits_below(self) -> bool:
        return waits_below(self.request.side, stop=self.request.kind == "stop")


class PaperPosition(Struct):
    quantity: Decimal
    cost: Decimal
    opened_at: int
    changed_at: int


class PaperMarket(Struct, omit_defaults=True):
    """One symbol's part of the account."""

    walked_until: int  # the close of the last bar whose fills are done
    funded_until: int
    price: float | None = None
    orders: dict[str, PaperOrder] = field(default_factory=dict)  # by client id, oldest first
    legs: dict[Side, PaperPosition] = field(default_factory=dict)
    finished: dict[str, OrderReport] = field(default_factory=dict)
    fills: list[Fill] = field(default_factory=list)
    payments: list[FundingPayment] = field(default_factory=list)
    leverage: int | None = None
    isolated: bool = False
    tiers: tuple[MarginTier, ...] = ()

    @property
    def margin_rules(self) -> MarginRules:
        return MarginRules(self.tiers, self.leverage, isolated=self.isolated)

    @property
    def active(self) -> bool:
        return bool(self.orders or self.legs)

    def rewind(self, now: int, bar_ms: int) -> None:
        """Undo the times that a bar from the future left. The bars since the last true change are walked again."""
        changes = [order.placed_at for order in self.orders.values()] + [leg.changed_at for leg in self.legs.values()]
        last = min(max(changes, default=now), now)
        present = bar_open(now, bar_ms)
        self.walked_until = min(bar_open(last, bar_ms) + bar_ms, present)
        self.funded_until, self.price = min(self.funded_until, present), None
        self.orders = {
            key: replace(order, placed_at=now, counts_from=present + bar_ms) if order.placed_at > now else order
            for key, order in self.orders.items()
        }
        for leg in self.legs.values():
            leg.opened_at, leg.changed_at = min(leg.opened_at, now), min(leg.changed_at, now)
        self.finished = {key: replace(report, time=min(report.time, now)) for key, report in self.finished.items()}
        self.fills = [replace(fill, time=min(fill.time, now)) for fill in self.fills]
        self.payments = [replace(payment, time=min(payment.time, now)) for payment in self.payments]

    def forget_before(self, time: int) -> None:
        self.finished = {key: report for key, report in self.finished.items() if report.time >= time}
        self.fills = [fill for fill in self.fills if fill.time >= time]
        self.payments = [payment for payment in self.payments if payment.time >= time]


class _Version(Struct):
    format: int


class PaperState(_Version):
    wallet: Decimal
    last_id: int = 0
    markets: dict[str, PaperMarket] = field(default_factory=dict, name="desks")


def read_state(path: Path) -> PaperState | None:
    try:
        content = path.read_bytes()
        if (found := msgspec.json.decode(content, type=_Version).format) != FORMAT:
            raise UserError(f"{path} has format {found}, and this livebot reads {FORMAT}. Upgrade livebot.")
        return msgspec.json.decode(content, type=PaperState)
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        advice = "Restore it, or move the state folder away to start a new paper account."
        raise UserError(f"{path} cannot be read: {error}. {advice}") from None
