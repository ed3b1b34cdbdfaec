"""Takes away what a drill has left, going by its record alone, and touches nothing else."""

import asyncio
from collections.abc import Awaitable, Callable
from decimal import Decimal
from functools import partial
from itertools import dropwhile

from msgspec.structs import replace

from livebot.drill.orders import DrillOrders, StepFailed, describe, figure
from livebot.drill.record import SentOrder
from ports.execution import Cause, KeyRefused, ReadFailed, Rejected
from ports.retry import retry
from ports.rules import ZERO

_PAUSE = 0.25


class Cleanup:
    def __init__(self) -> None:
        self.done: list[str] = []
        self.obstacle = "the exchange does not answer"
        self._missed_since: dict[str, float] = {}

    async def run(self, orders: DrillOrders) -> Decimal:
        """Goes on until nothing of the drill's is left, so give it a timeout. Returns the size that others hold."""
        return await self.persist(partial(self._round, orders), _PAUSE)

    async def persist(self, attempt: Callable[[], Awaitable[Decimal]], pause: float) -> Decimal:
        def is_worth_repeating(error: Exception) -> bool:
            return isinstance(error, StepFailed | ReadFailed) and not isinstance(error, KeyRefused)

        def note(error: Exception, _pause: float) -> None:
            self.obstacle = str(error)

        return await retry(attempt, on=Exception, when=is_worth_repeating, first=pause, longest=pause, on_failure=note)

    async def _round(self, orders: DrillOrders) -> Decimal:
        """Raises `StepFailed` unless it found nothing to do or to wait for."""
        record = orders.record
        for report in await orders.listed():
            record.note(report)
        in_doubt = [sent.request for sent in record.unfinished() if not await self._settled(orders, sent)]
        # Stops stay until the position is flat. A limit exit could stand in the way of the close.
        await self._cancel(orders, conditional=False)
        trading = [sent for sent in record.unfinished() if sent.report and sent.report.status == "firing"]
        if trading or any(order.kind == "market" and order.reduces for order in in_doubt):
            raise StepFailed("an exit may still be trading")
        await self._close(orders)
        await self._cancel(orders, conditional=True)
        if in_doubt:
            raise StepFailed(f"the exchange has not shown what became of the {describe(in_doubt[0])}")
        return await orders.held()

    async def _settled(self, orders: DrillOrders, sent: SentOrder) -> bool:
        """The venue has shown the order, or has missed it for so long that it can no longer arrive."""
        asked_at = asyncio.get_running_loop().time()
        if await orders.look_up(sent.request):
            return True
        if asked_at < self._missed_since.setdefault(sent.request.client_id, asked_at) + orders.doubt_seconds:
            return sent.report is not None
        if sent.report and all(r.request.client_id != sent.request.client_id for r in await orders.listed()):
            sent.report = replace(sent.report, status="done")  # it ended so long ago that the venue has forgotten it
        return True

    async def _cancel(self, orders: DrillOrders, *, conditional: bool) -> None:
        for sent in orders.record.unfinished():
            if sent.report and sent.request.conditional == conditional:
                await orders.cancel(sent.request)
                self.done.append(f"cancelled the {describe(sent.report.request)}")

    async def _close(self, orders: DrillOrders) -> None:
        """Raises `StepFailed` unless the drill's position was gone already."""
        own = await _own_size(orders)
        if own <= 0:
            return
        held = await orders.held()  # a reading of nothing may only be late, and an exit can open no position
        order = orders.order("market", min(own, held or own), exit=True)
        result = await orders.attempt(order)
        if isinstance(result, Rejected):
            if result.cause is Cause.NOTHING_TO_REDUCE and not held:
                return
            raise StepFailed(f"the close was refused: {result.reason}")
        await orders.filled_whole(order, result)  # if it fails, the next round closes any rest
        self.done.append(f"closed {figure(order.quantity)}")
        raise StepFailed("the exchange has not shown that the position is closed")


async def _own_size(orders: DrillOrders) -> Decimal:
    """What the drill opened, less all that anyone has closed since: a position opened after that is not its own."""
    record = orders.record
    if orders.port.now() > record.began + orders.port.traits.fill_history_ms:
        return ZERO  # nothing can show any longer whose a position is
    entries = {client_id: sent for client_id, sent in record.orders.items() if not sent.request.reduces}
    entry_ids = {sent.report.order_id for sent in entries.values() if sent.report}
    fills = await orders.fills()
    own = [fill for fill in fills if fill.order_id in entry_ids or fill.client_id in entries]
    closing = "sell" if record.side == "long" else "buy"
    later = dropwhile(lambda fill: fill not in own, fills)
    closed = sum(fill.quantity for fill in later if fill.side == closing and fill.leg in (None, record.side))
    # Fills and order reports lag apart, so the larger count is the newer.
    opened = max(record.filled(exits=False), sum(fill.quantity for fill in own))
    return Decimal(opened - max(record.filled(exits=True), closed))
