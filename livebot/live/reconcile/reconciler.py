"""The one reconciler, for start-up, reconnects and the periodic check. A failed read changes nothing."""

import asyncio
from collections.abc import Callable

import structlog

from livebot.errors import UserError
from livebot.live.context import BotContext
from livebot.live.core.client_ids import origin_of
from livebot.live.reconcile.fill_reader import FillReader
from livebot.live.registry import RunnerRegistry
from livebot.live.runner.reconciliation import AccountReading
from livebot.live.runner.runner import LiveStrategyRunner
from livebot.live.tasks import all_of
from ports.execution import Fill, KeyRefused, OrderReport, PositionReport, ReadFailed
from ports.waiting import wait_briefly

log = structlog.get_logger()

BUSY_INTERVAL = 10.0
_IDLE_INTERVAL = 60.0
_SHORTEST_INTERVAL = 1.0
_AFTER_FAILURE = 3.0
_ROUND_DEADLINE = 60.0
_OUTAGE_SECONDS = 30.0
_STREAM_GRACE = 3.0


class Reconciler:
    def __init__(self, bot: BotContext, registry: RunnerRegistry, after_round: Callable[[], None]) -> None:
        self._bot, self._registry, self._after_round = bot, registry, after_round
        self._port, self._loop = bot.port, bot.loop
        self.progress_at = self._loop.time()
        self.failing_since: float | None = None
        self.last_failure = ""  # of a read, in the venue's words
        self.stream_since: int | None = None
        self._fill_reader = FillReader(bot.port, registry)
        self._dead_streams = 0  # in a row
        self._wanted = asyncio.Event()
        self._waiters: list[asyncio.Future[None]] = []
        self._unheard: set[tuple[str, str]] = set()
        self._taking_over: set[LiveStrategyRunner] = set()

    def runner_of(self, fill: Fill) -> str | None:
        runner = self._registry.on_leg(fill.symbol, fill.leg)
        return runner.name if runner else None

    async def may_have_fills(self, symbol: str, since: int) -> bool:
        return await self._fill_reader.may_have_fills(symbol, since)

    async def fills(self, symbol: str, since: int) -> list[Fill]:
        return await self._fill_reader.fills(symbol, since)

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
        for runner in self._registry:
            if runner.view.busy:
                runner.reconciliation.search_fills()
        self.hurry()

    def on_stream_fill(self, fill: Fill) -> None:
        self._unheard.discard((fill.symbol, fill.trade_id))
        if self._dead_streams:
            self._dead_streams = 0
            self._bot.alarms.end("stream_dead")

    async def run(self) -> None:
        while True:
            began = self._loop.time()
            await self._try_round()
            await self._rest(began)

    async def _rest(self, began: float) -> None:
        if self.failing_since is not None:
            await asyncio.sleep(_AFTER_FAILURE)
            return
        for waited in range(1, int(_IDLE_INTERVAL / BUSY_INTERVAL) + 1):
            await self._wait_until(began + waited * BUSY_INTERVAL)
            if self._wanted.is_set() or any(runner.view.needs_watching for runner in self._registry):
                break
        while not self._waiters and self._loop.time() < began + _SHORTEST_INTERVAL:
            self._wanted.clear()
            await self._wait_until(began + _SHORTEST_INTERVAL + 0.002)

    async def _wait_until(self, deadline: float) -> None:
        await wait_briefly(self._wanted, deadline - self._loop.time())

    async def _try_round(self) -> None:
        bot = self._bot
        self._wanted.clear()
        waiters = list(self._waiters)
        try:
            async with asyncio.timeout(_ROUND_DEADLINE):
                await self._round()
        except (ReadFailed, TimeoutError) as failure:
            self.on_read_failure(failure)
            self.failing_since = self.failing_since or self._loop.time()
            if self._loop.time() >= self.failing_since + _OUTAGE_SECONDS and not bot.key_fault:
                message = f"The exchange cannot be read ({failure or 'no answer'}). Stops that rest there still work."
                bot.alarms.begin(bot.alert("outage", message))
        else:
            self.failing_since = None
            bot.alarms.end("outage")
            bot.set_key_fault(None)
            self._after_round()
            del self._waiters[: len(waiters)]
            for waiter in waiters:
                if not waiter.done():
                    waiter.set_result(None)
        self.progress_at = self._loop.time()

    async def _round(self) -> None:
        bot, registry = self._bot, self._registry
        readings = {runner: runner.reconciliation.new_reading() for runner in registry}
        positions = asyncio.ensure_future(self._port.positions())
        orders = asyncio.ensure_future(self._port.open_orders(list(registry.by_symbol)))
        await all_of([positions, orders])
        if bot.account.key_id != bot.settings.key_id:
            await self._check_same_account(positions.result(), orders.result())
        for position in positions.result():
            if (runner := registry.on_leg(position.symbol, position.leg)) in readings:
                readings[runner].positions.append(position)
        self._sort_orders(orders.result(), readings)
        for runner, reading in readings.items():
            runner.reconciliation.compare(reading)

    async def _check_same_account(self, positions: list[PositionReport], orders: list[OrderReport]) -> None:
        """Keys may rotate, but the account must stay. Another one shows itself by knowing nothing of the snapshot."""
        witnesses = [runner for runner in self._registry if runner.reconciliation.can_identify_account]
        known = not witnesses or any(self._bot.ids.own(report.request.client_id) for report in orders)
        for runner in witnesses:
            known = known or await runner.reconciliation.is_known_to_account(positions)
        if not known:
            raise UserError(
                "The saved state belongs to another account: the API key has changed, and this account knows none of "
                f"the orders and positions saved for {', '.join(runner.name for runner in witnesses)}. "
                "Use a key of that account, or give this one a state_dir of its own."
            )
        self._bot.account.key_id = self._bot.settings.key_id
        self._bot.snapshot.touch()

    def _sort_orders(self, reports: list[OrderReport], readings: dict[LiveStrategyRunner, AccountReading]) -> None:
        """Give each runner its own orders. Other people's take slots, may cover a foreign position, or show a rival."""
        foreign_conditional = []
        for report in reports:
            request, origin = report.request, origin_of(report.request.client_id)
            near = self._registry.on_leg(request.symbol, request.position_side)
            same_name = origin is not None and origin.bot == self._bot.ids.bot
            owner = self._registry.behind_order(request.symbol, request.client_id)
            if owner := owner or (near if same_name and near in self._taking_over else None):
                if owner in readings:
                    readings[owner].orders.append(report)
                continue
            if request.conditional:
                foreign_conditional.append(request.symbol)
            if near in readings and request.kind == "stop" and request.reduces:
                readings[near].foreign_stops += request.quantity
            if near in readings and origin:
                who = "a bot of this name with another state folder" if same_name else "another livebot"
                readings[near].rival = f"{who} has orders on this symbol and side"
        self._taking_over.clear()
        self._bot.slots.count_foreign(foreign_conditional)

    def on_read_failure(self, failure: Exception) -> None:
        self.last_failure = str(failure) or "no answer"
        log.warning("read_failed", reason=self.last_failure)
        if isinstance(failure, KeyRefused):
            self._bot.set_key_fault(f"The venue refuses the API key ({failure})")

    def on_missed_fill(self, fill: Fill) -> None:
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
                self._bot.alarms.begin(self._bot.alert("stream_dead", message))
