"""Takes bars and notices through the strategy, one call at a time and in the exchange's order."""

import asyncio
from collections import deque
from collections.abc import Sequence

import msgspec

from livebot.book.history import History
from livebot.book.market import MarketView
from livebot.book.notices import FilledOrder
from livebot.live.account import Account
from livebot.live.core import Core
from livebot.live.exposure import Share
from livebot.live.ledger import Notice
from livebot.live.outcomes import close_unprotected
from livebot.live.runaway import LONGEST_CHAIN, RunawayGuard
from livebot.live.turn import Turn
from livebot.live.view import book_for
from livebot.live.wishes import Moment, apply_commands
from livebot.strategy.calls import (
    BarClosed,
    Call,
    Failure,
    Happening,
    OrderFilled,
    OrderRejected,
    PositionClosed,
    QueueingHost,
    Reply,
    Seat,
    Started,
)
from ports.market import Bar, ClosedBar

_FAULTS_TO_PAUSE = 3
_STALL_SECONDS = 2.0
_MOST_WAITING_BARS = 1_000
# A fill that was found late waits this long for the bars that closed before it.
_BAR_WAIT = 0.5


class Conversation:
    def __init__(self, core: Core, account: Account, share: Share, turn: Turn) -> None:
        self._core, self._ledger, self._account, self._share = core, core.ledger, account, share
        self._turn = turn
        self.bars: deque[ClosedBar] = deque()  # the first may be with the strategy
        self.subscribed = self.has_history = False
        self.started = False  # the present host has been called
        self.fault: str | None = None  # why the strategy cannot run at all
        self.refusal: str | None = None  # why its entries are refused, besides a halt
        self.reason: str | None = None
        self.figures: dict[str, str | float | None] = {}
        self._market: MarketView | None = None
        self._reseat = False
        self._talking = False
        self._stalled = False
        self._failures = 0
        self._waited_for_bars = False
        self._missed_until = -1  # bars up to this one closed while the bot was down
        self._replaying = self._ledger.bar is not None  # until the first bar that closed after this start
        self._runaway = RunawayGuard()

    @property
    def market(self) -> MarketView:
        """Loaded when first needed, so that a restart reads no history ahead of the stops."""
        if self._market is None:
            self._market = self._view_of(self._saved_history())
        return self._market

    def on_history(self, bars: Sequence[ClosedBar]) -> None:
        """Bars that the strategy has had, or that come before its first, only fill the history."""
        last = self._ledger.bar
        for closed in bars:
            if last is None or closed.bar.time <= last.time:
                self.market.append(closed)
            else:
                self.on_bars([closed])
                self._missed_until = closed.bar.time
        self._ledger.bar = last or self.market.bar
        self.has_history = self._reseat = True

    def on_bars(self, bars: Sequence[ClosedBar]) -> None:
        for closed in bars:
            last = self.bars[-1].bar if self.bars else self._ledger.bar
            if last is not None and closed.bar.time <= last.time:
                continue
            if self.warming_up:
                self.market.append(closed)
                self._ledger.bar, self._reseat = closed.bar, True
            else:
                self.bars.append(closed)

    @property
    def lacks_history(self) -> bool:
        return self.market.index + 1 < (self._account.host.info.warmup_bars or 0)

    @property
    def warming_up(self) -> str | None:
        """Why bars only fill the history. A strategy that has something open goes on managing it."""
        if self.bars or not self.lacks_history or self._ledger.wishes or self._ledger.own_lots():
            return None
        return (
            f"the strategy declares {self._account.host.info.warmup_bars} warmup_bars, and has {self.market.index + 1}"
        )

    def forget_history(self) -> None:
        """The feed is about to bring it again."""
        self._market, self.has_history = self._view_of(History()), False

    def on_new_host(self) -> None:
        self._market = self._view_of(self.market.export())
        self.started, self._stalled, self._failures = False, False, 0

    def seat(self) -> Seat:
        ledger, history = self._ledger, self.market.export()
        if ledger.bar and (not history.bars or history.bars[-1].time < ledger.bar.time):
            history.bars.append(ledger.bar)  # the snapshot is newer than the saved bars
        return Seat(ledger.symbol, ledger.direction, self._account.settings.timeframe, history, ledger.strategy_state)

    def proceed(self) -> None:
        if not self._talking and self._has_news():
            self._talking = True
            self._turn.start(self._talk())
        elif self._talking and self._ledger.notices:
            self._hurry_for_fills()

    def _has_news(self) -> bool:
        if self._stalled or not self._core.reconciled:
            return False
        awake = self.has_history and not self._account.stopping
        return bool(self._ledger.notices) or (awake and (bool(self.bars) or not self.started))

    async def _talk(self) -> None:
        self._account.saver.answers_due += 1
        try:
            while self._has_news():
                notices, bar_ms = self._ledger.notices, self._core.bar_ms
                if self.has_history and not self.started and self._ledger.strategy_state is None:
                    await self._call(Started())
                elif notices and not (self.bars and self._goes_first(self.bars[0].bar.time + bar_ms, notices[0])):
                    await self._tell(notices[0])
                elif self.bars:
                    await self._call(BarClosed(), closed=self.bars[0])
                else:
                    await self._call(Started())
        finally:
            self._talking = False
            self._account.saver.answers_due -= 1

    def _goes_first(self, close_time: int, notice: Notice) -> bool:
        return close_time <= notice.time and not self._account.stopping

    async def _tell(self, notice: Notice) -> None:
        last = self._ledger.bar
        bars_are_missing = last is not None and notice.time >= last.time + 2 * self._core.bar_ms and not self.bars
        if notice.found_late and bars_are_missing and not self._waited_for_bars:
            self._waited_for_bars = True
            await asyncio.sleep(_BAR_WAIT)
        else:
            await self._call(notice.happening, notice=notice)

    async def _call(self, happening: Happening, notice: Notice | None = None, closed: ClosedBar | None = None) -> None:
        account, ledger = self._account, self._ledger
        if closed:
            self._follow_best(closed.bar)
        price = closed.bar.close if closed else _price_of(happening) or self._core.price
        is_later = closed or (ledger.bar and self._bar_time_of(happening, 0) > ledger.bar.time)
        bar_index = ledger.bar_index + bool(is_later)  # a fill belongs to the bar that is forming
        while True:
            host = account.host
            if self._reseat:
                self._reseat = False
                host.forget(ledger.name)
            book = book_for(ledger, notice)
            book.balance = account.balance_for(self._core.rules.settle)
            book.others_pnl = account.totals.unrealised - self._share.unrealised
            bars = [closed] if closed else []
            call = Call(ledger.name, happening, book, bar_index, bars, price, ledger.tearing_down)
            answering = host.call(call, self.seat)
            if ledger.notices and not isinstance(happening, OrderFilled):
                self._hurry_for_fills()
            if closed:
                self.market.append(closed)  # while the strategy thinks
            answer = await answering
            if host is account.host:  # or else the strategy was reloaded meanwhile, and is asked again
                break
        with self._turn:
            self.started = True
            if isinstance(answer, Failure) and answer.kind in ("host", "state"):
                self._stall(answer)
            else:
                self._take(answer, call, notice)

    def _hurry_for_fills(self) -> None:
        """A fill callback follows this runner's earlier calls, so those must not wait for other runners' bars."""
        host, ledger = self._account.host, self._ledger
        if any(isinstance(notice.happening, OrderFilled) for notice in ledger.notices) and isinstance(
            host, QueueingHost
        ):
            host.hurry(ledger.name)

    def _stall(self, failure: Failure) -> None:
        """The strategy cannot be run. Its bars and notices wait until it can, and its stops are kept up meanwhile."""
        core, before = self._core, self.fault
        self._stalled = True
        self._account.loop.call_later(_STALL_SECONDS, self._try_again)
        if self._account.stopping:
            return
        if failure.kind == "state":
            self.fault, kind = "the saved state does not fit the strategy", "state_incompatible"
            advice = "Restore the old fields and reload, or run `livebot reload --reset-state`."
        else:
            self.fault, kind, advice = "the strategy cannot be run", "strategy_failed", "Mend it and reload."
        if self.fault != before:
            core.effects.concern(kind, f"{failure.message.rstrip('.')}. {advice} Entries wait, and exits still work.")
        for notice in self._ledger.notices:
            if isinstance(notice.happening, OrderFilled):
                self._see_to_stop(notice.happening.order, failure)
        while len(self.bars) > _MOST_WAITING_BARS:
            self.market.append(self.bars[0])
            self._ledger.bar, self._reseat = self.bars.popleft().bar, True

    def _try_again(self) -> None:
        self._stalled = False
        self.proceed()

    def _take(self, answer: Reply | Failure, call: Call, notice: Notice | None) -> None:
        """The answer, the strategy's new state and the end of the notice are one change, so they are saved as one."""
        core, ledger = self._core, self._ledger
        self.fault = None
        time = core.market_time
        if call.bars:
            ledger.bar, ledger.bar_index, self._waited_for_bars = self.bars.popleft().bar, call.bar_index, False
            time = ledger.bar.time + core.bar_ms
            self._replaying &= ledger.bar.time <= self._missed_until
        elif notice:
            ledger.notices.remove(notice)
            time = notice.time
        if isinstance(answer, Reply):
            self._on_reply(answer, call, time)
        else:
            self._on_failure(answer)
        if isinstance(call.happening, OrderFilled):
            self._see_to_stop(call.happening.order, answer)

    def _on_reply(self, reply: Reply, call: Call, time: int) -> None:
        core, ledger, happening = self._core, self._ledger, call.happening
        ledger.strategy_state = reply.state
        self.reason, self.figures = reply.reason, reply.figures or {}
        if isinstance(happening, BarClosed):
            self._failures = 0
        if not reply.commands:
            return
        overtaken = bool(self.bars) and self.bars[0].bar.time + core.bar_ms > time
        bar_time = ledger.bar.time if ledger.bar else 0
        self._watch_for_runaway(reply, call)
        moment = Moment(
            time,
            bar_time if isinstance(happening, BarClosed) else self._bar_time_of(happening, core.bar_time(time)),
            call.bar_index,
            call.price,
            catching_up=overtaken or core.market_time > time + core.freshness_ms,
            refusal=ledger.halt or self.refusal,
            tell_refusals=not isinstance(happening, OrderRejected),  # or the two could answer each other for ever
            replayed=self._replaying,
        )
        apply_commands(core, reply.commands, moment)

    def _watch_for_runaway(self, reply: Reply, call: Call) -> None:
        """Callbacks that answer each fill with an entry that trades at once would go on paying fees for ever."""
        core = self._core
        if self._runaway.is_shown_by(call, reply.commands, core.now) and not self._ledger.halt:
            core.halt("the strategy's callbacks keep opening positions")
            message = (
                f"Entries are paused: {LONGEST_CHAIN} positions in a minute were each opened by the last one's "
                "callback. Check that on_order_fill and on_position_closed do not answer every call with an order."
            )
            core.effects.concern("strategy_paused", message, str(core.market_time))

    def _on_failure(self, failure: Failure) -> None:
        core = self._core
        core.effects.event("strategy_failed", core.market_time, kind=failure.kind, message=failure.message)
        core.effects.concern("strategy_failed", f"A strategy call changed nothing: {failure.message}")
        self._failures += 1
        if self._failures >= _FAULTS_TO_PAUSE and not self._ledger.halt:
            self._failures = 0
            core.halt(f"the strategy failed {_FAULTS_TO_PAUSE} times")
            message = f"Entries are paused after {_FAULTS_TO_PAUSE} failed calls. The last: {failure.message}"
            core.effects.concern("strategy_paused", message, str(core.market_time))

    def _see_to_stop(self, fill: FilledOrder, answer: Reply | Failure) -> None:
        core = self._core
        lot = self._ledger.lots.get(fill.position_id)
        if lot and not lot.stop:
            lot.join_latest_stop(self._ledger.open_lots(), fill.price)
            if isinstance(answer, Failure) and not core.stop_of(lot):
                close_unprotected(core, lot, "its fill callback failed and left it without a stop")

    def _bar_time_of(self, happening: Happening, otherwise: int) -> int:
        if isinstance(happening, OrderRejected):
            return self._core.bar_that_asked(self._core.asked_at, self._core.market_time)
        if isinstance(happening, OrderFilled):
            return happening.order.fill_time
        return happening.trade.exit_time if isinstance(happening, PositionClosed) else otherwise

    def _follow_best(self, bar: Bar) -> None:
        for lot in self._ledger.lots.values():
            if lot.entry_time < bar.time:
                long = lot.side == "long"
                lot.running_best = max(lot.running_best, bar.high) if long else min(lot.running_best, bar.low)

    def _view_of(self, history: History) -> MarketView:
        info = self._account.host.info
        view = MarketView(self._account.settings.timeframe, info.required_timeframes, info.history_limit)
        view.load(history)
        return view

    def _saved_history(self) -> History:
        last = self._ledger.bar
        data = self._account.store.read_bars(self._ledger.name)
        if last is None or data is None:
            return History()
        try:
            history = msgspec.json.decode(data, type=History)
        except msgspec.DecodeError:
            return History()  # the venue has them too
        history.bars = [bar for bar in history.bars if bar.time <= last.time]
        return history


def _price_of(happening: Happening) -> float | None:
    """A market order in a callback appears to trade at the price of the fill that caused it."""
    if isinstance(happening, OrderFilled):
        return happening.order.price
    return happening.trade.exit_price if isinstance(happening, PositionClosed) else None
