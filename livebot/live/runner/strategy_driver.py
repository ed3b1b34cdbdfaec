"""Takes bars and callbacks through the strategy, one call at a time and in the exchange's order."""

import asyncio

from livebot.book.book import Book, MarketInfo
from livebot.book.notices import FilledOrder
from livebot.live.context import BotContext
from livebot.live.core.desired_book import CallContext, apply_commands
from livebot.live.core.ledger import PendingCallback
from livebot.live.core.order_events import close_unprotected
from livebot.live.core.runaway import PAUSE_REASON, RUNAWAY_ALERT, RunawayGuard
from livebot.live.core.state import RunnerState
from livebot.live.core.strategy_book import book_for
from livebot.live.runner.bar_history import BarHistory
from livebot.live.runner.sync_lock import SyncLock
from livebot.live.tasks import BackgroundTasks
from livebot.risk.limits import EMERGENCY_STOP
from livebot.strategy.calls import (
    BarClosed,
    Call,
    Failure,
    OrderFilled,
    OrderRejected,
    PositionClosed,
    QueueingHost,
    Reply,
    Started,
    StrategyBootstrap,
    StrategyEvent,
)
from ports.market import Bar, ClosedBar

FAULTS_TO_PAUSE = 3
STALL_SECONDS = 2.0
# A fill that was found late waits this long for the bars that closed before it.
BAR_WAIT = 0.5


