"""Reads a bot's journal, and turns the bars in it back into a backtest's data."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

from msgspec import Struct

from livebot.book.pools import PoolHistory
from livebot.data.dataset import Candles, SymbolData, TimeSeries
from livebot.data.timerange import TimeRange, show_time
from livebot.errors import UserError
from livebot.strategy.calls import StrategyInfo
from livebot.universe.ranking import spans_of
from ports.journal import EventEntry, FillEntry, JournalError, JournalReader, RecordedBar
from ports.market import TIMEFRAME_MS, AuxKind, Bar, ClosedBar, MarketContext, PoolPoint, bar_open
from ports.records import Trade


class BotRecording(Struct, frozen=True):
    data: dict[str, SymbolData]
    trades: list[Trade]
    fills: list[FillEntry]
    events: list[EventEntry]
    cut_at: int | None = None  # where the replay has to start, if the bars before were pruned


def history_span(info: StrategyInfo, timeframe: str) -> int:
    """How far back the strategy can see, on any of its timeframes, in milliseconds."""
    seen = [(timeframe, info.history_limit), *info.required_timeframes.items()]
    seen += [(pool.timeframe, pool.window + pool.lag // pool.step + 1) for pool in info.required_pools.values()]
    return max(TIMEFRAME_MS[each] * (bars + 1) for each, bars in seen)


def read_record(
    path: Path, symbols: Sequence[str], timeframe: str, span: TimeRange, history_ms: int, fixed: Collection[str] = ()
) -> BotRecording:
    """Once bars have been pruned, the oldest `history_ms` of the rest only warm the strategy up.

    The symbols that a universe chose are added. Those that are `fixed` trade whatever it chose.
    """
    cut_at = None
    try:
        with JournalReader(path) as journal:
            if (kept_from := journal.kept_from()) is not None and span.start < kept_from + history_ms:
                cut_at = kept_from + history_ms
                span = TimeRange(cut_at, span.end)
            chosen = {name: spans for name, spans in _universe_spans(journal, timeframe).items() if name not in fixed}
            data = {}
            for symbol in dict.fromkeys((*symbols, *chosen)):
                recorded = journal.bars(symbol, timeframe, None, span.end)
                if each := data_of(recorded, span.start, TIMEFRAME_MS[timeframe]):
                    data[symbol] = replace(each, chosen=chosen.get(symbol))
            trades = [entry.trade for entry in journal.trades(span.start)]
            fills, events = list(journal.fills(span.start)), list(journal.events(span.start))
    except JournalError as error:
        raise UserError(str(error)) from None
    if not data and cut_at:
        raise UserError(
            f"{path} no longer has the bars that a replay before {show_time(cut_at)} UTC needs, and none after it "
            "in this range. Choose a later --timerange, or raise journal.keep_bars for the future."
        )
    if not data:
        raise UserError(f"{path} has no {timeframe} bars that the bot traded on, in this range. Let it run for longer.")
    return BotRecording(data, trades, fills, events, cut_at)


def _universe_spans(journal: JournalReader, timeframe: str) -> dict[str, tuple[TimeRange, ...]]:
    """The replay follows the lists that the bot chose, each from the bar that was forming."""
    changes = [entry.event for entry in journal.events(runner="") if entry.event.type == "universe"]
    lists = [(bar_open(change.time, TIMEFRAME_MS[timeframe]), change.data["symbols"]) for change in changes]
    for first in changes[:1]:  # those before it may have been pruned
        lists.insert(0, (0, {*first.data["symbols"], *first.data["removed"]} - {*first.data["added"]}))
    return {symbol: tuple(TimeRange(*span) for span in spans) for symbol, spans in spans_of(lists).items()}


def data_of(recorded: Iterable[RecordedBar], start: int, bar_ms: int) -> SymbolData | None:
    """Bars before the bot's first, or before `start`, are warm-up. None if no other bar is there."""
    contexts: list[MarketContext] = []
    served: defaultdict[str, dict[int, tuple[PoolPoint, int]]] = defaultdict(dict)
    first: int | None = None

    def bars() -> Iterator[Bar]:
        nonlocal first
        for each in recorded:
            if each.closed.context:
                contexts.append(each.closed.context)
                for key, points in each.closed.context.pools.items():
                    for point in points:
                        served[key].setdefault(point.source_time, (point, each.closed.bar.time + bar_ms))
            if first is None and not each.warmup and each.closed.bar.time >= start:
                first = each.closed.bar.time
            yield each.closed.bar

    candles = Candles.of(bars())
    if first is None:
        return None
    pools = {key: _as_served([points[time] for time in sorted(points)]) for key, points in served.items()}
    return replace(_with_series(candles, candles.index_at(first), contexts), pools=pools)


def _as_served(served: Sequence[tuple[PoolPoint, int]]) -> PoolHistory:
    """A point that was read late stays hidden until the bar that brought it, or one that brought a newer point."""
    times = list(accumulate((time for _, time in reversed(served)), min))
    return PoolHistory([point for point, _ in served], times[::-1])


def _with_series(candles: Candles, warmup: int, contexts: Sequence[MarketContext]) -> SymbolData:
    read: defaultdict[str, list[ClosedBar]] = defaultdict(list)
    others: defaultdict[str, dict[int, Bar]] = defaultdict(dict)
    aux: defaultdict[str, dict[AuxKind, list[tuple[int, float]]]] = defaultdict(dict)
    for context in contexts:
        for symbol, attached in context.symbols.items():
            read[symbol] += attached
        for timeframe, closed in context.timeframes.items():
            others[timeframe] |= {bar.time: bar for bar in closed}
        for timeframe, kinds in context.aux.items():
            for kind, points in kinds.items():
                aux[timeframe].setdefault(kind, []).extend(points)
    return SymbolData(
        candles,
        warmup,
        TimeSeries.of(point for context in contexts for point in context.funding),
        {timeframe: Candles.of(closed[time] for time in sorted(closed)) for timeframe, closed in others.items()},
        {
            timeframe: {kind: TimeSeries.of(points) for kind, points in kinds.items()}
            for timeframe, kinds in aux.items()
        },
        TimeSeries.of(point for context in contexts for point in context.volume_24h),
        others={symbol: _read_symbol(attached) for symbol, attached in read.items()},
    )


def _read_symbol(attached: Sequence[ClosedBar]) -> SymbolData:
    """After a restart, the bars that the bot had are attached again."""
    bars = {closed.bar.time: closed.bar for closed in attached}
    contexts = [closed.context for closed in attached if closed.context]
    return _with_series(Candles.of(bars[time] for time in sorted(bars)), 0, contexts)
