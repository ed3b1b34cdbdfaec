"""The drill's orders: recorded before they are sent, and looked up, never resent, when the outcome is unknown."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Iterator
from decimal import Decimal
from itertools import count
from pathlib import Path
from typing import TypeVar

from livebot.drill.record import DrillRecord, SentOrder
from livebot.live.core.client_ids import DRILL_MARK, HEX_DRILL_MARK
from ports.exchange import Exchange
from ports.execution import (
    Accepted,
    Cause,
    Deferred,
    Fill,
    KeyRefused,
    OrderKind,
    OrderReport,
    OrderRequest,
    Outcome,
    ReadFailed,
    Rejected,
    Unknown,
)
from ports.retry import retry
from ports.rules import ZERO

T = TypeVar("T")

WAIT_SECONDS = 20.0  # seconds for the venue to show what is expected of it
_READ_LAG = 4.0  # allowed for, beyond the receive window, before an order counts as never placed
_CLOCK_SLACK_MS = 60_000
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0


class StepFailed(Exception):
    """The venue did not do what the bot would need of it."""


class OutcomeUnknown(StepFailed):
    """The reply left the outcome open, and no look-up shows the request carried out."""


class _NotYet(StepFailed):
    pass


async def eventually(read: Callable[[], Awaitable[T | None]], complaint: str, seconds: float = WAIT_SECONDS) -> T:
    """The first reading that is true. Reads may lag or fail for a while."""
    now = asyncio.get_running_loop().time
    deadline = now() + seconds

    async def attempt() -> T:
        try:
            if found := await read():
                return found
        except KeyRefused:
            raise
        except ReadFailed as error:
            raise _NotYet(f"{complaint}: {error}") from None
        raise _NotYet(complaint)

    return await retry(
        attempt, on=_NotYet, first=_FIRST_PAUSE, longest=_LONGEST_PAUSE, when=lambda _: now() <= deadline
    )


def id_tokens(seed: str) -> Iterator[str]:
    """The unique parts of client ids. They follow from a seed, so that the replay of a recording makes the same."""
    return (hashlib.sha256(f"{seed}{number}".encode()).hexdigest()[:27] for number in count())


class DrillOrders:
    def __init__(self, exchange: Exchange, record: DrillRecord, path: Path, tokens: Iterator[str]) -> None:
        self.exchange, self.port, self.record = exchange, exchange.port, record
        self.symbol, self.side = record.symbol, record.side
        self.settled_unknowns: list[str] = []  # unknown outcomes that a look-up settled
        self.doubt_seconds = self.port.traits.receive_window + _READ_LAG
        self._path, self._tokens = path, tokens

    def order(self, kind: OrderKind, quantity: Decimal, price: Decimal | None = None, *, exit: bool) -> OrderRequest:
        """Its client id is as long as a bot's can be. A limit entry is post-only, so that no mistake fills it."""
        client_id = (HEX_DRILL_MARK if self.port.traits.hex_client_ids else DRILL_MARK) + next(self._tokens)
        post_only = kind == "limit" and not exit
        return OrderRequest(client_id, self.symbol, kind, self.side, exit, quantity, price, post_only)

    async def attempt(self, order: OrderRequest) -> OrderReport | Rejected:
        """Place an order that the venue may refuse."""
        self.record.orders[order.client_id] = SentOrder(order)
        try:
            self.record.save(self._path)
        except OSError as error:
            if not order.reduces:  # an exit never waits for the disk
                del self.record.orders[order.client_id]
                raise StepFailed(f"{self._path} cannot be written: {error.strerror}") from None
        match await self._send(self.port.place, order):
            case Accepted(report):
                return report
            case Unknown(reason):
                return await self._trace(order, reason, lambda _: True)
            case Rejected() as refusal:
                del self.record.orders[order.client_id]
                return refusal
            case Deferred(_, reason):
                del self.record.orders[order.client_id]
                raise StepFailed(reason)

    async def rest(self, order: OrderRequest) -> OrderRequest:
        """Place an order that must rest as it was asked for."""
        report = required(await self.attempt(order))
        if report.status != "open":
            raise StepFailed(f"it ended at once: {report.reason or 'filled'}")
        if (report.request.quantity, report.request.price) != (order.quantity, order.price):
            raise StepFailed(f"it landed as {describe(report.request)}, not {describe(order)}")
        return order

    async def trade(self, order: OrderRequest) -> OrderReport:
        """Place a market order that must fill whole."""
        return await self.filled_whole(order, required(await self.attempt(order)))

    async def filled_whole(self, order: OrderRequest, report: OrderReport) -> OrderReport:
        if report.status != "done":
            report = await self.seen(order, lambda report: report.status == "done", "the order does not end")
        if report.filled != order.quantity:
            raise StepFailed(f"only {figure(report.filled)} of {figure(order.quantity)} filled: {report.reason}")
        return report

    async def amend(self, order: OrderRequest) -> None:
        match await self._send(self.port.amend, order):
            case Unknown(reason):
                await self._trace(order, reason, lambda report: report.request.price == order.price)
            case Rejected(_, reason) | Deferred(_, reason):
                raise StepFailed(reason)

    async def cancel(self, order: OrderRequest) -> OrderReport:
        """The order's final state. A cancel may be repeated, and a new order may not be findable yet."""

        async def ended() -> OrderReport | None:
            sent = self.record.orders[order.client_id]
            match None if sent.done else await self._send(self.port.cancel, order):
                case Rejected(cause, reason) if cause not in (Cause.NOT_OPEN, Cause.BUSY):
                    raise StepFailed(reason)
                case Rejected() | Unknown():
                    await self.look_up(order)
            return sent.report if sent.done else None

        return await eventually(ended, f"the {describe(order)} cannot be cancelled")

    async def look_up(self, order: OrderRequest) -> OrderReport | None:
        if report := await self.port.look_up(order):
            self.record.note(report)
        return report

    async def seen(
        self, order: OrderRequest, holds: Callable[[OrderReport], bool], complaint: str, seconds: float = WAIT_SECONDS
    ) -> OrderReport:
        async def read() -> OrderReport | None:
            report = await self.look_up(order)
            return report if report and holds(report) else None

        return await eventually(read, complaint, seconds)

    async def listed(self) -> list[OrderReport]:
        """Everyone's open orders on the symbol."""
        return [report for report in await self.port.open_orders([self.symbol]) if report.request.symbol == self.symbol]

    async def fills(self) -> list[Fill]:
        """Everyone's, from a little before the drill began."""
        return await self.port.fills(self.symbol, self.record.began - _CLOCK_SLACK_MS)

    async def held(self) -> Decimal:
        """The account's position on the drill's side, whoever opened it."""
        sign = 1 if self.side == "long" else -1
        sizes = (position.quantity * sign for position in await self.port.positions() if position.symbol == self.symbol)
        return sum((size for size in sizes if size > 0), ZERO)

    async def away(self, share: float) -> Decimal:
        """The price at which the position would have gained this share of the last price, or lost it if negative."""
        last = await eventually(lambda: self.exchange.data.last_price(self.symbol), "the symbol has no price")
        return self.port.rules(self.symbol).round_price(last * (1 + share if self.side == "long" else 1 - share))

    async def _send(self, request: Callable[[OrderRequest], Awaitable[Outcome]], order: OrderRequest) -> Outcome:
        waited = 0.0
        while isinstance(outcome := await request(order), Deferred):
            waited += outcome.retry_after
            if waited > WAIT_SECONDS:
                break
            await asyncio.sleep(outcome.retry_after)
        if isinstance(outcome, Accepted):
            self.record.note(outcome.report)
        return outcome

    async def _trace(self, order: OrderRequest, reason: str, holds: Callable[[OrderReport], bool]) -> OrderReport:
        try:
            report = await self.seen(order, holds, f"{reason}, and no look-up shows it carried out", self.doubt_seconds)
        except StepFailed as error:
            raise OutcomeUnknown(str(error)) from None
        self.settled_unknowns.append(f"{reason}; found by its client id")
        return report


def required(result: OrderReport | Rejected) -> OrderReport:
    if isinstance(result, Rejected):
        raise StepFailed(f"refused: {result.reason}")
    return result


def figure(number: Decimal) -> str:
    return f"{number.normalize():f}"


def describe(order: OrderRequest) -> str:
    at = f" at {figure(order.price)}" if order.price else ""
    return f"{order.kind.replace('_', '-')} {order.side} {figure(order.quantity)}{at}"
