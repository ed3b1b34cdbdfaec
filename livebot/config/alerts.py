"""Where alerts go."""

from pydantic import Field

from livebot.config.section import Section, Url


class AlertsConfig(Section):
    webhook: Url | None = Field(None, description="Gets each alert as a JSON POST.")
