"""Turns the bars in a journal back into a backtest's data."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from livebot.backtest.data.dataset import Candles, Series, SymbolData
from ports.journal import RecordedBar
from ports.market import AuxKind, Bar, MarketContext


def data_of(recorded: Iterable[RecordedBar], start: int) -> SymbolData | None:
    """Bars before the bot's first, or before `start`, are warm-up. None if no other bar is there."""
    contexts: list[MarketContext] = []
    first: int | None = None

    def bars() -> Iterator[Bar]:
        nonlocal first
        for each in recorded:
            if each.closed.context:
                contexts.append(each.closed.context)
            if first is None and not each.warmup and each.closed.bar.time >= start:
                first = each.closed.bar.time
            yield each.closed.bar

    candles = Candles.of(bars())
    if first is None:
        return None
    others: defaultdict[str, dict[int, Bar]] = defaultdict(dict)
    aux: defaultdict[str, dict[AuxKind, list[tuple[int, float]]]] = defaultdict(dict)
    for context in contexts:
        for timeframe, closed in context.timeframes.items():
            others[timeframe] |= {bar.time: bar for bar in closed}
        for timeframe, kinds in context.aux.items():
            for kind, points in kinds.items():
                aux[timeframe].setdefault(kind, []).extend(points)
    return SymbolData(
        candles,
        candles.index_at(first),
        Series.of(point for context in contexts for point in context.funding),
        {timeframe: Candles.of(closed[time] for time in sorted(closed)) for timeframe, closed in others.items()},
        {timeframe: {kind: Series.of(points) for kind, points in kinds.items()} for timeframe, kinds in aux.items()},
        Series.of(point for context in contexts for point in context.volume_24h),
    )
