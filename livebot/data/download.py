"""Fetches whatever a folder lacks of the data that a backtest would read."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from operator import attrgetter
from pathlib import Path

from msgspec import Struct
from msgspec.structs import astuple

from livebot.data.archive import Archive
from livebot.data.folder import CANDLES, file_name
from livebot.data.pools import archive_of, download_pool
from livebot.data.rows import describe_gaps
from livebot.data.series import LONGEST_FUNDING_INTERVAL
from livebot.data.timerange import EARLIEST, TimeRange, show_time
from livebot.strategy.calls import StrategyInfo
from ports.durations import DAY_MS
from ports.exchange import Exchange
from ports.exchange.market_data.public_data import PublicData
from ports.execution import ReadFailed
from ports.market import TIMEFRAME_MS, Bar
from ports.pools import PoolSource
from ports.terms import MarketTerms

DEFAULT_DAYS = 90
_FILES_AT_ONCE = 4
_COLUMNS = {CANDLES: Bar.__struct_fields__[1:], "funding": ("rate",), "oi": ("oi",), "lsr": ("lsr",)}


class SeriesRequest(Struct, frozen=True):
    symbol: str
    kind: str
    timeframe: str
    lead: int  # how long before the range it is needed, for warm-up

    @property
    def step(self) -> int:
        return LONGEST_FUNDING_INTERVAL if self.kind == "funding" else TIMEFRAME_MS[self.timeframe]


class Fetched(Struct, frozen=True):
    name: str
    added: int
    total: int
    span: str
    notes: list[str]


def series_needed(
    symbols: Sequence[str], timeframe: str, info: StrategyInfo, detail: str | None = None, *, ranged: bool = False
) -> Iterator[SeriesRequest]:
    """Liquidations are left out: venues keep no history of them."""
    counts = {timeframe: info.history_limit}
    for name, count in info.required_timeframes.items():
        counts[name] = max(count + 1, counts.get(name, 0))
    leads = {name: max(count * TIMEFRAME_MS[name], DAY_MS) for name, count in counts.items()}
    for symbol in dict.fromkeys((*symbols, *info.required_symbols)):
        if detail and detail not in leads and symbol in symbols:
            # Without a --timerange, a backtest trades the warm-up's bars too.
            yield SeriesRequest(symbol, CANDLES, detail, 0 if ranged else leads[timeframe])
        yield from (SeriesRequest(symbol, CANDLES, name, lead) for name, lead in leads.items())
        yield SeriesRequest(symbol, "funding", timeframe, leads[timeframe])
        for name, kinds in info.required_series.items():
            for kind in kinds:
                if kind in ("oi", "lsr"):
                    yield SeriesRequest(symbol, kind, name, leads.get(name, 0))


def one_for_each_file(requests: Iterable[SeriesRequest]) -> list[SeriesRequest]:
    """Of two for the same file, the one that reaches further back stands."""
    longest: dict[str, SeriesRequest] = {}
    for request in requests:
        name = file_name(request.symbol, request.kind, request.timeframe)
        longest[name] = max(longest.get(name, request), request, key=attrgetter("lead"))
    return list(longest.values())


async def read_terms(exchange: Exchange, symbol: str, notes: list[str]) -> MarketTerms:
    """Tiers that cannot be read are left out, with a note."""
    tiers = []
    try:
        tiers = await exchange.margin_tiers(symbol)
    except ReadFailed as error:
        notes.append(f"The margin tiers could not be read: {str(error).rstrip('.')}.")
    return MarketTerms(exchange.rules(symbol), tuple(tiers), exchange.base_fees(symbol))


class Download:
    def __init__(self, data: PublicData, folder: Path, venue: str, asked: TimeRange, now: int) -> None:
        self._data, self._folder, self._venue = data, folder, venue
        self._start, self._end = asked.start, min(asked.end, now)
        self._turns = asyncio.Semaphore(_FILES_AT_ONCE)
        self._done: dict[SeriesRequest, float] = {}

    async def run(self, requests: Sequence[SeriesRequest], progress: Callable[[int, int], None]) -> list[Fetched]:
        """What has arrived is saved however this ends. The first failure is raised."""

        def report() -> None:
            progress(round(sum(self._done.values()) * 1000), len(requests) * 1000)

        try:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(self._fetch(request, report)) for request in requests]
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        return [task.result() for task in tasks]

    async def pool(self, name: str, source: PoolSource, lead: int, progress: Callable[[int, int], None]) -> Fetched:
        """`lead` is that of the candles. Without a time range, a backtest trades those too."""
        archive = archive_of(self._folder, source)
        before = len(archive.times)
        start = self._start or self._end - DEFAULT_DAYS * DAY_MS - lead
        if before and not self._start:
            start = min(start, int(archive.times[-1]))
        await download_pool(archive, name, source, TimeRange(start, self._end), progress)
        return self._summary(archive, before, source.step, "the pool")

    async def _fetch(self, request: SeriesRequest, report: Callable[[], None]) -> Fetched:
        async with self._turns:
            name = file_name(request.symbol, request.kind, request.timeframe)
            archive = Archive(self._folder / name, self._venue, _COLUMNS[request.kind])
            before = len(archive.times)
            start = max((self._start or self._end - DEFAULT_DAYS * DAY_MS) - request.lead, EARLIEST)
            if before and not self._start:
                start = min(start, int(archive.times[-1]))  # however long ago the last run was
            try:
                for hole in archive.missing(TimeRange(start, self._end), request.step):
                    async for page in self._pages(request, hole):
                        archive.add(page)
                        self._done[request] = (page[-1][0] - start) / (self._end - start)
                        report()
            finally:
                archive.save()
            self._done[request] = 1.0
            return self._summary(archive, before, request.step, "the exchange")

    async def _pages(self, request: SeriesRequest, hole: TimeRange) -> AsyncIterator[Sequence[tuple[float, ...]]]:
        where = request.symbol, request.timeframe, hole.start, hole.end
        if request.kind == CANDLES:
            async for bars in self._data.candle_pages(*where):
                yield list(map(astuple, bars))
        else:
            async for points in self._data.series_pages(request.kind, *where):
                yield points

    def _summary(self, archive: Archive, before: int, step: int, origin: str) -> Fetched:
        name, times = archive.path.name, archive.times
        if not len(times):
            return Fetched(name, 0, 0, "", [f"{origin} has nothing for {name} in this range"])
        notes = describe_gaps(times, step, f"rows of {name}")
        if self._start and times[0] >= self._start + step:
            notes.append(f"{origin} has nothing for {name} before {show_time(times[0])}")
        return Fetched(name, len(times) - before, len(times), f"{show_time(times[0])} to {show_time(times[-1])}", notes)
