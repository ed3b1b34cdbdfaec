"""Serves the dashboard's page and API, /healthz and /metrics."""

import asyncio
from importlib.resources import files
from itertools import count

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler
from yarl import URL

from livebot.config import Config
from livebot.redaction import redact
from livebot.web.bundle import bundle
from livebot.web.dashboard.access import SECURITY_HEADERS, AccessGuard
from livebot.web.dashboard.api import DashboardApi
from livebot.web.dashboard.backend import Backend
from livebot.web.dashboard.history import HistoryApi
from livebot.web.dashboard.metrics import CONTENT_TYPE, Metrics
from ports.records import Alert
from ports.retry import retry

log = structlog.get_logger()

_RETRY_SECONDS = 10.0
_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_FOR_MONITORS = ("/healthz", "/metrics")  # which reach a bot by whatever name their network gives it


class WebServer:
    def __init__(self, config: Config, token: str, backend: Backend) -> None:
        assert config.dashboard
        self.url = ""
        self.listening = asyncio.Event()
        self._settings = config.dashboard
        self._backend = backend
        self._guard = AccessGuard(config.dashboard, token)
        self._metrics = Metrics(backend)
        self._routes = [*DashboardApi(config, backend).routes(), *HistoryApi(config, backend).routes()]

    async def run(self) -> None:
        """Serve until cancelled."""
        app = web.Application(middlewares=[self._admit], client_max_size=4096)
        app.add_routes([web.get("/healthz", self._healthz), web.get("/metrics", self._prometheus)])
        app.add_routes([*self._routes, *_page_routes()])
        app.on_response_prepare.append(_secure)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            await self._listen(runner)
            await asyncio.Future()
        finally:
            await runner.cleanup()

    async def _listen(self, runner: web.AppRunner) -> None:
        """If the port is taken, alert once and keep trying. Trading goes on meanwhile."""
        host, port = self._settings.host, self._settings.port
        attempts = count()

        async def bind() -> None:
            site = web.TCPSite(runner, host, port)
            try:
                await site.start()
            except OSError as error:
                await site.stop()
                if next(attempts) == 0:
                    message = f"The dashboard cannot listen on {host}, port {port}: {error.strerror}. Trading goes on."
                    self._backend.alerts.send(Alert("dashboard_failed", message, self._backend.summary().time))
                raise

        await retry(bind, on=OSError, first=_RETRY_SECONDS, longest=_RETRY_SECONDS)
        self.url = str(URL.build(scheme="http", host=host, port=runner.addresses[0][1]))
        log.info("dashboard_listening", url=self.url)
        self.listening.set()

    @web.middleware
    async def _admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self._guard.check_origin(request)
        if request.path not in _FOR_MONITORS:
            self._guard.check_host(request)
        if request.path == "/metrics" or request.path.startswith("/api/"):
            self._guard.check_token(request)
            if request.method != "POST" and self._backend.trading:
                await self._backend.trading.controls.statuses.wait_for_idle()
        return await handler(request)

    async def _healthz(self, request: web.Request) -> web.Response:
        """Anyone learns whether the bot is well; the reasons take the token."""
        faults = self._backend.faults()
        reasons = {"faults": [*map(redact, faults)]} if self._guard.has_token(request) else {}
        return web.json_response({"healthy": not faults, **reasons}, status=503 if faults else 200)

    async def _prometheus(self, _request: web.Request) -> web.Response:
        return web.Response(body=(await self._metrics.render()).encode(), headers={"Content-Type": CONTENT_TYPE})


async def _secure(_request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(SECURITY_HEADERS)
    response.headers["Server"] = "livebot"


def _page_routes() -> list[web.RouteDef]:
    """The page is read once, so that an upgrade on disk cannot pair a new page with the old API."""

    def route(name: str, body: bytes) -> web.RouteDef:
        async def serve(_request: web.Request) -> web.Response:
            return web.Response(body=body, content_type=_MEDIA_TYPES[name.rpartition(".")[2]], charset="utf-8")

        return web.get("/" if name == "index.html" else f"/{name}", serve)

    own = [route(asset.name, asset.read_bytes()) for asset in (files("livebot.web.dashboard") / "static").iterdir()]
    return [*own, route("chart.js", bundle("chart/chart.js").encode())]
