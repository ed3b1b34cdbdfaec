"""`LiveStrategyRunner`: one symbol and direction. Events change its ledger, and each ends in a sync pass."""

import asyncio
from collections.abc import Sequence
from decimal import Decimal
from time import perf_counter

import structlog
from msgspec.structs import replace

from livebot.live.context import BotContext
from livebot.live.core import fill_matching, order_events
from livebot.live.core.desired_book import reject_exit_order
from livebot.live.core.effects import Effects
from livebot.live.core.ledger import CloseRequest, Ledger
from livebot.live.core.position_check import PositionCheck
from livebot.live.core.state import RunnerState
from livebot.live.planning.plan import Plan, PlanInputs
from livebot.live.planning.planner import plan_for
from livebot.live.runner.bar_history import BarHistory
from livebot.live.runner.commands import RunnerCommands
from livebot.live.runner.control import RunnerControl
from livebot.live.runner.dispatcher import OrderDispatcher
from livebot.live.runner.member import PortfolioMember
from livebot.live.runner.order_query import ReconcilerLink
from livebot.live.runner.reconciliation import RunnerReconciliation
from livebot.live.runner.strategy_driver import StrategyDriver
from livebot.live.runner.sync_lock import SyncLock
from livebot.live.runner.view import RunnerView
from livebot.live.tasks import BackgroundTasks
from livebot.risk.admission import EntryGate
from livebot.risk.exposure import RunnerExposure
from ports.execution import Fill, FundingPayment, OrderReport
from ports.market import TIMEFRAME_MS, ClosedBar

log = structlog.get_logger()

_RETRY_AFTER_FAULT = 1.0
_SHORT_BACKOFF = 1.0
_UNSENT_REVIEW_MS = 5_000