class StrategyDriver:
    def __init__(
        self, state: RunnerState, history: BarHistory, bot: BotContext, lock: SyncLock, tasks: BackgroundTasks
    ) -> None:
        self._state, self._ledger, self.history, self._bot = state, state.ledger, history, bot
        self._lock, self._tasks = lock, tasks
        self.started = False  # the present host has been called
        self.fault: str | None = None  # why the strategy cannot run at all
        self.reason: str | None = None
        self.figures: dict[str, str | float | None] = {}
        self._calling = self._stalled = self._waited_for_bars = False
        self._failures = 0
        self._runaway = RunawayGuard()

    def restart(self, *, reset_state: bool) -> None:
        """Go on with the bot's new strategy host."""
        if reset_state:
            self._ledger.strategy_state = None
        self.history.fit_new_strategy()
        self.started, self._stalled, self._failures = False, False, 0

    def bootstrap(self) -> StrategyBootstrap:
        ledger, history = self._ledger, self.history.market.export()
        if ledger.bar and (not history.bars or history.bars[-1].time < ledger.bar.time):
            history.bars.append(ledger.bar)  # the snapshot is newer than the saved bars
        return StrategyBootstrap(
            ledger.symbol, ledger.direction, self._bot.settings.timeframe, history, ledger.strategy_state
        )

    def proceed(self) -> None:
        if not self._calling and self._has_work():
            self._calling = True
            self._tasks.start(self._call_until_done())
        elif self._calling and self._ledger.callbacks:
            self._hurry_for_fills()

    def _has_work(self) -> bool:
        if self._stalled or not self._state.reconciled:
            return False
        awake = self.history.loaded and not self._bot.stopping
        return bool(self._ledger.callbacks) or (awake and (bool(self.history.waiting) or not self.started))

    async def _call_until_done(self) -> None:
        try:
            while self._has_work():
                callbacks = self._ledger.callbacks
                if self.history.loaded and not self.started and self._ledger.strategy_state is None:
                    await self._call(Started())
                elif callbacks and not self._bar_goes_first(callbacks[0]):
                    await self._deliver(callbacks[0])
                elif self.history.waiting:
                    await self._call(BarClosed(), closed=self.history.waiting[0])
                else:
                    await self._call(Started())
        finally:
            self._calling = False

    def _bar_goes_first(self, callback: PendingCallback) -> bool:
        bars = self.history.waiting
        return bool(bars) and bars[0].bar.time + self._state.bar_ms <= callback.time and not self._bot.stopping

    async def _deliver(self, callback: PendingCallback) -> None:
        last = self._ledger.bar
        bars_are_missing = last and callback.time >= last.time + 2 * self._state.bar_ms and not self.history.waiting
        if callback.found_late and bars_are_missing and not self._waited_for_bars:
            self._waited_for_bars = True
            await asyncio.sleep(BAR_WAIT)
        else:
            await self._call(callback.event, callback=callback)

    async def _call(
        self, event: StrategyEvent, callback: PendingCallback | None = None, closed: ClosedBar | None = None
    ) -> None:
        bot, ledger = self._bot, self._ledger
        if closed:
            self._update_running_best(closed.bar)
        price = closed.bar.close if closed else self.price_at(event)
        bar_index = self._bar_index_at(event, closed)
        while True:
            host = bot.host
            if self.history.changed:
                self.history.changed = False
                host.forget(ledger.name)
            book = self._book_for(callback)
            bars = [closed] if closed else []
            call = Call(ledger.name, event, book, bar_index, bars, price, ledger.tearing_down)
            answering = host.call(call, self.bootstrap)
            if ledger.callbacks and not isinstance(event, OrderFilled):
                self._hurry_for_fills()
            if closed:
                self.history.market.append(closed)  # while the strategy thinks
            answer = await answering
            if host is bot.host:  # or else the strategy was reloaded meanwhile, and is asked again
                break
        with self._lock:
            self.started = True
            if isinstance(answer, Failure) and answer.kind in ("host", "state", "absent"):
                self._stall(answer)
            else:
                self._take(answer, call, callback)

    def price_at(self, event: StrategyEvent | None) -> float | None:
        """A market order in a callback appears to trade at the price of the fill that caused it."""
        if isinstance(event, OrderFilled):
            return event.order.price
        return event.trade.exit_price if isinstance(event, PositionClosed) else self._state.price

    def _bar_index_at(self, event: StrategyEvent | None, closed: ClosedBar | None) -> int:
        """A fill belongs to the bar that is forming."""
        last = self._ledger.bar
        return self._ledger.bar_index + bool(closed or (event and last and self._bar_time_of(event, 0) > last.time))

    def _book_for(self, callback: PendingCallback | None) -> Book:
        bot, rules, own = self._bot, self._state.rules, self._state.gate.exposure
        book = book_for(self._ledger, callback)
        book.balance, book.others_pnl = bot.balance_for(rules.settle), bot.exposure.unrealised - own.unrealised
        book.market = MarketInfo.of(rules, own.leverage)
        book.free_margin = bot.free_margin(bot.pools.get(rules.settle, rules.settle))
        book.liquidation_price = bot.liquidation_price(self._state)
        return book

    def _hurry_for_fills(self) -> None:
        """A fill callback follows this runner's earlier calls, so those must not wait for other runners' bars."""
        if self._ledger.has_unheard_fill and isinstance(self._bot.host, QueueingHost):
            self._bot.host.hurry(self._ledger.name)

    def _stall(self, failure: Failure) -> None:
        """The strategy cannot be run. Its bars and callbacks wait until it can, and its stops are kept up meanwhile."""
        state, before = self._state, self.fault
        self._stalled = True
        self._bot.loop.call_later(STALL_SECONDS, self._try_again)
        if self._bot.stopping:
            return
        self.fault, kind, message = stall_of(failure)
        if self.fault != before and failure.kind != "absent":
            state.effects.alert(kind, message)
        self._keep_going_without_strategy(failure)

    def _keep_going_without_strategy(self, failure: Failure) -> None:
        for callback in self._ledger.callbacks:
            if isinstance(callback.event, OrderFilled):
                self.ensure_stop(callback.event.order, failure)
        self.history.limit_backlog()

    def _try_again(self) -> None:
        self._stalled = False
        self.proceed()

    def _take(self, answer: Reply | Failure, call: Call, callback: PendingCallback | None) -> None:
        """The answer, the strategy's new state and the end of the callback are one change, so they are saved as one."""
        state, ledger = self._state, self._ledger
        self.fault = None
        time = state.market_time
        if call.bars:
            ledger.bar_index, self._waited_for_bars = call.bar_index, False
            time = self.history.finish_first().time + state.bar_ms
        elif callback:
            ledger.callbacks.remove(callback)
            time = callback.time
        if isinstance(answer, Reply):
            self._on_reply(answer, call, time)
        else:
            self._on_failure(answer)
        if isinstance(call.event, OrderFilled):
            self.ensure_stop(call.event.order, answer)

    def _on_reply(self, reply: Reply, call: Call, time: int) -> None:
        self._ledger.strategy_state = reply.state
        self.reason, self.figures = reply.reason, reply.figures or {}
        if isinstance(call.event, BarClosed):
            self._failures = 0
        if reply.commands:
            self._watch_for_runaway(reply, call)
            apply_commands(self._state, reply.commands, self._context_of(call, time))

    def _context_of(self, call: Call, time: int) -> CallContext:
        state, ledger, event = self._state, self._ledger, call.event
        overtaken = bool(self.history.waiting) and self.history.waiting[0].bar.time + state.bar_ms > time
        bar_time = ledger.bar.time if ledger.bar else 0
        return CallContext(
            time,
            bar_time if isinstance(event, BarClosed) else self._bar_time_of(event, state.bar_time(time)),
            call.bar_index,
            call.price,
            catching_up=overtaken or state.market_time > time + state.freshness_ms,
            refusal=ledger.halt or state.retirement or self.history.entry_refusal,
            tell_refusals=not isinstance(event, OrderRejected),  # or the two could answer each other for ever
            replayed=self.history.replaying,
        )

    def _watch_for_runaway(self, reply: Reply, call: Call) -> None:
        """Callbacks that answer each fill with an entry that trades at once would go on paying fees for ever."""
        state = self._state
        if self._runaway.is_shown_by(call, reply.commands, state.now) and not self._ledger.halt:
            state.halt(PAUSE_REASON)
            state.effects.alert("strategy_paused", RUNAWAY_ALERT, str(state.market_time))

    def _on_failure(self, failure: Failure) -> None:
        state = self._state
        state.effects.event("strategy_failed", state.market_time, kind=failure.kind, message=failure.message)
        state.effects.alert("strategy_failed", f"A strategy call changed nothing: {failure.message}")
        self._failures += 1
        if self._failures >= FAULTS_TO_PAUSE and not self._ledger.halt:
            self._failures = 0
            state.halt(f"the strategy failed {FAULTS_TO_PAUSE} times")
            message = f"Entries are paused after {FAULTS_TO_PAUSE} failed calls. The last: {failure.message}"
            state.effects.alert("strategy_paused", message, str(state.market_time))

    def ensure_stop(self, fill: FilledOrder, answer: Reply | Failure) -> None:
        state = self._state
        position = self._ledger.positions.get(fill.position_id)
        if position is None:
            return
        cover, position.cover = position.cover, None
        if not position.stop:
            position.join_latest_stop(self._ledger.open_positions(), fill.price)
            if cover and cover.reason != EMERGENCY_STOP:  # the position that it was inherited from may be gone
                position.stop = position.stop or cover
            if isinstance(answer, Failure) and not state.stop_of(position):
                close_unprotected(state, position, "its fill callback failed and left it without a stop")

    def _bar_time_of(self, event: StrategyEvent, otherwise: int) -> int:
        if isinstance(event, OrderRejected):
            return self._state.bar_that_asked(self._state.asked_at, self._state.market_time)
        if isinstance(event, OrderFilled):
            return event.order.fill_time
        return event.trade.exit_time if isinstance(event, PositionClosed) else otherwise

    def _update_running_best(self, bar: Bar) -> None:
        for position in self._ledger.positions.values():
            if position.entry_time < bar.time:
                best = position.running_best
                position.running_best = max(best, bar.high) if position.side == "long" else min(best, bar.low)


def stall_of(failure: Failure) -> tuple[str, str, str]:
    """Why the strategy cannot run, and the kind and message of the alert."""
    if failure.kind == "state":
        fault, kind = "the saved state does not fit the strategy", "state_incompatible"
        advice = "Restore the old fields and reload, or run `livebot reload --reset-state`."
    else:
        fault, kind, advice = "the strategy cannot be run", "strategy_failed", "Mend it and reload."
    return fault, kind, f"{failure.message.rstrip('.')}. {advice} Entries wait, and exits still work."
