"""Turns each order request into one outcome. A request is repeated only after the venue has proved its refusal."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import structlog
from msgspec.structs import replace

from ports.exchange.account.order_router import OrderRouter
from ports.exchange.adapter.api import AccountApi
from ports.exchange.adapter.validation import valid_answer
from ports.exchange.connection.messages import MALFORMED, Action, Failure, FailureKind, Json
from ports.exchange.connection.rate_budget import Priority
from ports.exchange.market_data.markets import Markets
from ports.exchange.records import UnknownSymbol
from ports.execution import (
    Accepted,
    Cause,
    Deferred,
    OrderReport,
    OrderRequest,
    Outcome,
    ReadFailed,
    Rejected,
    Unknown,
)
from ports.waiting import move_on_after

CONFIRMATION_TIMEOUT = 4.0
_STREAM_PATIENCE = 0.5  # seconds that the stream gets before each look-up

log = structlog.get_logger()


class OrderExecutor:
    def __init__(self, api: AccountApi, markets: Markets, streaming: Callable[[], bool]) -> None:
        self.router = OrderRouter(api)
        self.must_hedge: set[str] = set()  # by the venue's id
        self._api = api
        self._client = api.client
        self._markets = markets
        self._streaming = streaming
        self._watching: dict[str, list[asyncio.Queue[OrderReport]]] = {}  # by client id

    async def submit(self, action: Action, order: OrderRequest, *, can_wait: bool = False) -> Outcome:
        try:
            order = self._markets.to_venue(order)
        except UnknownSymbol as error:
            return Rejected(Cause.INVALID, str(error))
        carry_out = self._submit_and_confirm if self._api.acknowledges_only else self._submit
        priority = Priority.NORMAL if can_wait or _is_entry(action, order) else Priority.URGENT
        outcome = await carry_out(action, order, priority)
        said = outcome.report.reason if isinstance(outcome, Accepted) else outcome.reason
        if isinstance(outcome, Accepted) and not said:
            log.debug("order", action=action, client_id=order.client_id, status=outcome.report.status)
        elif not isinstance(outcome, Deferred):
            _log_failure(action, order, said, type(outcome))
        return outcome

    def on_report(self, report: OrderReport) -> None:
        """A report from the stream, in the venue's terms."""
        for heard in self._watching.get(report.request.client_id, ()):
            heard.put_nowait(report)

    async def _submit(self, action: Action, order: OrderRequest, priority: Priority) -> Outcome:
        reply = await self._api.follow_up(action, order, await self._send(action, order, priority))
        if isinstance(reply, Failure):
            return self._failed(action, order, reply)
        with suppress(*MALFORMED):
            report = valid_answer(order, self._api.report(action, order, reply))
            enlarged = action == "place" and report.request.quantity > order.quantity
            if not enlarged and (action != "cancel" or report.status == "done"):
                return self._accepted(order, report)
        return Unknown("The exchange's reply does not say what became of the order")

    async def _send(self, action: Action, order: OrderRequest, priority: Priority) -> Json | Failure:
        corrected: tuple[FailureKind, ...] = ()
        if held := await self._api.hold_back(action, order, priority):
            return held
        while True:
            hedge = self._hedges(action, order)
            readings = self._client.clock_readings
            try:
                request = self._api.request(action, order, hedge=hedge)
            except MALFORMED as error:
                return Failure(Cause.INVALID, self._client.redact(f"The request cannot be worded ({error})"))
            reply = await self.router.send(request, priority)
            if not isinstance(reply, Failure) or reply.kind in corrected:
                return reply
            if reply.kind is FailureKind.CLOCK:
                await self._client.resync_clock(readings)
            elif reply.kind is FailureKind.POSITION_MODE and not self._hedges_only(action, order):
                self._api.hedged[order.symbol] = not hedge
            else:
                return reply
            corrected += (reply.kind,)

    def _hedges(self, action: Action, order: OrderRequest) -> bool:
        """A mode not yet seen is taken as one-way, whose exits cannot open a position on any account."""
        return self._api.hedged.get(order.symbol, False) or self._hedges_only(action, order)

    def _hedges_only(self, action: Action, order: OrderRequest) -> bool:
        """Worded for one-way mode, such an entry would net out against the other side's position."""
        return order.symbol in self.must_hedge and _is_entry(action, order)

    async def _submit_and_confirm(self, action: Action, order: OrderRequest, priority: Priority) -> Outcome:
        heard: asyncio.Queue[OrderReport] = asyncio.Queue()
        watchers = self._watching.setdefault(order.client_id, [])  # before sending: the stream may beat the reply
        watchers.append(heard)
        try:
            sent = self._client.clock.now()
            reply = await self._send(action, order, priority)
            if isinstance(reply, Failure) and reply.kind is not FailureKind.UNCHANGED:
                return self._failed(action, order, reply)
            patience = _STREAM_PATIENCE if self._streaming() and not isinstance(reply, Failure) else 0.0
            if patience and action == "place" and order.post_only:
                patience = self._api.post_only_patience or patience
            async with move_on_after(CONFIRMATION_TIMEOUT):
                while True:
                    report = await self._next_report(order, heard, patience)
                    if report and (outcome := self._verdict(action, order, report, sent)):
                        return outcome
                    patience = _STREAM_PATIENCE
            return Unknown("The exchange acknowledged the request, but has not shown its result")
        finally:
            watchers.remove(heard)
            if not watchers:
                del self._watching[order.client_id]

    async def _next_report(
        self, order: OrderRequest, heard: asyncio.Queue[OrderReport], patience: float
    ) -> OrderReport | None:
        async with move_on_after(patience):
            return await heard.get()
        with suppress(ReadFailed, *MALFORMED):
            if report := await self._api.look_up(order):
                return valid_answer(order, report)
        return None

    def _verdict(self, action: Action, order: OrderRequest, report: OrderReport, sent: int) -> Outcome | None:
        """None if the report may be from before the request."""
        match action:
            case "place" if report.status == "done" and not report.filled and (cause := self._api.late_refusal(report)):
                if not (order.immediate and cause is Cause.BUSY):  # to find nothing to trade with is its normal end
                    return Rejected(cause, report.reason)
            case "place" if order.immediate and report.status != "done":
                return None
            case "place" if report.request.quantity > order.quantity:  # a venue may cut an order, never enlarge it
                return None
            case "cancel" if report.status != "done":
                return None
            case "amend" if report.status != "open":
                return Rejected(Cause.NOT_OPEN, f"The order no longer rests. {report.reason}".strip())
            case "amend":
                landed = report.request
                cut = landed.quantity < order.quantity and report.time > sent
                if landed.price != order.price or not (cut or landed.quantity == order.quantity):
                    return None
        return self._accepted(order, report)

    def _accepted(self, order: OrderRequest, report: OrderReport) -> Accepted:
        if report.request.quantity < order.quantity:
            self._markets.refresh_soon()  # a cap may have shrunk
        if (time := self._client.clock.bounded(report.time)) != report.time:
            report = replace(report, time=time)
        return Accepted(self._markets.report(report))

    def _failed(self, action: Action, order: OrderRequest, failure: Failure) -> Outcome:
        match failure.kind:
            case Cause() as cause:
                return Rejected(cause, failure.reason)
            case FailureKind.UNAVAILABLE | FailureKind.RATE_LIMIT | FailureKind.BLOCKED | FailureKind.CLOCK:
                if failure.answered:
                    _log_failure(action, order, failure.reason, Deferred)
                return Deferred(failure.wait, failure.reason)
            case FailureKind.STALE_RULES:
                self._markets.refresh_soon()
                if self._markets[order.symbol].departed and (action != "place" or order.reduces):
                    # A venue settles the positions of a contract and ends its orders before it drops it.
                    return Rejected(Cause.NOTHING_TO_REDUCE if action == "place" else Cause.NOT_OPEN, failure.reason)
                return Rejected(Cause.INVALID, failure.reason)
            case FailureKind.POSITION_MODE:
                return Rejected(Cause.INVALID, failure.reason)
            case _:
                return Unknown(failure.reason, failure.unlisted_code)


def _is_entry(action: Action, order: OrderRequest) -> bool:
    return action == "place" and not order.reduces


def _log_failure(action: Action, order: OrderRequest, reason: str, outcome: type[Outcome]) -> None:
    about = {"action": action, "market": order.symbol, "client_id": order.client_id}
    log.warning("order_failed", **about, outcome=outcome.__name__, reason=reason)