class LiveStrategyRunner:
    """Keeps the exchange as the strategy's book wants it. A `Trader` makes the runners and feeds them.

    Events come in through the `on_` methods, and commands through `control` and `commands`.
    `view` answers questions about it.
    """

    def __init__(self, ledger: Ledger, bot: BotContext, reconciler: ReconcilerLink) -> None:
        self.name, self.symbol, self.direction = ledger.name, ledger.symbol, ledger.direction
        self._ledger, self._bot, self._reconciler = ledger, bot, reconciler
        port, settings = bot.port, bot.settings
        self._exposure = RunnerExposure(bot.exposure, ledger.symbol)
        self._exposure.leverage = settings.leverage or ledger.leverage
        gate = EntryGate(ledger.direction, settings.limits, bot.host.info.capabilities, self._exposure)
        state = RunnerState(
            ledger,
            gate,
            port.traits,
            bot.account.stop_facts,
            port.rules(ledger.symbol),
            TIMEFRAME_MS[settings.timeframe],
        )
        self._state, self._check = state, PositionCheck(state)
        self._lock = lock = SyncLock(self._begin, self._sync, self._on_error)
        self._tasks = BackgroundTasks(self._on_error)  # strategy calls and requests, which wait outside the lock
        self.history = BarHistory(ledger, bot)
        driven_with = state, self.history, bot, lock, self._tasks
        self.member = PortfolioMember(*driven_with) if bot.host.info.portfolio else None
        self._driver = self.member or StrategyDriver(*driven_with)
        self._dispatcher = OrderDispatcher(state, bot, lock, self._tasks)
        self._slots = bot.slots.pool(ledger.symbol)
        self.control = RunnerControl(state, bot, lock)
        self.commands = RunnerCommands(state, bot, lock)
        self.reconciliation = RunnerReconciliation(state, self._check, bot, lock, reconciler, self.on_order)
        self.view = RunnerView(state, self._check, bot, self._driver, self._dispatcher, self.reconciliation)
        self.bootstrap = self._driver.bootstrap

        self._exits_held = self._sync_is_due = self._closed = False
        self._timer: asyncio.Handle | None = None
        self._exposure.update(ledger.exposure_usd())
        self._mark()

    # Market data

    def on_history(self, bars: Sequence[ClosedBar]) -> None:
        with self._lock:
            if self._ledger.bar and self._ledger.bar.time > self._state.market_time:
                self._drop_future_bar()
            self._check.correct_first_reading()
            self._take_close(bars, None)
            self.history.take_history(bars)

    def on_bars(self, bars: Sequence[ClosedBar]) -> None:
        """Closed bars, oldest first. One that is not newer than the last is skipped."""
        self._dispatcher.bar_arrived = perf_counter()
        self._take_close(bars, self._bot.loop.time())
        self.history.take_new(bars)
        self._driver.proceed()  # the strategy's answer brings the sync pass
        self._bot.note_change(self.symbol)

    def on_price(self, price: float, time: int) -> None:
        state, plan = self._state, self._dispatcher.plan
        review = plan.unsent and (state.price is None or time > state.market_time + _UNSENT_REVIEW_MS)
        state.last_price.take(price, time, self._bot.loop.time())
        self._mark()
        if review or not plan.wake_below < price < plan.wake_above:
            self.sync()

    def on_feed_fault(self, fault: str | None) -> None:
        with self._lock:
            self._state.last_price.feed_fault = fault

    # The account

    def on_fill(self, fill: Fill) -> None:
        if self._ledger.fills_from is None:  # the first reading of the position will include it
            return
        with self._lock:
            if fill_matching.take_fill(self._state, fill, found_late=False):
                order = self._state.ledger.orders.get(fill.client_id or "")
                if order and order.role == "entry":
                    self._dispatcher.fill_arrived = perf_counter()
                self.on_price(float(fill.price), fill.time)

    def on_order(self, report: OrderReport) -> None:
        """A report of one of this bot's orders."""
        state, client_id = self._state, report.request.client_id
        order = self._ledger.orders.get(client_id)
        if client_id in state.finished or (order and order.is_told_by(report)):
            return
        with self._lock:
            if order:
                order_events.on_report(state, order, report)
            elif report.status != "done":
                order_events.adopt(state, report, from_lost_state=not self._bot.ids.own(client_id))

    def on_funding(self, payment: FundingPayment, funded_size: Decimal) -> float:
        """Give each position its share of a payment for `funded_size`. Returns the share of the foreign ones."""
        foreign = 0.0
        for position in self._ledger.funded_by(payment):
            position.funding += (share := float(payment.amount * position.quantity / funded_size))
            foreign += share if position.foreign else 0.0
        self._bot.snapshot.touch(self._ledger)
        return foreign

    def on_leverage(self, leverage: float | None) -> None:
        self._exposure.leverage = self._ledger.leverage = leverage
        self._exposure.update(self._exposure.usd)

    def on_settings(self, fault: str | None) -> None:
        """Why leverage, margin mode or position mode are not known to be as configured, if they are not."""
        if self._state.settings_fault != fault:
            with self._lock:
                self._state.settings_fault = fault

    # The bot

    def on_new_day(self) -> None:
        if (price := self._state.last_price.value) is not None and (self._ledger.positions or self._ledger.overnight):
            self._bot.account.day.carry_over(self._ledger, price)
            self._bot.snapshot.touch(self._ledger)

    def on_stale_state(self) -> None:
        self._search_fills()
        self._bot.loop.call_later(self._state.patience, self._search_fills)  # the venue's history may lag

    def _search_fills(self) -> None:
        if not self._closed:
            self.reconciliation.search_fills()
            self.sync_soon()

    def on_new_limits(self) -> None:
        with self._lock:
            limits, capabilities = self._bot.settings.limits, self._bot.host.info.capabilities
            self._state.gate = replace(self._state.gate, limits=limits, capabilities=capabilities)

    def on_new_strategy(self, *, reset_state: bool) -> None:
        with self._lock:
            self.on_new_limits()
            self._driver.restart(reset_state=reset_state)

    # The coverage watchdog's hooks

    def resync_protective_orders(self) -> None:
        """Have each stop and take-profit looked up now, and placed again if it is gone."""
        with self._lock:
            for order in self._ledger.orders.values():
                order.suspect |= order.role in ("stop", "take_profit") and order.rests

    def set_protective_sync_hold(self, held: bool) -> None:
        """Leave stops and take-profits where they are. Cancels still run, and new size is still covered."""
        with self._lock:
            self._exits_held = held

    # The sync pass

    def sync(self) -> None:
        self._sync_is_due = False
        with self._lock:
            pass

    def sync_soon(self) -> None:
        if not self._sync_is_due:
            self._sync_is_due = True
            self._bot.loop.call_soon(self.sync)

    @property
    def idle(self) -> bool:
        return not self._tasks

    async def settled(self) -> None:
        """Wait until no strategy call, request or short back-off is pending."""
        while True:
            await self._tasks.drained()
            wake_at = None if self._closed else self._dispatcher.plan.wake_at
            if self._sync_is_due:
                await asyncio.sleep(0)
            elif wake_at is not None and (wait := wake_at - self._bot.loop.time()) < _SHORT_BACKOFF:
                await asyncio.sleep(max(wait, 0) + 0.003)
            else:
                return

    def close(self) -> None:
        self._closed = True
        self._tasks.close()
        self.reconciliation.close()
        self._set_timer(None)
        self._slots.claim(self.sync_soon)

    def _begin(self) -> None:
        """Tell the pure core what it cannot find out for itself."""
        state, bot = self._state, self._bot
        state.now, state.market_time = bot.loop.time(), bot.port.now()
        if (rules := bot.port.rules(self.symbol)) is not state.rules:
            state.take_rules(rules)
        state.key_is_refused, state.is_stale = bot.key_fault is not None, bot.account.stale

    def _sync(self) -> None:
        """Book what has filled, plan, send, and let the strategy hear what is new."""
        state = self._state
        if self._closed:
            return
        if state.unmatched_fills:
            self._bot.roll_day()
            fill_matching.book_matched(state, self._bot.ids, self._check)
        if state.effects.found_stale:
            self._bot.found_stale()
            state.is_stale = True
        if state.reconciled:
            plan = self._final_plan()
            self._slots.claim(self.sync_soon, plan.slots)
            self._dispatcher.carry_out(plan)
            self._set_timer(plan.wake_at)
        self._exposure.update(self._ledger.exposure_usd())
        self._mark()
        self._bot.snapshot.touch(self._ledger)
        self._driver.proceed()
        self._bot.note_change(self.symbol)
        if state.effects:
            self._publish()
        self.reconciliation.follow_questions()

    def _final_plan(self) -> Plan:
        """A plan may find a level passed or an entry refused. That changes the book, so it is then made again."""
        state, ledger = self._state, self._ledger
        for position in ledger.positions.values() if ledger.flattening else ():
            if not position.foreign or (ledger.flattening == "all" and position.leg in (None, position.side)):
                state.end(position, CloseRequest("flatten" if ledger.flattening == "all" else "daily_loss_limit"))
        while True:
            state.tidy()
            plan = plan_for(state, self._plan_inputs())
            if not (plan.hit or plan.dropped or plan.dropped_exits or plan.triggered):
                return plan
            for position, role in plan.hit:
                order_events.hit(state, position, role)
            for desired, reason in plan.dropped:
                state.reject(desired, reason, state.market_time)
            for desired_exit, reason in plan.dropped_exits:
                reject_exit_order(state, desired_exit.order, reason, state.market_time)
            for desired in plan.triggered:
                desired.at_market, desired.fresh_until = True, state.market_time + state.freshness_ms
                desired.asked_at = state.bar_time(state.market_time) if desired.waited else desired.asked_at

    def _plan_inputs(self) -> PlanInputs:
        bot, state, check, strategy_fault = self._bot, self._state, self._check, self._driver.fault
        waits = bot.entries_wait or strategy_fault or state.settings_wait or self.reconciliation.rival
        mismatch = None if check.agrees else "the position does not match the fills"
        return PlanInputs(
            entries_wait=waits or state.last_price.feed_fault or mismatch or self.commands.entries_wait,
            catching_up=bool(self.history.waiting or not self.history.loaded),
            withdraw_entries=bot.stopping or strategy_fault is not None,  # nothing would protect their fills
            # The strategy's answer to a waiting bar may move them.
            hold_exits=self._exits_held or (bool(self.history.waiting) and not strategy_fault),
            keep_leftovers=check.shows_more,
            position_agrees=check.agrees,
            slots=self._slots.room_for(self.sync_soon),
            resting_rungs=bot.settings.resting_rungs,
        )

    def _publish(self) -> None:
        bot, effects, self._state.effects = self._bot, self._state.effects, Effects()
        for fill in effects.fills:
            bot.account.day.count(self._ledger, fill)
        bot.record(self.name, effects.events)
        for alert in effects.alerts:
            bot.alarms.once(self.view.alert(alert.kind, alert.message), alert.subject)
        if effects.slots_full:
            self._slots.found_full()
        if effects.wants_reading:
            self._reconciler.hurry()

    def _set_timer(self, when: float | None) -> None:
        if self._timer:
            self._timer.cancel()
        # Event loops round their clocks, so a timer set for the very moment can fire just before it.
        self._timer = None if when is None else self._bot.loop.call_at(when + 0.002, self.sync)

    def _on_error(self, error: BaseException) -> None:
        log.error("runner_failed", runner=self.name, exc_info=error)
        self._bot.alarms.once(self.view.alert("runner_failed", f"A fault in livebot itself: {error!r}"))
        self._set_timer(self._bot.loop.time() + _RETRY_AFTER_FAULT)

    # Prices

    def _take_close(self, bars: Sequence[ClosedBar], received_at: float | None) -> None:
        day = self._bot.account.day
        if self._ledger.overnight and (before := [each.bar for each in bars if each.bar.time < day.midnight]):
            day.take_midnight_price(self._ledger, before[-1].close)
        if bars:
            self._state.last_price.take(bars[-1].bar.close, bars[-1].bar.time + self._state.bar_ms, received_at)
            self._mark()

    def _mark(self) -> None:
        price = self._state.last_price.value
        if price is not None and (self._ledger.positions or self._exposure.unrealised):
            self._exposure.mark(sum(position.pnl(price) for position in self._ledger.own_positions()))

    def _drop_future_bar(self) -> None:
        """Recover from a state that was saved with a wrongly dated bar, and so with a wrong clock."""
        state = self._state
        state.effects.event("future_bar_dropped", state.market_time, bar_time=self.view.last_bar_time)
        self._ledger.bar, state.last_price.time = None, 0
        self.history.forget()
        self._check.rewind_from_future()
        self._bot.account.rewind_from_future(state.market_time)
