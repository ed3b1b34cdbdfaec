"""The daemon's web server: the dashboard, /healthz and /metrics."""

from livebot.config.secrets import require_secret
from livebot.errors import UserError

_SHORTEST_TOKEN = 16


def read_token() -> str:
    token = require_secret("LIVEBOT_DASHBOARD_TOKEN", "The dashboard")
    if len(token) < _SHORTEST_TOKEN or not (token.isascii() and token.isprintable()):
        raise UserError(
            f"LIVEBOT_DASHBOARD_TOKEN must be {_SHORTEST_TOKEN} or more ASCII characters, as it can flatten the bot. "
            "Make one with `openssl rand -hex 24`."
        )
    return token
