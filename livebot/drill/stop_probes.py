"""Questions on stops that rest ahead of a position, or beside limit exits. The bot acts on these answers."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from decimal import Decimal

from livebot.drill.orders import OutcomeUnknown, StepFailed, describe, figure
from livebot.drill.probes import Probes, Unanswered, verdict
from livebot.drill.steps import FAR, NEAR, Steps
from livebot.live.core.stop_facts import StopFacts
from ports.execution import OrderReport, OrderRequest, Rejected

_FOLLOW_SECONDS = 5.0  # after which a stop that has not fired is moved up to the price again


class StopProbes:
    def __init__(self, steps: Steps, probes: Probes, *, wait: float, may_double: bool) -> None:
        self._steps, self._probes, self._wait, self._may_double = steps, probes, wait, may_double
        self._outlives: bool | None = None
        self._stays_whole: bool | None = None
        self._is_cut_to_fit: bool | None = None
        self._is_blocked: bool | None = None

    def facts(self, earlier: StopFacts | None) -> StopFacts:
        """A question that got no answer keeps that of an earlier drill in the same position mode."""
        steps, seen = self._steps, (self._outlives, self._stays_whole, self._is_cut_to_fit)
        if earlier is None or earlier.hedge != steps.hedge:
            earlier = StopFacts()
        keeps = False if False in seen else earlier.keeps_stops if None in seen else True
        blocked = earlier.limit_exits_block_stops if self._is_blocked is None else self._is_blocked
        return StopFacts(keeps, blocked, steps.hedge, drilled_at=steps.record.began)

    async def while_flat(self) -> str:
        return await self._probes.fate(await self._steps.exit_at(-FAR))

    async def after_close(self) -> str:
        stop = self._steps.stop
        report = await self._probes.after_settling(stop)
        self._outlives = _is_whole(stop, report)
        return "Yes, it still rests." if self._outlives else f"No. {verdict(stop, report)}"

    async def oversized(self) -> str:
        async with self._position(1):
            return await self._probes.fate(await self._steps.exit_at(-FAR, 2 * self._steps.size))

    async def after_partial_close(self) -> str:
        steps, orders = self._steps, self._steps.orders
        async with self._position(2):
            stop = await orders.rest(await steps.exit_at(-FAR, 2 * steps.size))
            await orders.trade(orders.order("market", steps.size, exit=True))
            report = await self._probes.after_settling(stop)
        self._stays_whole = _is_whole(stop, report)
        return verdict(stop, report)

    async def excess_limit_exit(self) -> str:
        """Three exits for half each, so that the oldest, the furthest and the newest are different orders."""
        steps, orders = self._steps, self._steps.orders
        async with self._position(2):
            oldest = await orders.rest(await self._probes.limit_exit(steps.size, NEAR))
            furthest = await orders.rest(await self._probes.limit_exit(steps.size, FAR))
            exits = {"oldest": oldest, "furthest": furthest}
            newest = await self._probes.limit_exit(steps.size, (NEAR + FAR) / 2)
            gone = []
            if isinstance(await orders.attempt(newest), Rejected):
                gone.append("newest")
            else:
                exits["newest"] = newest
            for name, order in exits.items():
                if not _is_whole(order, await self._probes.after_settling(order)):
                    gone.append(name)
        return f"The {' and the '.join(gone)}." if gone else "None: all three rest."

    async def beside_limit_exit(self) -> str:
        steps, orders = self._steps, self._steps.orders
        async with self._position(2):
            await orders.rest(await self._probes.limit_exit(2 * steps.size, FAR))
            placed = await orders.attempt(stop := await steps.exit_at(-FAR))
            if isinstance(placed, Rejected) or not _is_whole(stop, placed):
                self._is_blocked = True
                return f"Refused: {placed.reason}" if isinstance(placed, Rejected) else verdict(stop, placed)
            await steps.withdraw(stop)
            fired = await self._fire(steps.size)
        self._is_blocked = fired.filled < steps.size
        return f"It rests, and fails when it fires: {fired.reason}" if self._is_blocked else "It rests, and it fills."

    async def fired_oversized(self) -> str:
        self._need_time()
        async with self._position(1):
            fired = await self._fire(2 * self._steps.size)
        self._is_cut_to_fit = fired.filled == self._steps.size
        return "It closes the position." if self._is_cut_to_fit else f"It leaves the position open: {fired.reason}"

    async def fired_flat(self) -> str:
        fired = await self._fire(self._steps.size)
        if fired.filled:
            raise StepFailed(f"the {describe(fired.request)} traded {figure(fired.filled)} with no position to close")
        return f"It ends unfilled: {fired.reason}"

    @asynccontextmanager
    async def _position(self, parts: int) -> AsyncIterator[None]:
        """Hold this many times the drill's size, then cancel and close what is left."""
        if parts > 1 and not self._may_double:
            raise Unanswered("it needs twice the drill's size, which is above risk.max_position_usd")
        orders = self._steps.orders
        await orders.trade(orders.order("market", parts * self._steps.size, exit=False))
        try:
            yield
        except (Unanswered, OutcomeUnknown) as why:  # the latter may be a refusal whose code is not known
            await self._close()
            raise Unanswered(str(why)) from None
        await self._close()

    async def _close(self) -> None:
        steps, record = self._steps, self._steps.record
        for sent in record.unfinished():
            if sent.report:
                await steps.withdraw(sent.request)
        steps.check_alone()
        if left := record.filled(exits=False) - record.filled(exits=True):
            await steps.orders.trade(steps.orders.order("market", left, exit=True))

    async def _fire(self, quantity: Decimal) -> OrderReport:
        """Keep a stop just behind the price until the market reaches it. Returns how it ended."""
        self._need_time()
        steps, now = self._steps, asyncio.get_running_loop().time
        deadline = now() + self._wait
        while (left := deadline - now()) > 0:
            stop, placed = await self._probes.exit_within_reach(-1, quantity)
            if isinstance(placed, Rejected):
                raise Unanswered(f"such a stop is refused: {placed.reason}")
            if placed.status == "open" and not _is_whole(stop, placed):
                await steps.orders.cancel(stop)
                raise Unanswered("such a stop is cut when it is placed")
            ended = await self._ends_within(stop, min(left, _FOLLOW_SECONDS))
            report = await steps.orders.cancel(stop)
            if ended or report.filled or report.reason:
                return report
        raise Unanswered(f"the price did not reach the stop in {self._wait:g} s")

    async def _ends_within(self, order: OrderRequest, seconds: float) -> bool:
        return await self._steps.streams.within(seconds, lambda: self._steps.record.orders[order.client_id].done)

    def _need_time(self) -> None:
        if not self._wait:
            raise Unanswered("--wait is 0")


def _is_whole(order: OrderRequest, report: OrderReport) -> bool:
    return report.status == "open" and report.request.quantity == order.quantity
