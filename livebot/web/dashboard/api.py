"""What the dashboard's page reads and does."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import msgspec
import structlog
from aiohttp import web
from msgspec import Meta, Struct, structs
from yarl import URL

from livebot.config import Config
from livebot.errors import UserError
from livebot.redaction import redact
from livebot.web.dashboard.backend import Backend
from ports.durations import DAY_MS
from ports.journal import EventEntry, JournalError, JournalReader

log = structlog.get_logger()

T = TypeVar("T")

_BARS = 300
_ROWS = 50
_EQUITY_POINTS = 300
_LONGEST_DETAIL = 500


class _Target(Struct, forbid_unknown_fields=True):
    # No default: a request that loses its symbol must not flatten the whole bot.
    symbol: Annotated[str, Meta(min_length=1)] | None


class DashboardApi:
    def __init__(self, config: Config, backend: Backend) -> None:
        self._bot = {
            "name": config.name,
            "mode": config.mode,
            "venue": config.exchange.venue,
            "host": URL(config.exchange.base_url or "").host_port_subcomponent,
            "timeframe": config.timeframe,
            "has_model": config.strategy.llm is not None,
        }
        self._backend = backend

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/overview", self._overview),
            web.get("/api/runner", self._runner),
            web.get("/api/history", self._history),
            web.get(r"/api/cycles/{number:[0-9]{1,15}}", self._cycle),
            web.post("/api/{action:pause|resume|flatten}", self._act),
        ]

    async def _overview(self, _request: web.Request) -> web.Response:
        lines = await self._backend.statuses.runners()
        alerts = [
            structs.replace(a, command=self._backend.alerts.sender.command_for(a))
            for a in reversed(self._backend.alerts.recent)
        ]
        return _json(
            bot=self._bot,
            summary=structs.replace(
                self._backend.trader.summary(), faults=[*map(redact, self._backend.faults()[:_ROWS])]
            ),
            budget=self._backend.budget(),
            alerts=alerts,
            runners=[_redacted(line) if line.feed_fault or line.halt or line.blocked else line for line in lines],
        )

    async def _runner(self, request: web.Request) -> web.Response:
        name = request.query.get("name", "")
        symbol = name.rpartition("/")[0]
        try:
            status = next(status for status in self._backend.trader.status(symbol).runners if status.runner == name)
        except (UserError, StopIteration):
            raise web.HTTPNotFound(text="There is no such runner.") from None
        return _json(status=_redacted(status), bars=self._backend.trader.bars(symbol)[-_BARS:])

    async def _history(self, request: web.Request) -> web.Response:
        days, runner = request.query.get("days", "0"), request.query.get("runner", "")
        if not (days.isdecimal() and len(days) < 6):
            raise web.HTTPBadRequest(text="days must be a whole number below 100000.")
        now = self._backend.trader.summary()
        since = now.time - int(days) * DAY_MS if int(days) else 0
        present = [(now.time, now.balance, now.equity)] if now.ready else []

        def read(journal: JournalReader) -> dict[str, Any]:
            return {
                "equity": sorted(journal.equity(_EQUITY_POINTS, since) + present),
                "profit": journal.profit(),
                "trades": [*journal.trades(last=_ROWS)],
                "runner_trades": [*journal.trades(runner=runner, last=_ROWS)],
                "events": [*map(_event_line, journal.events(last=_ROWS))],
                "cycles": [
                    structs.replace(
                        cycle, reply="", thinking="", reasoning="", candidates={}, error=redact(cycle.error)
                    )
                    for cycle in journal.cycles(_ROWS)
                ],
            }

        return _json(**await self._read(read))

    async def _cycle(self, request: web.Request) -> web.Response:
        cycle = await self._read(lambda journal: journal.cycle(int(request.match_info["number"])))
        if cycle is None:
            raise web.HTTPNotFound(text="There is no such cycle.")
        return _json(cycle=cycle)

    async def _act(self, request: web.Request) -> web.Response:
        try:
            symbol = msgspec.json.decode(await request.read(), type=_Target).symbol
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise web.HTTPBadRequest(text='Send {"symbol": "BTC/USDT:USDT"}, or {"symbol": null} for all.') from None
        action = request.match_info["action"]
        log.info("dashboard_command", command=action, symbol=symbol, client=request.remote)
        done, outcome = await self._backend.act(action, symbol)
        return web.Response(text=redact(outcome), status=200 if done else 409)

    async def _read(self, query: Callable[[JournalReader], T]) -> T:
        try:
            return await self._backend.journal.read(query)
        except JournalError as error:
            raise web.HTTPServiceUnavailable(text=str(error)) from None


def _json(**fields: object) -> web.Response:
    return web.Response(body=msgspec.json.encode(fields), content_type="application/json")


def _redacted(record: T) -> T:
    """These fields may quote an exchange's error. Masking only them keeps a thousand runners cheap."""
    texts = {name: text for name in ("feed_fault", "halt", "blocked") if (text := getattr(record, name))}
    return structs.replace(record, **{name: redact(text) for name, text in texts.items()})  # type: ignore[type-var]


def _in_words(data: object) -> str:
    if isinstance(data, dict):
        return ", ".join(f"{key}: {_in_words(value)}" for key, value in data.items() if value is not None)
    return f"{data:.8g}" if isinstance(data, float) else "" if data is None else str(data)


def _event_line(entry: EventEntry) -> dict[str, object]:
    return {
        "time": entry.event.time,
        "runner": entry.runner,
        "type": entry.event.type,
        "detail": redact(_in_words(entry.event.data))[:_LONGEST_DETAIL],
    }
