"""What the dashboard's page reads of the running bot, and has it do."""

from typing import TypeVar

import msgspec
import structlog
from aiohttp import web
from msgspec import structs
from yarl import URL

from livebot.config import Config
from livebot.errors import UserError
from livebot.live.status import RunnerStatus
from livebot.live.trader import Trader
from livebot.redaction import redact
from livebot.web.commands import Command
from livebot.web.dashboard.backend import Backend, Trading
from livebot.web.dashboard.wire import json_reply
from ports.market import TIMEFRAME_MS, Bar

log = structlog.get_logger()

T = TypeVar("T")

_BARS = 300
_MOST_FAULTS = 50


class DashboardApi:
    def __init__(self, config: Config, backend: Backend) -> None:
        self._step = TIMEFRAME_MS[config.timeframe]
        self._bot = {
            "name": config.name,
            "mode": config.mode,
            "venue": config.exchange.venue,
            "host": URL(config.exchange.base_url or "").host_port_subcomponent,
            "timeframe": config.timeframe,
            "step": self._step,
            "has_model": config.strategy.llm is not None,
        }
        self._backend = backend

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/overview", self._overview),
            web.get("/api/runner", self._runner),
            web.post("/api/consequences", self._consequences),
            web.post("/api/command", self._act),
        ]

    async def _overview(self, _request: web.Request) -> web.Response:
        lines = await self._backend.runners()
        summary, faults = self._backend.summary(), [*map(redact, self._backend.faults()[:_MOST_FAULTS])]
        return json_reply(
            bot=self._bot,
            summary=structs.replace(summary, faults=faults, outage=summary.outage and redact(summary.outage)),
            connected=self._backend.trading is not None,
            budget=self._backend.budget(),
            recent_alerts=len(self._backend.alerts.recent),
            runners=[_redacted(line) if line.feed_fault or line.halt or line.blocked else line for line in lines],
        )

    async def _runner(self, request: web.Request) -> web.Response:
        trader = self._trading().trader
        symbol, _, direction = request.query.get("name", "").rpartition("/")
        try:
            (status,) = trader.runner_statuses(symbol, direction)
        except (UserError, ValueError):
            raise web.HTTPNotFound(text="There is no such runner.") from None
        bars = trader.bars(symbol)[-_BARS:]
        forming = self._forming_bar(trader, status, bars[-1]) if bars else None
        return json_reply(status=_redacted(status), bars=bars, forming=forming)

    def _forming_bar(self, trader: Trader, status: RunnerStatus, last: Bar) -> Bar | None:
        """Made of the prices that have come since the last close. Without news of the market there is none."""
        if status.feed_fault or status.price is None or not (seen := trader.forming_range(status.symbol)):
            return None
        prices = (*seen, last.close, status.price)
        return Bar(last.time + self._step, last.close, max(prices), min(prices), status.price, 0.0)

    async def _consequences(self, request: web.Request) -> web.Response:
        try:
            lines = self._trading().controls.consequences(await _command_in(request))
        except UserError as error:
            raise web.HTTPConflict(text=str(error)) from None
        return json_reply(lines=[*map(redact, lines)])

    async def _act(self, request: web.Request) -> web.Response:
        command = await _command_in(request)
        log.info("dashboard_command", **structs.asdict(command), client=request.remote)
        done, outcome = await self._trading().controls.act(command)
        if not done:
            raise web.HTTPConflict(text=redact(outcome))
        return json_reply(message=redact(outcome))

    def _trading(self) -> Trading:
        if self._backend.trading is None:
            text = "The bot has not started, so it can do nothing yet. `livebot flatten` works without it."
            raise web.HTTPServiceUnavailable(text=text)
        return self._backend.trading


async def _command_in(request: web.Request) -> Command:
    try:
        return msgspec.json.decode(await request.read(), type=Command)
    except (msgspec.DecodeError, UnicodeDecodeError):
        text = 'Send {"action": "pause", "symbol": "BTC/USDT:USDT"}, with "symbol": null for all.'
        raise web.HTTPBadRequest(text=text) from None


def _redacted(record: T) -> T:
    """These fields may quote an exchange's error. Masking only them keeps a thousand runners cheap."""
    texts = {name: text for name in ("feed_fault", "halt", "blocked") if (text := getattr(record, name))}
    return structs.replace(record, **{name: redact(text) for name, text in texts.items()})  # type: ignore[type-var]
