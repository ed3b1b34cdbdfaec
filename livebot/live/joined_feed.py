"""Attaches the bars of a strategy's `required_symbols` to those of each symbol that is traded.

They travel in the bar's context. So the worker, the saved history and the journal get them as they get any series.
"""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile

from msgspec.structs import replace

from livebot.book.market import MarketView
from livebot.live.close_barrier import PATIENCE_SECONDS, CloseBarrier
from livebot.strategy.calls import StrategyInfo
from ports.market import TIMEFRAME_MS, ClosedBar, MarketContext, MarketFeed, MarketSink
from ports.market_guard import GuardedSink

_HISTORY_PATIENCE_SECONDS = 30.0
_RECENT_BARS = 100


@dataclass(eq=False)
class _TradedSymbol:
    after: int | None  # it has the bars up to this one
    subscribing: bool = True  # its history has not come
    loaded: bool = False  # its history has been passed on
    held: deque[Sequence[ClosedBar]] = field(default_factory=deque)
    attached: dict[str, int] = field(default_factory=dict)  # the newest bar that it has been given, by symbol


class _ReadSymbol:
    """Recent bars are kept as they came. Older ones go into a view, which bounds them, for symbols that join later."""

    def __init__(self, older: MarketView, since: int | None) -> None:
        self.since = since  # it has, or will get, every bar after this one
        self.fault: str | None = None
        self.recent: deque[ClosedBar] = deque()
        self._older = older

    def after(self, time: int) -> deque[ClosedBar]:
        bars = deque(takewhile(lambda closed: closed.bar.time > time, reversed(self.recent)))
        if self._older.bar and self._older.time > time:
            bars += reversed(self._older.export().closed_bars())
        bars.reverse()
        return bars

    def trim(self, span: int) -> None:
        while len(self.recent) > _RECENT_BARS:
            self._older.append(self.recent.popleft())
            self.since = self._older.time - span


class JoinedFeed:
    """A `MarketFeed` to the trader, and a `MarketSink` to the venue's feed. `notify` hears of a sink that raises."""

    _sink: GuardedSink

    def __init__(
        self,
        feed: MarketFeed,
        symbols: Iterable[str],
        info: StrategyInfo,
        timeframe: str,
        notify: Callable[[str, str], None],
    ) -> None:
        self._feed, self._symbols, self._notify = feed, sorted(symbols), notify
        self._new_view = partial(MarketView, timeframe, info.required_timeframes, info.history_limit)
        self._step = TIMEFRAME_MS[timeframe]
        self._kept_ms = info.history_limit * self._step
        self._barrier = CloseBarrier()
        self._traded: dict[str, _TradedSymbol] = {}
        self._read: dict[str, _ReadSymbol] = {}

    def subscribe(self, symbol: str, *, after: int | None, warmup: int) -> None:
        self._traded[symbol] = _TradedSymbol(after)
        for other in self._symbols:
            read = self._read.get(other)
            too_recent = read and after is not None and (read.since is None or read.since > after - warmup * self._step)
            if not read or too_recent or other == symbol:
                self._follow(other, warmup)
        if symbol not in self._read:
            self._feed.subscribe(symbol, after=after, warmup=warmup)

    def unsubscribe(self, symbol: str) -> None:
        self._traded.pop(symbol, None)
        if symbol not in self._read:
            self._feed.unsubscribe(symbol)

    async def run(self, sink: MarketSink) -> None:
        self._sink = GuardedSink(sink, self._notify)
        with closing(self._sink), closing(self._barrier):
            await self._feed.run(self)

    def on_history(self, symbol: str, bars: Sequence[ClosedBar]) -> None:
        traded = self._traded.get(symbol)
        if traded and traded.subscribing:
            traded.subscribing = False
            self._take(symbol, bars, bars, _HISTORY_PATIENCE_SECONDS)
        else:
            self.on_bars(symbol, bars)

    def on_bars(self, symbol: str, bars: Sequence[ClosedBar]) -> None:
        traded = self._traded.get(symbol)
        new = [closed for closed in bars if closed.bar.time > (traded.after or -1)] if traded else []
        self._take(symbol, bars, new or None, PATIENCE_SECONDS)

    def on_price(self, symbol: str, price: float) -> None:
        if symbol in self._traded:
            self._sink.on_price(symbol, price)

    def on_feed_fault(self, symbol: str, fault: str | None) -> None:
        if symbol in self._read:
            self._read[symbol].fault = fault
        if symbol in self._traded:
            self._sink.on_feed_fault(symbol, fault)

    def on_gap(self, symbol: str, first: int, last: int) -> None:
        self._sink.on_gap(symbol, first, last)

    def _follow(self, symbol: str, warmup: int) -> None:
        """From a warm-up before the oldest bar that any traded symbol has yet to get."""
        oldest = min((each.after for each in self._traded.values() if each.after is not None), default=None)
        since = None if oldest is None else oldest - warmup * self._step
        self._read[symbol] = _ReadSymbol(self._new_view(), since)
        self._barrier.forget(symbol)
        self._feed.subscribe(symbol, after=since, warmup=max(warmup, 1))

    def _take(self, symbol: str, bars: Sequence[ClosedBar], own: Sequence[ClosedBar] | None, patience: float) -> None:
        """`own` is what the symbol's own runners are to get of the bars."""
        if bars and (read := self._read.get(symbol)):
            read.recent += bars
            self._barrier.arrived(symbol, bars[-1].bar.time)
            if all(traded.loaded for traded in self._traded.values()):
                read.trim(self._kept_ms)
        if own is not None:
            traded, time = self._traded[symbol], own[-1].bar.time if own else -1
            traded.held.append(own)
            traded.after = time if own else traded.after
            self._barrier.wait(time, self._symbols, partial(self._release, symbol, traded, own), patience)

    def _release(self, symbol: str, traded: _TradedSymbol, last: Sequence[ClosedBar]) -> None:
        """Earlier bars that still wait go first."""
        while self._traded.get(symbol) is traded and any(bars is last for bars in traded.held):
            deliver = self._sink.on_bars if traded.loaded else self._sink.on_history
            traded.loaded = True
            deliver(symbol, self._joined(symbol, traded, traded.held.popleft()))

    def _joined(self, symbol: str, traded: _TradedSymbol, bars: Sequence[ClosedBar]) -> list[ClosedBar]:
        # A symbol with a fault may have stale series, so it is left to read as missing.
        sound = {other: read for other, read in self._read.items() if other != symbol and not read.fault}
        unsent = {other: read.after(traded.attached.get(other, -1)) for other, read in sound.items()}
        joined = []
        for closed in bars:
            due: dict[str, list[ClosedBar]] = {}
            for other, waiting in unsent.items():
                while waiting and waiting[0].bar.time <= closed.bar.time:
                    traded.attached[other] = waiting[0].bar.time
                    due.setdefault(other, []).append(waiting.popleft())
            context = replace(closed.context or MarketContext(), symbols=due) if due else closed.context
            joined.append(ClosedBar(closed.bar, context))
        return joined
