"""Downloads pool series into a data folder, and loads them for a backtest. Prices are saved as text, to stay exact."""

from collections.abc import Callable, Mapping
from decimal import Decimal
from pathlib import Path

import polars as pl

from livebot.book.pools import PoolHistory
from livebot.config.pools import open_pool, pool_error
from livebot.data.archive import Archive
from livebot.data.timerange import EARLIEST, TimeRange, show_time
from livebot.errors import UserError
from ports.market import PoolPoint, next_bar_open
from ports.pools import PoolSource, PoolSwapCandles, PoolUnreadable


def archive_of(folder: Path, source: PoolSource) -> Archive:
    candle = ("open", "high", "low", "volume") if isinstance(source, PoolSwapCandles) else ()
    return Archive(folder / f"{source.key}.parquet", source.chain, ("quote", "close", *candle), pl.String)


async def download_pool(
    archive: Archive, name: str, source: PoolSource, span: TimeRange, progress: Callable[[int, int], None]
) -> None:
    """Add the points that decisions in `span` would see. What has arrived is saved however this ends."""
    try:
        async with open_pool(name, source) as reader:
            last = source.latest_at(min(span.end, await reader.head_time()))
            wanted = TimeRange(max(source.window_at(span.start).start, EARLIEST), last + 1)
            holes = archive.missing(wanted, source.step)
            for hole in holes:
                async for page in reader.pages(range(next_bar_open(hole.start, source.step), hole.end, source.step)):
                    if page:
                        archive.add(list(map(_row, page)))
                        progress(page[-1].source_time - wanted.start, wanted.end - wanted.start)
    except PoolUnreadable as failure:
        error = pool_error(name, source, failure)
        raise type(error)(f"{error} Run the download again to resume.") from None
    finally:
        archive.save()


def load_pools(
    folder: Path, sources: Mapping[str, PoolSource], traded: TimeRange, notes: list[str]
) -> dict[str, PoolHistory]:
    """By key. `traded` runs from the first bar's close to the last one's."""
    histories = {}
    for name, source in sorted(sources.items(), key=lambda each: -each[1].window_at(traded.start).start):
        if not folder.is_dir():
            raise UserError(f"--data: {folder} is one file, but the strategy also reads a pool. Give a folder.")
        first, last = source.window_at(traded.start).start, source.latest_at(traded.end)
        rows = archive_of(folder, source).rows.filter(pl.col("time").is_between(first, traded.end))
        if rows.is_empty():
            raise UserError(f"{folder} has no points of pool series {name!r} in this range. Run `livebot download`.")
        histories[source.key] = PoolHistory([_point(source, *row) for row in rows.iter_rows()])
        wanted = (last - first) // source.step + 1
        if lacking := wanted - int((rows["time"] <= last).sum()):
            held = f"its file runs from {show_time(rows['time'][0])} to {show_time(rows['time'][-1])}"
            notes.append(
                f"Pool series {name!r} lacks {lacking:,} of {wanted:,} points, so it is at times incomplete: {held}."
            )
    return histories


def _row(point: PoolPoint) -> tuple[int | str, ...]:
    numbers = point.value, point.open, point.high, point.low, point.volume
    return point.source_time, point.quote, *(f"{number:f}" for number in numbers if number is not None)


def _point(source: PoolSource, time: int, quote: str, close: str, *candle: str) -> PoolPoint:
    return PoolPoint(time, Decimal(close), quote, time - source.step if candle else None, *map(Decimal, candle))
