"""Questions that venues leave undocumented, put to this one. No answer is a failure.

A probe leaves the drill's orders and position as it found them, or raises `StepFailed`.
"""

from contextlib import suppress
from decimal import Decimal
from itertools import groupby

from msgspec.structs import replace

from livebot.drill.orders import OutcomeUnknown, StepFailed, describe, figure, required
from livebot.drill.steps import FAR, NEAR, Steps
from ports.execution import Fill, OrderKind, OrderReport, OrderRequest, Rejected

_THROUGH_THE_BOOK = 0.005  # past any spread, and inside any price band
_WITHIN_REACH = 0.0002
_SETTLING_SECONDS = 1.0  # for the venue's own cancels and trims to show


class Unanswered(Exception):
    """The question does not arise here, or cannot be put safely."""


class Probes:
    def __init__(self, steps: Steps, *, demo: bool, wait: float) -> None:
        self._steps, self._demo, self._wait = steps, demo, wait

    async def crossing_post_only(self) -> str:
        orders = self._steps.orders
        return await self.fate(
            orders.order("limit", self._steps.size, await orders.away(_THROUGH_THE_BOOK), exit=False)
        )

    async def event_order(self) -> str:
        streams, order_id = self._steps.streams, self._steps.entry.order_id

        def words() -> list[str]:
            events = [event for event in streams.events if event.order_id == order_id]
            return [word for word, _ in groupby("fill" if isinstance(e, Fill) else e.status for e in events)]

        await streams.within(_SETTLING_SECONDS, lambda: "done" in words())
        return f"{', '.join(words()).capitalize()}."

    async def second_stop(self) -> str:
        return await self.fate(await self._steps.exit_at(-FAR))

    async def small_conditional(self) -> str:
        return await self.fate(await self._small_exit("take_profit"))

    async def small_limit_exit(self) -> str:
        return await self.fate(await self._small_exit("limit"))

    async def oversized_exit(self) -> str:
        self._only_on_demo()
        return await self.fate(await self.limit_exit(2 * self._steps.size, FAR))

    async def exit_above_cap(self) -> str:
        self._only_on_demo()
        rules = self._steps.orders.port.rules(self._steps.record.symbol)
        return await self.fate(await self._steps.exit_at(FAR, rules.round_quantity(rules.max_market_quantity * 2)))

    async def outranked_exit(self) -> str:
        orders, size, part = self._steps.orders, self._steps.size, self._least()
        if part >= size:
            raise Unanswered("the smallest position has no parts")
        whole = await orders.rest(await self.limit_exit(size, FAR))
        nearer = await orders.attempt(await self.limit_exit(part, NEAR))
        if isinstance(nearer, Rejected):
            await orders.cancel(whole)
            raise Unanswered(f"the nearer exit was refused: {nearer.reason}")
        report = await self.after_settling(whole)
        for order in nearer.request, whole:
            await orders.cancel(order)
        return verdict(whole, report)

    async def close_beside_limit(self) -> str:
        orders, size = self._steps.orders, self._steps.size
        await self._steps.market_entry()
        stop = await orders.rest(await self._steps.exit_at(-FAR))
        limit = await orders.rest(await self.limit_exit(size, FAR))
        result = await orders.attempt(close := orders.order("market", size, exit=True))
        if not isinstance(result, Rejected):
            await orders.filled_whole(close, result)
        stays = (await self.after_settling(limit)).status == "open"
        await orders.cancel(limit)
        if isinstance(result, Rejected):
            await orders.trade(orders.order("market", size, exit=True))
        await orders.cancel(stop)
        if isinstance(result, Rejected):
            return f"No: {result.reason}"
        return f"Yes, and the limit exit {'still rests' if stays else 'ends'}."

    async def fired_exit(self) -> str:
        if not self._wait:
            raise Unanswered("--wait is 0")
        steps, orders, streams = self._steps, self._steps.orders, self._steps.streams
        await steps.market_entry()
        earlier = steps.record.order_ids()
        stop, placed = await self.exit_within_reach(-1, steps.size)
        required(placed)
        exits = [stop]
        with suppress(StepFailed):  # the stop may have fired already
            take_profit, placed = await self.exit_within_reach(1, steps.size)
            required(placed)
            exits.append(take_profit)

        def fills() -> list[Fill]:
            return [fill for fill in streams.fills if fill.order_id not in earlier]

        await streams.within(self._wait, fills)
        reports = [await orders.cancel(order) for order in exits]
        if any(report.filled for report in reports):
            await streams.expect(fills, "it fired, and no fill came on the stream")
        steps.check_alone()
        if left := steps.size - sum(report.filled for report in reports):
            await orders.trade(orders.order("market", left, exit=True))
        if left == steps.size:
            raise Unanswered(f"the price reached neither in {self._wait:g} s")
        if fills()[0].client_id in [order.client_id for order in exits]:
            return "Yes."
        return "No. The bot traces it by the order's id."

    async def market_stream(self) -> str:
        streams = self._steps.streams
        if not await streams.within(self._wait, lambda: streams.prices):
            raise Unanswered("no price came. Either nobody traded, or the stream is silent")
        return "Yes."

    async def fate(self, order: OrderRequest) -> str:
        try:
            result = await self._steps.orders.attempt(order)
        except OutcomeUnknown as error:  # as a refusal does whose code the adapter does not know
            return f"Unclear: {error}."
        if isinstance(result, Rejected):
            return f"Refused: {result.reason}"
        if (await self._steps.orders.cancel(order)).filled:
            raise StepFailed(f"the market reached the {describe(order)}")
        return verdict(order, result)

    async def after_settling(self, order: OrderRequest) -> OrderReport:
        steps = self._steps
        sent = steps.record.orders[order.client_id]
        await steps.streams.within(_SETTLING_SECONDS, lambda: sent.done)
        report = await steps.orders.seen(order, lambda _: True, "a look-up misses the order")
        return sent.report or report

    async def exit_within_reach(self, sign: int, quantity: Decimal) -> tuple[OrderRequest, OrderReport | Rejected]:
        """As near as the venue takes it. The price may pass a level while the order travels."""
        steps = self._steps
        price = await steps.orders.away(0)
        tick = float(steps.orders.port.rules(steps.record.symbol).tick_at(price) / price)
        for factor in 1, 2, 4, 16:
            order = await steps.exit_at(sign * factor * max(_WITHIN_REACH, tick), quantity)
            if not isinstance(result := await steps.orders.attempt(order), Rejected):
                break
        return order, result

    async def _small_exit(self, kind: OrderKind) -> OrderRequest:
        order = replace(await self.limit_exit(self._least(), FAR), kind=kind)
        if order.quantity * (order.price or 0) >= self._steps.orders.port.rules(order.symbol).min_notional:
            raise Unanswered("this symbol's smallest quantity is worth more than that")
        return order

    async def limit_exit(self, quantity: Decimal, share: float) -> OrderRequest:
        orders = self._steps.orders
        return orders.order("limit", quantity, await orders.away(share), exit=True)

    def _least(self) -> Decimal:
        rules = self._steps.orders.port.rules(self._steps.record.symbol)
        return max(rules.min_quantity, rules.step)

    def _only_on_demo(self) -> None:
        if not self._demo:
            raise Unanswered("a bot sends no such order, so it is tried only on a demo account")


def verdict(order: OrderRequest, report: OrderReport) -> str:
    if report.status == "done":
        return f"Ended by the venue: {report.reason}"
    if report.request.quantity < order.quantity:
        return f"Cut from {figure(order.quantity)} to {figure(report.request.quantity)}."
    return "It rests whole."
