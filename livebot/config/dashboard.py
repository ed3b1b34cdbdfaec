"""The dashboard's settings."""

from livebot.config.section import Section


class DashboardConfig(Section):
    port: int
