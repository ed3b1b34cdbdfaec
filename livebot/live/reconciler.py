"""The one reconciler, for start-up, reconnects and the periodic check. A failed read changes nothing."""

import asyncio
from collections import defaultdict
from collections.abc import Callable

import structlog

from livebot.live.account import Account
from livebot.live.client_ids import origin_of
from livebot.live.identity import check_same_account
from livebot.live.inquiry import Inquiry
from livebot.live.roster import Roster
from livebot.live.runner import LiveStrategyRunner
from livebot.live.tasks import Tasks, all_of, wait_briefly
from ports.execution import Fill, KeyRefused, OrderReport, OrderRequest, PositionReport, ReadFailed
from ports.rules import ZERO

log = structlog.get_logger()

BUSY_INTERVAL = 10.0
_IDLE_INTERVAL = 60.0
_SHORTEST_INTERVAL = 1.0
_AFTER_FAILURE = 3.0
_ROUND_DEADLINE = 60.0
_OUTAGE_SECONDS = 30.0
_STREAM_GRACE = 3.0


class Reconciler:
    def __init__(self, account: Account, roster: Roster, after_round: Callable[[], None]) -> None:
        self._account, self._roster, self._after_round = account, roster, after_round
        self._port, self._loop = account.port, account.loop
        self.tasks = Tasks()
        self.inquiries: dict[LiveStrategyRunner, Inquiry] = {}
        self.progress_at = self._loop.time()
        self.failing_since: float | None = None
        self.last_failure = ""  # of a read, in the venue's words
        self.stream_since: int | None = None
        self._dead_streams = 0  # in a row
        self._wanted = asyncio.Event()
        self._waiters: list[asyncio.Future[None]] = []
        self._unheard: set[tuple[str, str]] = set()
        self._taking_over: set[LiveStrategyRunner] = set()

    def add(self, runner: LiveStrategyRunner) -> None:
        self.inquiries[runner] = Inquiry(
            runner, self._account, self._roster, self.tasks, self._on_missed_fill, self._on_failure
        )
        self.hurry()

    def remove(self, runner: LiveStrategyRunner) -> None:
        self.inquiries.pop(runner).stop()

    def ask(self, runner: LiveStrategyRunner, wants_reading: bool) -> None:
        if inquiry := self.inquiries.get(runner):
            inquiry.follow()
        if wants_reading:
            self.hurry()

    def hurry(self) -> None:
        self._wanted.set()

    async def next_round(self) -> None:
        """Wait for a round that begins after this call, and succeeds."""
        waiter = self._loop.create_future()
        self._waiters.append(waiter)
        self.hurry()
        await waiter

    def take_over(self, runner: LiveStrategyRunner) -> None:
        """In the next round, adopt the orders that this bot made from a state folder that it has lost."""
        self._taking_over.add(runner)

    def on_stream_ready(self) -> None:
        self.stream_since = self._port.now()
        self._unheard.clear()
        for runner in self._roster:
            runner.reading.wants_fills |= runner.ledger.busy
        self.hurry()

    def on_stream_fill(self, fill: Fill) -> None:
        self._unheard.discard((fill.symbol, fill.trade_id))
        if self._dead_streams:
            self._dead_streams = 0
            self._account.alarms.end("stream_dead")

    async def run(self) -> None:
        try:
            while True:
                began = self._loop.time()
                await self._try_round()
                await self._rest(began)
        finally:
            self.tasks.close()
            for inquiry in self.inquiries.values():
                inquiry.stop()

    async def _rest(self, began: float) -> None:
        if self.failing_since is not None:
            await asyncio.sleep(_AFTER_FAILURE)
            return
        for waited in range(1, int(_IDLE_INTERVAL / BUSY_INTERVAL) + 1):
            await self._wait_until(began + waited * BUSY_INTERVAL)
            if self._wanted.is_set() or any(
                r.ledger.lots or r.ledger.orders or not r.reading.agrees for r in self._roster
            ):
                break
        while not self._waiters and self._loop.time() < began + _SHORTEST_INTERVAL:
            self._wanted.clear()
            await self._wait_until(began + _SHORTEST_INTERVAL + 0.002)

    async def _wait_until(self, deadline: float) -> None:
        await wait_briefly(self._wanted, deadline - self._loop.time())

    async def _try_round(self) -> None:
        account = self._account
        self._wanted.clear()
        waiters = list(self._waiters)
        try:
            async with asyncio.timeout(_ROUND_DEADLINE):
                await self._round()
        except (ReadFailed, TimeoutError) as failure:
            self._on_failure(failure)
            self.failing_since = self.failing_since or self._loop.time()
            if self._loop.time() >= self.failing_since + _OUTAGE_SECONDS and not account.key_fault:
                message = f"The exchange cannot be read ({failure or 'no answer'}). Stops that rest there still work."
                account.alarms.begin(account.alert("outage", message))
        else:
            self.failing_since = None
            account.alarms.end("outage")
            account.set_key_fault(None)
            self._after_round()
            del self._waiters[: len(waiters)]
            for waiter in waiters:
                if not waiter.done():
                    waiter.set_result(None)
        self.progress_at = self._loop.time()

    async def _round(self) -> None:
        account, roster, port = self._account, self._roster, self._port
        asked_at, market_time = self._loop.time(), port.now()
        fills_before = {runner: runner.core.fills_booked for runner in roster}
        reading = asyncio.ensure_future(port.positions())
        listing = asyncio.ensure_future(port.open_orders(list(roster.by_symbol)))
        await all_of([reading, listing])
        if account.state.key_id != account.settings.key_id:
            await check_same_account(account, roster, reading.result(), listing.result())

        positions: dict[LiveStrategyRunner | None, list[PositionReport]] = defaultdict(list)
        for position in reading.result():
            positions[roster.on_leg(position.symbol, position.leg)].append(position)
        orders, rivals = self._sort_orders(listing.result())
        for runner, booked in fills_before.items():
            if runner in self.inquiries:
                overtaken = runner.core.fills_booked != booked
                read = None if overtaken else positions.get(runner, [])
                self._compare(runner, read, orders.get(runner, []), rivals.get(runner), asked_at, market_time)

    def _sort_orders(
        self, reports: list[OrderReport]
    ) -> tuple[dict[LiveStrategyRunner, list[OrderReport]], dict[LiveStrategyRunner, str]]:
        """Each runner's own orders, and the runners on whose side another livebot has orders."""
        orders: dict[LiveStrategyRunner, list[OrderReport]] = defaultdict(list)
        rivals: dict[LiveStrategyRunner, str] = {}
        others = []
        for report in reports:
            request = report.request
            runner = self._roster.behind_order(request.symbol, request.client_id)
            origin = origin_of(request.client_id)
            if not runner and origin and (near := self._roster.on_leg(request.symbol, request.position_side)):
                if origin.bot != self._account.ids.bot:
                    rivals[near] = "another livebot has orders on this symbol and side"
                elif near in self._taking_over:
                    runner = near
                else:
                    rivals[near] = "a bot of this name with another state folder has orders on this symbol and side"
            if runner:
                orders[runner].append(report)
            elif request.conditional:
                others.append(request)
        self._taking_over.clear()
        self._note_others(others)
        return orders, rivals

    def _note_others(self, conditional: list[OrderRequest]) -> None:
        """Other people's conditional orders take slots, and may cover a position that is not the bot's."""
        self._account.slots.count_strangers([request.symbol for request in conditional])
        for runner in self._roster:
            runner.others_stops = ZERO
        for stop in conditional:
            if stop.kind == "stop" and stop.reduces and (near := self._roster.on_leg(stop.symbol, stop.position_side)):
                near.others_stops += stop.quantity

    def _compare(
        self,
        runner: LiveStrategyRunner,
        positions: list[PositionReport] | None,
        reports: list[OrderReport],
        rival: str | None,
        asked_at: float,
        market_time: int,
    ) -> None:
        core, ledger, reading = runner.core, runner.ledger, runner.reading
        anything = positions or reports or rival or runner.rival or ledger.lots or ledger.orders or ledger.wishes
        settled = core.reconciled and core.strays_until is None
        if settled and not anything and reading.agrees and not reading.cursor_is_old(market_time):
            return
        with runner.turn:
            runner.rival = rival
            if core.strays_until is not None and asked_at > core.strays_until:
                core.strays_until = None
            for report in reports:
                runner.on_order(report)
            listed = {report.request.client_id for report in reports}
            for client_id, order in ledger.orders.items():
                if client_id in listed:
                    order.suspect = order.suspect and order.withdrawn
                elif order.rests and (order.since < asked_at or not core.reconciled):
                    order.suspect = True
            if positions is not None:
                reading.take(positions, market_time)
            inquiry = self.inquiries[runner]
            inquiry.follow(after_round=True)
            core.reconciled |= positions is not None and not inquiry.is_open

    def _on_failure(self, failure: Exception) -> None:
        self.last_failure = str(failure) or "no answer"
        log.warning("read_failed", reason=self.last_failure)
        if isinstance(failure, KeyRefused):
            self._account.set_key_fault(f"The venue refuses the API key ({failure})")

    def _on_missed_fill(self, fill: Fill) -> None:
        """A fill that only a read has found means a dead stream, unless the stream is merely behind."""
        if self.stream_since is not None and fill.time > self.stream_since:
            self._unheard.add((fill.symbol, fill.trade_id))
            self._loop.call_later(_STREAM_GRACE, self._rebuild_if_unheard, (fill.symbol, fill.trade_id))

    def _rebuild_if_unheard(self, fill: tuple[str, str]) -> None:
        if fill in self._unheard:
            self._unheard.clear()
            log.warning("stream_dead", symbol=fill[0], missed_trade=fill[1])
            self._port.rebuild_stream()
            self._dead_streams += 1
            if self._dead_streams > 1:
                message = "The account's stream reports no fills, even once rebuilt, so each is found up to 10 s late."
                self._account.alarms.begin(self._account.alert("stream_dead", message))
