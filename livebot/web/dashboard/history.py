"""What the dashboard's page reads of the journal."""

from collections.abc import Callable
from typing import TypeVar, cast

from aiohttp import web
from msgspec import structs

from livebot.config import Config
from livebot.redaction import redact
from livebot.web.dashboard.backend import Backend
from livebot.web.dashboard.results import ResultsCache
from livebot.web.dashboard.wire import json_reply, span_of, whole_number
from ports.decisions import CycleRecord
from ports.durations import DAY_MS, END_OF_TIME
from ports.journal import JournalError, JournalReader, Log, LogEntry
from ports.market import TIMEFRAME_MS
from ports.records import Alert, Event

T = TypeVar("T")

_BARS = 300
_ROWS = 50
_EQUITY_POINTS = 300
_LONGEST_DETAIL = 500


class HistoryApi:
    def __init__(self, config: Config, backend: Backend) -> None:
        self._timeframe = config.timeframe
        self._backend = backend
        self._totals = ResultsCache(backend.journal)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/history", self._history),
            web.get("/api/chart", self._chart),
            web.get("/api/log/{log:trades|events|alerts|cycles}", self._log),
            web.get("/api/results", self._results),
            web.get(r"/api/cycles/{number:[0-9]{1,15}}", self._cycle),
        ]

    async def _history(self, request: web.Request) -> web.Response:
        days, now = whole_number(request, "days", 0), self._backend.summary()
        since = max(now.time - days * DAY_MS, 0) if days else 0
        present = [(now.time, now.balance, now.equity)] if now.ready and not now.outage else []
        equity, profit = await self._read(lambda journal: (journal.equity(_EQUITY_POINTS, since), journal.profit()))
        return json_reply(equity=sorted(equity + present), profit=profit)

    async def _chart(self, request: web.Request) -> web.Response:
        """A runner's last bars before `until`, and every trade that it closed since the first of them."""
        runner, (_, until) = request.query.get("runner", ""), span_of(request)
        end = self._backend.summary().time if until == END_OF_TIME else until

        def read(journal: JournalReader) -> dict[str, object]:
            bars = journal.last_bars(runner.rpartition("/")[0], self._timeframe, _BARS, until)
            since = min([end - _BARS * TIMEFRAME_MS[self._timeframe], *(bar.time for bar in bars[:1])])
            trades = [entry.trade for entry in journal.trades(since, until, runner=runner)]
            return {"bars": bars, "trades": trades, "since": since, "until": until}

        return json_reply(**await self._read(read))

    async def _log(self, request: web.Request) -> web.Response:
        """One page. `older` is the query that gives the next, if there is one."""
        log, (since, until) = cast("Log", request.match_info["log"]), span_of(request)
        before = until, whole_number(request, "row", 0)
        try:
            entries = await self._read(lambda journal: journal.page(log, _ROWS + 1, since, before))
        except web.HTTPServiceUnavailable as failure:
            if log != "alerts":
                raise
            # They matter most when the disk has failed.
            recent = [self._line(LogEntry((0, 0), each.runner, each)) for each in self._backend.alerts.recent]
            return json_reply(rows=recent[::-1], note=f"{failure.text} These are the alerts since the start.")
        older = dict(zip(("until", "row"), entries[-2].place, strict=True)) if len(entries) > _ROWS else None
        return json_reply(rows=[*map(self._line, entries[:_ROWS])], older=older)

    def _line(self, entry: LogEntry) -> object:
        match record := entry.record:
            case Event():
                detail = redact(_in_words(record.data))[:_LONGEST_DETAIL]
                return {"time": record.time, "runner": entry.runner, "type": record.type, "detail": detail}
            case Alert():
                return structs.replace(record, command=self._backend.alerts.sender.command_for(record))
            case CycleRecord():
                error = redact(record.error)
                return structs.replace(record, reply="", thinking="", reasoning="", candidates={}, error=error)
            case _:
                return {"runner": entry.runner, "trade": record}

    async def _results(self, request: web.Request) -> web.Response:
        try:
            return web.Response(body=await self._totals.between(*span_of(request)), content_type="application/json")
        except JournalError as error:
            raise web.HTTPServiceUnavailable(text=str(error)) from None

    async def _cycle(self, request: web.Request) -> web.Response:
        cycle = await self._read(lambda journal: journal.cycle(int(request.match_info["number"])))
        if cycle is None:
            raise web.HTTPNotFound(text="There is no such cycle.")
        return json_reply(cycle=cycle)

    async def _read(self, query: Callable[[JournalReader], T]) -> T:
        try:
            return await self._backend.journal.read(query)
        except JournalError as error:
            raise web.HTTPServiceUnavailable(text=str(error)) from None


def _in_words(data: object) -> str:
    if isinstance(data, dict):
        return ", ".join(f"{key}: {_in_words(value)}" for key, value in data.items() if value is not None)
    return f"{data:.8g}" if isinstance(data, float) else "" if data is None else str(data)
