"""`LiveStrategyRunner`: one symbol and direction. Events change its ledger, and each ends in a sync pass."""

import asyncio
from collections.abc import Callable, Sequence
from decimal import Decimal
from time import perf_counter

import structlog
from msgspec.structs import replace

from livebot.book.limits import EntryGate
from livebot.live import outcomes, tracing
from livebot.live.account import Account
from livebot.live.alarms import KINDS
from livebot.live.conversation import Conversation
from livebot.live.core import Core
from livebot.live.dispatch import Dispatcher
from livebot.live.effects import Effects
from livebot.live.ledger import Exit, Ledger, Lot
from livebot.live.plan import Conditions, Plan
from livebot.live.planner import plan_for
from livebot.live.reading import Reading, describe
from livebot.live.turn import Turn
from livebot.strategy.calls import OrderFilled
from ports.durations import DAY_MS
from ports.execution import Fill, OrderReport
from ports.market import TIMEFRAME_MS, ClosedBar
from ports.records import Alert
from ports.rules import ZERO

log = structlog.get_logger()

_RETRY_AFTER_FAULT = 1.0
_SHORT_BACKOFF = 1.0
_UNPLACED_REVIEW_MS = 5_000
SETTINGS_UNREAD = "the account's settings have not been read"
_PRICE_LIFE_SECONDS = 60.0  # of a price that the feed does not keep up


