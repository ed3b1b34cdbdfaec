"""Where alerts go. A channel's token or secret URL comes from the environment, never from here."""

from pydantic import Field

from livebot.config.section import Positive, Section, Url


class TelegramConfig(Section):
    chat_ids: list[int] = Field(min_length=1, description="The chats that get alerts, and the only ones obeyed.")
    commands: bool = Field(True, description="Take /status, /profit, /pause, /resume and /flatten from those chats.")
    base_url: Url = Field("https://api.telegram.org", description="For a Bot API server of your own.")


class AlertsConfig(Section):
    webhook: Url | bool = Field(
        False, description="Where to POST alerts as JSON, or true to take the address from LIVEBOT_WEBHOOK_URL."
    )
    telegram: TelegramConfig | None = Field(None, description="Needs LIVEBOT_TELEGRAM_TOKEN.")
    discord: bool = Field(False, description="Post to the webhook in LIVEBOT_DISCORD_URL.")
    slack: bool = Field(False, description="Post to the incoming webhook in LIVEBOT_SLACK_URL.")
    heartbeat: bool = Field(False, description="Fetch LIVEBOT_HEARTBEAT_URL regularly while the bot is healthy.")
    heartbeat_seconds: Positive = Field(60.0, description="The time between heartbeats.")
