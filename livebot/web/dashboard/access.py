"""Who may ask what of the web server."""

import hmac
import ipaddress

from aiohttp import web
from yarl import URL

from livebot.config.dashboard import DashboardConfig

SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class AccessGuard:
    """The token travels in a header, never a cookie, so no other page can make a browser send it."""

    def __init__(self, config: DashboardConfig, token: str) -> None:
        self._token = token.encode()
        origins = [URL(origin).origin() for origin in config.origins]
        self._origins = {str(origin) for origin in origins}
        self._names = {"localhost", config.host.lower(), *(origin.host for origin in origins)}

    def has_token(self, request: web.Request) -> bool:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        return scheme.lower() == "bearer" and hmac.compare_digest(given.encode(errors="replace"), self._token)

    def check_token(self, request: web.Request) -> None:
        if not self.has_token(request):
            text = "Send the dashboard's token in the header Authorization: Bearer TOKEN."
            raise web.HTTPUnauthorized(text=text, headers={"WWW-Authenticate": "Bearer"})

    def check_origin(self, request: web.Request) -> None:
        origin = request.headers.get("Origin")
        if origin is not None and origin != f"http://{request.host}" and origin not in self._origins:
            raise web.HTTPForbidden(text="Requests from other origins are refused. Yours belongs in dashboard.origins.")

    def check_host(self, request: web.Request) -> None:
        """A stranger's name that resolves to this address would otherwise pass for the same origin."""
        try:
            host = URL(f"http://{request.host}").host or ""
            if host not in self._names:
                ipaddress.ip_address(host)
        except ValueError:
            raise web.HTTPForbidden(text="This host name is not known here. Add it to dashboard.origins.") from None
