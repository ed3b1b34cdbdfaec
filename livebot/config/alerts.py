"""Where alerts go. A channel's token or secret URL comes from the environment, never from here."""

from typing import Literal, Self

from pydantic import Field, model_validator

from livebot.config.section import Positive, Section, Url


class TelegramConfig(Section):
    chat_ids: list[int] = Field(min_length=1, description="The chats that get alerts, and the only ones obeyed.")
    commands: bool = Field(True, description="Take commands such as /status and /pause from those chats.")
    base_url: Url = Field("https://api.telegram.org", description="For a Bot API server of your own.")
    topics: dict[str, int] = Field({}, description="By chat id, the topic that gets its alerts and reports.")

    @model_validator(mode="after")
    def _topics_of_listed_chats(self) -> Self:
        if strangers := self.topics.keys() - map(str, self.chat_ids):
            raise ValueError(f"topics names {min(strangers)}, which is not in chat_ids. Add it there")
        return self


class AlertsConfig(Section):
    webhook: Url | bool = Field(
        False, description="Where to POST alerts as JSON, or true to take the address from LIVEBOT_WEBHOOK_URL."
    )
    telegram: TelegramConfig | None = Field(None, description="Needs LIVEBOT_TELEGRAM_TOKEN.")
    discord: bool = Field(False, description="Post to the webhook in LIVEBOT_DISCORD_URL.")
    slack: bool = Field(False, description="Post to the incoming webhook in LIVEBOT_SLACK_URL.")
    reports: list[Literal["fills", "trades", "daily"]] = Field(
        [], description="What Telegram, Discord and Slack are told besides alerts."
    )
    heartbeat: bool = Field(False, description="Fetch LIVEBOT_HEARTBEAT_URL regularly while the bot is healthy.")
    heartbeat_seconds: Positive = Field(60.0, description="The time between heartbeats.")
