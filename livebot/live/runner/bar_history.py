"""A runner's bars: those that the strategy has had, and those that wait for it."""

import contextlib
from collections import deque
from collections.abc import Sequence

import msgspec

from livebot.book.history import History
from livebot.book.market import MarketView
from livebot.live.context import BotContext
from livebot.live.core.ledger import Ledger
from livebot.strategy.markets import market_for
from ports.market import TIMEFRAME_MS, Bar, ClosedBar

_MOST_WAITING = 1_000


class BarHistory:
    def __init__(self, ledger: Ledger, bot: BotContext) -> None:
        self._ledger, self._bot = ledger, bot
        self.waiting: deque[ClosedBar] = deque()  # the first may be with the strategy
        self.subscribed = False
        self.loaded = False  # the feed has delivered its history
        self.changed = False  # bars were added that the strategy's instance has not been given
        self.replaying = ledger.bar is not None  # until the first bar that closed after this start
        self._missed_until = -1  # bars up to this one closed while the bot was down
        self._market: MarketView | None = None
        self._saved_until: int | None = None

    @property
    def market(self) -> MarketView:
        """Read from disk when first needed, so that a restart reads no history ahead of the stops."""
        if self._market is None:
            self._market = self._view_of(self._saved())
        return self._market

    @property
    def is_short(self) -> bool:
        return self.market.index + 1 < (self._bot.host.info.warmup_bars or 0)

    @property
    def warming_up(self) -> str | None:
        """Why new bars only fill the history. A strategy that has something open goes on managing it."""
        if self.waiting or not self.is_short or self._ledger.desired_entries or self._ledger.own_positions():
            return None
        return f"the strategy declares {self._bot.host.info.warmup_bars} warmup_bars, and has {self.market.index + 1}"

    @property
    def entry_refusal(self) -> str | None:
        if not (self._bot.host.info.required_symbols or self._bot.host.info.required_pools):
            return None
        return self.market.entry_refusal if self.loaded else "the series that the strategy reads are not loaded yet"

    def subscribe(self, warmup: int) -> int | None:
        """The open time after which it needs bars from the feed. None if any recent ones will do."""
        self.subscribed = True
        wanted = max(self._bot.host.info.required_symbols.values(), default=0)
        if (
            self.is_short or self.market.index + 1 < wanted
        ) and not self.waiting:  # such as after `warmup_bars` was raised
            self.forget()
        held, last = self.market.bar, self._ledger.bar
        span = warmup * TIMEFRAME_MS[self._bot.settings.timeframe]
        return held.time if held else last.time - span if last else None

    def take_history(self, bars: Sequence[ClosedBar]) -> None:
        """Bars that the strategy has had, or that come before its first, only fill the history."""
        last = self._ledger.bar
        for closed in bars:
            if last is None or closed.bar.time <= last.time:
                self.market.take_in(closed)
            else:
                self.take_new([closed])
                self._missed_until = closed.bar.time
        self._ledger.bar = last or self.market.bar
        self.loaded = self.changed = True

    def take_new(self, bars: Sequence[ClosedBar]) -> None:
        for closed in bars:
            if (last := self.newest) and closed.bar.time <= last.time:
                continue
            if self.warming_up:
                self._pass_over(closed)
            else:
                self.waiting.append(closed)

    def finish_first(self) -> Bar:
        """The strategy has dealt with the oldest waiting bar."""
        self._ledger.bar = bar = self.waiting.popleft().bar
        self.replaying &= bar.time <= self._missed_until
        return bar

    def limit_backlog(self) -> None:
        while len(self.waiting) > _MOST_WAITING:
            self.pass_over_first()

    def pass_over_first(self) -> None:
        self._pass_over(self.waiting.popleft())

    def forget(self) -> None:
        """The feed is about to bring it again."""
        self._market, self.loaded = self._view_of(History()), False

    def fit_new_strategy(self) -> None:
        self._market = self._view_of(self.market.export())

    @property
    def newest(self) -> Bar | None:
        return self.waiting[-1].bar if self.waiting else self._ledger.bar

    def bars(self) -> list[Bar]:
        held = self.market.export().bars
        return held + [closed.bar for closed in self.waiting if not held or closed.bar.time > held[-1].time]

    async def save(self) -> None:
        """A failed write loses nothing, since the venue has the bars too."""
        bar = self._ledger.bar
        if not (bar and self.loaded and self._saved_until != bar.time):
            return
        with contextlib.suppress(OSError):
            await self._bot.store.write_bars(self._ledger.name, msgspec.json.encode(self.market.export()))
            self._saved_until = bar.time

    def _pass_over(self, closed: ClosedBar) -> None:
        self.market.append(closed)
        self._ledger.bar, self.changed = closed.bar, True

    def _view_of(self, history: History) -> MarketView:
        view = market_for(self._bot.host.info, self._ledger.symbol, self._bot.settings.timeframe)
        view.load(history)
        return view

    def _saved(self) -> History:
        if (last := self._ledger.bar) and (data := self._bot.store.read_bars(self._ledger.name)):
            with contextlib.suppress(msgspec.DecodeError):  # the venue has them too
                history = msgspec.json.decode(data, type=History)
                history.bars = [bar for bar in history.bars if bar.time <= last.time]
                self._complete(history, last)
                return history
        return History()

    def _complete(self, history: History, last: Bar) -> None:
        """After a crash the file may lack the last bar, which the snapshot has, though without any other series."""
        info, step = self._bot.host.info, TIMEFRAME_MS[self._bot.settings.timeframe]
        reads_more = info.required_timeframes or info.required_series or info.required_symbols or info.required_pools
        if history.bars and history.bars[-1].time + step == last.time and not reads_more:
            history.bars.append(last)
            self._bot.journal.bar(self._ledger.symbol, ClosedBar(last), warmup=False)  # which may lack it too