class LiveStrategyRunner:
    """Keeps the exchange as the strategy's book wants it. A `Trader` makes the runners and feeds them.

    `ask` is called after each pass that leaves something for the reconciler to find out.
    """

    def __init__(self, ledger: Ledger, account: Account, ask: Callable[["LiveStrategyRunner", bool], None]) -> None:
        self.ledger, self.name, self._account, self._ask = ledger, ledger.name, account, ask
        port, settings = account.port, account.settings
        self.share = account.totals.share(ledger)
        gate = EntryGate(ledger.symbol, ledger.direction, settings.limits, account.host.info.capabilities, self.share)
        self.core = Core(ledger, gate, port.traits, port.rules(ledger.symbol), TIMEFRAME_MS[settings.timeframe])
        self.turn = Turn(self._begin, self._sync, self.on_error)
        self.reading = Reading(self.core)
        self.conversation = Conversation(self.core, account, self.share, self.turn)
        self.dispatcher = Dispatcher(self.core, account, self.turn)
        self._slots = account.slots.pool(ledger.symbol)

        self.price = ledger.bar.close if ledger.bar else None
        self._price_time = ledger.bar.time + self.core.bar_ms if ledger.bar else 0
        for lot in ledger.lots.values():
            if lot.quantity and lot.filled_at > self._price_time:  # the bar's close is from before this position
                self.price, self._price_time = lot.entry_price, lot.filled_at
        self._priced_at: float | None = None  # when a current price last came, by this process's clock
        self.feed_fault: str | None = None
        self.settings_fault: str | None = SETTINGS_UNREAD
        self.settings_are_read = False
        self.rival: str | None = None
        self.others_stops = ZERO  # the quantity of the stops on its side that are not the bot's
        self.retired = False
        self.plan = Plan()
        self._exits_held = False
        self._timer: asyncio.Handle | None = None
        self._sync_is_due = False
        self.share.update()
        self._mark()

    # Market data

    def on_history(self, bars: Sequence[ClosedBar]) -> None:
        with self.turn:
            self._forget_the_future()
            self.reading.check_first_reading()
            self._price_from(bars)
            self.core.price = self._fresh_price()
            self.conversation.on_history(bars)

    def on_bars(self, bars: Sequence[ClosedBar]) -> None:
        """Closed bars, oldest first. One that is not newer than the last is skipped."""
        self.dispatcher.bar_arrived = perf_counter()
        self._price_from(bars)
        self._priced_at = self._account.loop.time()
        self.conversation.on_bars(bars)
        self.conversation.proceed()  # the strategy's answer brings the sync

    def on_price(self, price: float, time: int) -> None:
        if time >= self._price_time:
            self.price, self._price_time, self._priced_at = price, time, self._account.loop.time()
            self._mark()
            core, plan = self.core, self.plan
            due = plan.unsent and (core.price is None or time > core.market_time + _UNPLACED_REVIEW_MS)
            if due or plan.watched:
                self.sync()

    @property
    def price_is_current(self) -> bool:
        """Whether its positions are valued as the market stands. History and the saved state do not say that."""
        if self._priced_at is None:
            return False
        return not self.feed_fault or self._account.loop.time() < self._priced_at + _PRICE_LIFE_SECONDS

    def _forget_the_future(self) -> None:
        """Recover from a state that was saved with a wrongly dated bar, and so with a wrong clock."""
        ledger, state, now = self.ledger, self._account.state, self.core.market_time
        if ledger.bar and ledger.bar.time > now:
            self.core.effects.event("future_bar_dropped", now, bar_time=ledger.bar.time)
            self.conversation.forget_history()
            ledger.bar, self._price_time = None, 0
            if (ledger.fills_from or 0) > now:
                ledger.fills_from = ledger.last_fill_time + 1 if 0 < ledger.last_fill_time < now else now
                self.reading.wants_fills = True
            if state.day.midnight > now:
                state.day.number = now // DAY_MS
            state.funding_from = min(state.funding_from or now, now)

    # The account

    def on_fill(self, fill: Fill) -> None:
        with self.turn:
            if tracing.take_fill(self.core, fill, found_late=False):
                self.dispatcher.fill_arrived = perf_counter()
                self.on_price(float(fill.price), fill.time)
                self.core.price = self._fresh_price()

    def on_order(self, report: OrderReport) -> None:
        """A report of one of this bot's orders."""
        core, client_id = self.core, report.request.client_id
        if client_id in core.finished:
            return
        order = self.ledger.orders.get(client_id)
        if order and order.is_told_by(report):
            return
        with self.turn:
            if order:
                outcomes.on_report(core, order, report)
            elif report.status != "done":
                outcomes.adopt(core, report, from_lost_state=not self._account.ids.own(client_id))

    def on_adopted(self, lot: Lot) -> None:
        """Its profit so far is not the bot's, and entries that were asked for without knowing of it do not go out."""
        self._account.state.day.opening_pnl += lot.pnl(self.price or lot.entry_price)
        self._mark()
        sent = {order.serves[0] for order in self.ledger.orders.values() if order.role == "entry" and order.working}
        for wish in self.ledger.wishes.values():
            if wish.wanted and wish.position_id not in sent:
                self.core.reject(wish, "a position was adopted since it was asked for", self.core.market_time)

    def search_fills(self) -> None:
        self.reading.wants_fills = True
        self.sync_soon()

    def begin_day(self) -> None:
        if self.price is not None and (self.ledger.lots or self.ledger.overnight):
            self._account.state.day.carry_over(self.ledger, self.price)
            self._account.saver.touch(self.ledger)

    @property
    def book_is_confirmed(self) -> bool:
        """Whether the exchange's last reading agrees with the fills, and none is waiting to be booked."""
        unbooked = self.core.strangers or any(order.trading for order in self.ledger.orders.values())
        return self.core.reconciled and self.reading.agrees and not unbooked

    # The coverage watchdog's hooks

    def resync_protective_orders(self) -> None:
        """Have each stop and take-profit looked up now, and placed again if it is gone."""
        with self.turn:
            for order in self.ledger.orders.values():
                order.suspect |= order.role in ("stop", "take_profit") and order.rests

    def set_protective_sync_hold(self, held: bool) -> None:
        """Leave stops and take-profits where they are. Cancels still run, and new size is still covered."""
        with self.turn:
            self._exits_held = held

    @property
    def own_uncovered(self) -> Decimal:
        """The quantity of its positions that no stop on the exchange covers."""
        stops = (o.outstanding for o in self.ledger.orders.values() if o.role == "stop" and (o.rests or o.trading))
        own = sum((lot.quantity for lot in self.ledger.own_lots()), ZERO)
        return max(own - sum(stops, ZERO), ZERO)

    @property
    def uncovered(self) -> Decimal:
        """The same, with any position that is not the bot's."""
        foreign = sum((lot.quantity for lot in self.ledger.lots.values() if lot.foreign), ZERO)
        return self.own_uncovered + max(foreign - self.others_stops, ZERO)

    # The sync pass

    def sync(self) -> None:
        self._sync_is_due = False
        with self.turn:
            pass

    def sync_soon(self) -> None:
        if not self._sync_is_due:
            self._sync_is_due = True
            self._account.loop.call_soon(self.sync)

    async def settled(self) -> None:
        """Wait until no strategy call, request or short back-off is pending."""
        loop = self._account.loop
        while True:
            await self.turn.work.drained()
            wait = None if self.plan.wake_at is None or not self.core.reconciled else self.plan.wake_at - loop.time()
            if self._sync_is_due:
                await asyncio.sleep(0)
            elif wait is not None and wait < _SHORT_BACKOFF:
                await asyncio.sleep(max(wait, 0) + 0.003)
            else:
                return

    def take_settings(self) -> None:
        """Take up changed risk limits or capabilities."""
        limits, capabilities = self._account.settings.limits, self._account.host.info.capabilities
        self.core.gate = replace(self.core.gate, limits=limits, capabilities=capabilities)

    def close(self) -> None:
        self.core.reconciled = False
        self.turn.work.close()
        self._set_timer(None)
        self._slots.claim(self.sync_soon)

    def _begin(self) -> None:
        core, port = self.core, self._account.port
        core.now, core.market_time = self._account.loop.time(), port.now()
        if (rules := port.rules(self.ledger.symbol)) is not core.rules:
            core.take_rules(rules)
        core.key_is_refused = self._account.key_fault is not None
        core.state_is_stale = self._account.state.stale
        core.price = self._fresh_price()

    def _fresh_price(self) -> float | None:
        return self.price if self.core.market_time <= self._price_time + self.core.freshness_ms else None

    def _sync(self) -> None:
        core, account = self.core, self._account
        if core.strangers:
            account.roll_day()
        if core.strangers and (booked := tracing.book_traced(core, account.ids, self.reading)):
            self.reading.after_fill()
            self._mark()
            self._count_fills()
            if booked == 1 and self._awaits_stop_level():  # the callback goes first, and this pass runs meanwhile
                self.conversation.proceed()
                self.sync_soon()
                return
        if core.effects.state_is_stale:
            account.found_stale()
            core.state_is_stale = True
        if core.reconciled:
            self._carry_out(self._settled_plan())
        self.share.update()
        account.saver.touch(self.ledger)
        self.conversation.proceed()
        self._publish()

    def _count_fills(self) -> None:
        fills, self.core.effects.fills = self.core.effects.fills, []
        for fill in fills:
            self._account.state.day.count(self.ledger, fill)

    def _awaits_stop_level(self) -> bool:
        notices = self.ledger.notices
        if len(notices) != 1 or not isinstance(filled := notices[0].happening, OrderFilled):
            return False
        lot = self.ledger.lots.get(filled.order.position_id)
        return lot is not None and self.core.stop_of(lot) is None

    def _settled_plan(self) -> Plan:
        """Plan until the plan asks for nothing but requests."""
        core, ledger = self.core, self.ledger
        for lot in ledger.lots.values() if ledger.flattening else ():
            if not lot.foreign or (ledger.flattening == "all" and lot.leg in (None, lot.side)):
                core.end(lot, Exit("flatten" if ledger.flattening == "all" else "daily_loss_limit"))
        while True:
            core.tidy()
            plan = plan_for(core, self._conditions())
            if not plan.hit and not plan.dropped:
                return plan
            for lot, role in plan.hit:
                outcomes.hit(core, lot, role)
            for wish, reason in plan.dropped:
                core.reject(wish, reason, core.market_time)

    def _conditions(self) -> Conditions:
        account, talk = self._account, self.conversation
        behind = "the strategy is catching up" if talk.bars or not talk.has_history else None
        mismatch = None if self.reading.agrees else "the position does not match the fills"
        waits = account.entries_wait or talk.fault or self.settings_fault or self.rival or self.feed_fault
        return Conditions(
            waits or mismatch or behind,
            account.stopping or talk.fault is not None,  # nothing would protect their fills
            self._exits_held or (bool(talk.bars) and not talk.fault),  # its answer may move them
            self.reading.shows_more,
            self.reading.agrees,
            self._slots.room_for(self.sync_soon),
            account.settings.resting_rungs,
        )

    def _carry_out(self, plan: Plan) -> None:
        core, self.plan = self.core, plan
        core.entries_wait = plan.entries_wait
        for order, serves in plan.reassigned:
            order.serves = serves
        for wish in plan.queued:
            wish.fresh_until = core.market_time + core.freshness_ms
        for wish in plan.unsent:
            wish.waited = True
        self.reading.wants_fills |= plan.wants_fills
        if plan.opens_gap:
            message = "The venue lets no stop rest beside the one it replaces, so each move leaves a gap of a moment."
            core.effects.concern("stop_gap", message)
        self._slots.claim(self.sync_soon, plan.slots)
        if plan.requests:
            self.dispatcher.send(plan.requests)
        self._set_timer(plan.wake_at)

    def _publish(self) -> None:
        core, account = self.core, self._account
        effects = core.effects
        if effects:
            self._count_fills()
            core.effects = Effects()
            if effects.events:
                account.record(self.name, effects.events)
            for concern in effects.concerns:
                account.alarms.once(self.alert(concern.kind, concern.message), concern.subject)
            if effects.slots_full:
                self._slots.found_full()
        self._ask(self, effects.wants_reading)

    def _set_timer(self, when: float | None) -> None:
        if self._timer:
            self._timer.cancel()
        # Event loops round their clocks, so a timer set for the very moment can fire just before it.
        self._timer = None if when is None else self._account.loop.call_at(when + 0.002, self.sync)

    def _price_from(self, bars: Sequence[ClosedBar]) -> None:
        day = self._account.state.day
        if self.ledger.overnight and (before := [each.bar for each in bars if each.bar.time < day.midnight]):
            day.take_midnight_price(self.ledger, before[-1].close)
        if bars and (time := bars[-1].bar.time + self.core.bar_ms) >= self._price_time:
            self.price, self._price_time = bars[-1].bar.close, time
            self._mark()

    def _mark(self) -> None:
        if self.price is not None and (self.ledger.lots or self.share.unrealised):
            self.share.mark(self.price)

    # Alerts

    def alert(self, kind: str, message: str) -> Alert:
        ledger = self.ledger
        legs = ledger.legs()
        covered = not self.uncovered if legs else None
        time = self._account.port.now()
        return Alert(kind, message, time, self.name, ledger.symbol, describe(legs), covered, KINDS[kind])

    def on_error(self, error: BaseException) -> None:
        log.error("runner_failed", runner=self.name, exc_info=error)
        self._account.alarms.once(self.alert("runner_failed", f"A fault in livebot itself: {error!r}"))
        self._set_timer(self._account.loop.time() + _RETRY_AFTER_FAULT)
