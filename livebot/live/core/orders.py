"""An order on the exchange, from before it is sent until its last fill is booked."""

from decimal import Decimal
from enum import StrEnum
from typing import Literal

from msgspec import Struct

from ports.execution import OrderReport, OrderRequest
from ports.rules import ZERO

Role = Literal["entry", "stop", "take_profit", "close", "limit_exit"]


class OrderState(StrEnum):
    SENDING = "sending"
    IN_DOUBT = "in_doubt"  # it may or may not be on the exchange
    OPEN = "open"
    CHANGING = "changing"  # a cancel or an amendment is in flight
    FIRING = "firing"
    DONE = "done"  # its filled amount is final
    ABSENT = "absent"  # as far as can be proved, it is not on the exchange


class OrderEvent(StrEnum):
    SEEN_OPEN = "seen_open"
    SEEN_FIRING = "seen_firing"
    SEEN_DONE = "seen_done"
    REFUSED = "refused"
    LOST = "lost"  # the outcome of its placement is unknown, or the venue no longer finds it
    PROVED_ABSENT = "proved_absent"
    CHANGE_SENT = "change_sent"
    CHANGE_ANSWERED = "change_answered"


_SEEN = {
    OrderEvent.SEEN_OPEN: OrderState.OPEN,
    OrderEvent.SEEN_FIRING: OrderState.FIRING,
    OrderEvent.SEEN_DONE: OrderState.DONE,
}

# A pair that is not listed is old news, such as a reply that its own fill overtook, and changes nothing.
NEXT: dict[OrderState, dict[OrderEvent, OrderState]] = {
    OrderState.SENDING: _SEEN | {OrderEvent.REFUSED: OrderState.DONE, OrderEvent.LOST: OrderState.IN_DOUBT},
    OrderState.IN_DOUBT: _SEEN | {OrderEvent.PROVED_ABSENT: OrderState.ABSENT},
    OrderState.OPEN: _SEEN | {OrderEvent.CHANGE_SENT: OrderState.CHANGING, OrderEvent.LOST: OrderState.IN_DOUBT},
    OrderState.CHANGING: _SEEN
    | {OrderEvent.SEEN_OPEN: OrderState.CHANGING, OrderEvent.CHANGE_ANSWERED: OrderState.OPEN},
    OrderState.FIRING: {OrderEvent.SEEN_DONE: OrderState.DONE, OrderEvent.LOST: OrderState.IN_DOUBT},
    OrderState.ABSENT: _SEEN,
    OrderState.DONE: {},
}


class Backoff(Struct, omit_defaults=True):
    """When something that failed may be tried again. Times are the host's monotonic seconds."""

    failures: int = 0
    until: float = 0.0

    def fail(self, now: float, longest: float = 15.0, at_least: float = 0.0) -> float:
        """Returns the wait. Failures in one burst count once, and a quiet minute forgives them all."""
        if now < self.until:
            return 0.0
        self.failures = self.failures + 1 if now < self.until + 60 else 1
        wait = min(max(0.1 * 2.0 ** min(self.failures - 1, 8), at_least), longest)
        self.until = now + wait
        return wait


class Order(Struct, omit_defaults=True, eq=False):
    request: OrderRequest
    role: Role
    serves: tuple[str, ...]  # the positions that it opens or exits
    state: OrderState = OrderState.SENDING
    order_id: str = ""
    booked: Decimal = ZERO  # by fills
    reported: Decimal = ZERO  # by the venue's word, which may run ahead of the fills
    reported_at: int = 0
    withdrawn: bool = False  # a cancel or a lost amendment may land at any time, so nothing relies on it again
    cut: bool = False  # the venue accepted less than was sent
    amendable: bool = True
    adopted: bool = False  # found on the exchange, so what it serves is not known
    is_move: bool = False  # a stop for positions that already have one
    is_ahead: bool = False  # a stop that is sized for entries that have yet to fill
    exit_id: str | None = None  # the strategy's exit order that a limit exit serves
    refusal: str | None = None  # the venue's answer, if it is an error that proves nothing by itself
    # The rest goes by this process's clock, and is reset by a restart.
    since: float = 0.0  # when it was sent, or fell into doubt
    misses: int = 0
    suspect: bool = False  # to be looked up
    retry: Backoff | None = None
    outlived_fill: int = 0  # the count of booked fills when this stop was left larger than the position

    def step(self, step: OrderEvent) -> None:
        self.state = NEXT[self.state].get(step, self.state)

    @property
    def working(self) -> bool:
        """Whether it may yet trade."""
        return self.state is not OrderState.DONE and self.state is not OrderState.ABSENT

    @property
    def in_flight(self) -> bool:
        return self.state is OrderState.SENDING or self.state is OrderState.CHANGING

    @property
    def trades_at_once(self) -> bool:
        return self.request.kind == "market" or self.request.immediate

    @property
    def unbooked(self) -> bool:
        return self.reported > self.booked

    @property
    def rests(self) -> bool:
        return self.state is OrderState.OPEN or self.state is OrderState.CHANGING

    @property
    def surely_rests(self) -> bool:
        return self.state is OrderState.OPEN and not self.withdrawn and not self.suspect

    @property
    def trading(self) -> bool:
        """Whether fills that are not booked yet are certain or likely."""
        return self.state is OrderState.FIRING or self.unbooked or (self.trades_at_once and self.rests)

    @property
    def outstanding(self) -> Decimal:
        """The most that its fills can still add to the book."""
        return max((self.request.quantity if self.working else self.reported) - self.booked, ZERO)

    @property
    def in_question(self) -> bool:
        return self.suspect or self.state is OrderState.IN_DOUBT or self.trading

    def is_told_by(self, report: OrderReport) -> bool:
        """Whether it knows all that the report says. Most orders are reported by both the reply and the stream."""
        if self.state is OrderState.DONE:
            return report.filled <= self.booked
        same = report.status == "open" and report.request == self.request and report.order_id in ("", self.order_id)
        no_newer = report.time <= self.reported_at and report.filled <= self.reported
        return same and no_newer and self.state is OrderState.OPEN

    def may_change(self, now: float) -> bool:
        return self.state is OrderState.OPEN and (self.retry is None or now >= self.retry.until)
