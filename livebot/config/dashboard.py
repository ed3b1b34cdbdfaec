"""The daemon's web server: the dashboard, /healthz and /metrics. Its token is LIVEBOT_DASHBOARD_TOKEN."""

from urllib.parse import urlsplit

from pydantic import Field, field_validator

from livebot.config.section import Section, Url


class DashboardConfig(Section):
    host: str = Field("127.0.0.1", min_length=1, description="The address to listen on.")
    port: int = Field(8080, ge=0, le=65535, description="The port to listen on. 0 takes a free one.")
    origins: list[Url] = Field([], description="Other addresses it is opened at, such as https://bot.example.com.")

    @field_validator("origins")
    @classmethod
    def _no_paths(cls, origins: list[str]) -> list[str]:
        if any(parts.path.strip("/") or parts.query or parts.username for parts in map(urlsplit, origins)):
            raise ValueError("takes a scheme, host and port only, as in https://bot.example.com")
        return origins
