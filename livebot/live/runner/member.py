"""A runner's side of a portfolio. The `PortfolioDriver` makes the calls, and this says what they mean here."""

from msgspec.structs import replace

from livebot.book.book import Book
from livebot.book.market import MISSING_BAR, WARMING_UP
from livebot.live.core.desired_book import CallContext
from livebot.live.core.ledger import PendingCallback
from livebot.live.runner.strategy_driver import StrategyDriver
from livebot.strategy.calls import Call, Failure, Standing, StrategyEvent, SymbolUpdate
from ports.market import ClosedBar


class PortfolioMember(StrategyDriver):
    _history_sent = False

    def proceed(self) -> None:
        """It makes no calls of its own."""

    @property
    def is_ready(self) -> bool:
        return self._state.reconciled and self.history.loaded

    @property
    def next_callback(self) -> PendingCallback | None:
        return self._ledger.callbacks[0] if self._ledger.callbacks and self._state.reconciled else None

    @property
    def last_id(self) -> int:
        return self._ledger.last_id

    def update(
        self,
        time: int,
        portfolio_index: int,
        closed: ClosedBar | None = None,
        hearing: PendingCallback | None = None,
        *,
        with_history: bool = False,
    ) -> SymbolUpdate:
        """This symbol as the strategy is to see it, when the portfolio's current bars opened at `time`."""
        ledger, settle = self._ledger, self._state.rules.settle
        if closed:
            self._update_running_best(closed.bar)
        news = SymbolUpdate(
            self._book_for(hearing),
            self._bar_index_at(hearing.event if hearing else None, closed),
            self._bot.pools.get(settle, settle),
            [closed] if closed else [],
            standing=self._standing(time, closed, has_begun=portfolio_index >= 0),
            leaving=self._state.retired,
            tearing_down=ledger.tearing_down,
        )
        if with_history or self.history.changed or not self._history_sent:
            news.history = self.bootstrap().history
        if not with_history:
            self.note_history_sent()
        return news

    def note_history_sent(self) -> None:
        self._history_sent, self.history.changed = True, False

    def pass_over_bars(self, closed_at: int) -> bool:
        """A bar that comes after its close was dealt with only fills the history. False if there is none."""
        waited = len(self.history.waiting)
        while self.history.waiting and self.history.waiting[0].bar.time + self._state.bar_ms <= closed_at:
            self._update_running_best(self.history.waiting[0].bar)
            self.history.pass_over_first()
        return len(self.history.waiting) < waited

    def call_for(self, event: StrategyEvent, closed: ClosedBar | None, is_subject: bool) -> Call:
        """The portfolio's call, as if it had been this runner's own."""
        own_event = event if is_subject else None
        price = closed.bar.close if closed else self.price_at(own_event)
        return Call(self._ledger.name, event, Book(), self._bar_index_at(own_event, closed), price=price)

    def context_of(self, call: Call, time: int, bars_opened: int, is_own_event: bool) -> CallContext:
        context, bar = self._context_of(call, time), self._ledger.bar
        if not is_own_event:  # its own next bar may be waiting for the others, and that does not make the call old
            context = replace(context, catching_up=self._state.market_time > time + self._state.freshness_ms)
        if bar is None or (self.history.is_short and self._ledger.bar_index < 0):
            return replace(context, refusal=context.refusal or WARMING_UP)
        return context if bar.time >= bars_opened else replace(context, refusal=context.refusal or MISSING_BAR)

    def finish_bar(self) -> None:
        self._ledger.bar_index += 1
        self.history.finish_first()
        self._bot.snapshot.touch(self._ledger)

    def finish_callback(self, callback: PendingCallback) -> None:
        self._ledger.callbacks.remove(callback)

    def do_without_strategy(self, failure: Failure) -> None:
        with self._lock:
            self._keep_going_without_strategy(failure)

    def _standing(self, time: int, closed: ClosedBar | None, *, has_begun: bool) -> Standing:
        ledger = self._ledger
        if self._state.retired and not (ledger.positions or ledger.desired_entries):
            return "out"
        if closed:
            return "current"
        # As in a backtest, the bar that completes a warm-up is not yet traded.
        needed = (self._bot.host.info.warmup_bars or 0) + has_begun
        if ledger.bar is None or (ledger.bar_index < 0 and self.history.market.index + 1 < needed):
            return "out"
        return "current" if ledger.bar.time == time else "missing"
