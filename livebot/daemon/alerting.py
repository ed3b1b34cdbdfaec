"""Builds the alert channels that a config asks for, with their secrets."""

import asyncio
import re
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import TypeAdapter, ValidationError

from livebot.config import Config
from livebot.config.alerts import AlertsConfig, TelegramConfig
from livebot.config.file import read_document
from livebot.config.secrets import require_secret
from livebot.config.section import Url
from livebot.daemon.notify import notify
from livebot.errors import UserError
from livebot.redaction import conceal, redact
from ports.alerts.channels import Channel, Discord, Slack, TelegramApi, TelegramChat, Webhook
from ports.alerts.dispatch import Alerts
from ports.alerts.heartbeat import Heartbeat
from ports.alerts.message import Sender

_SHORTEST_URL_TOKEN = 16


def build_alerts(config: Config) -> Alerts:
    """Raises `UserError` if a channel lacks its secret. With no channel, alerts still reach the log."""
    return Alerts(Sender(config.name, config.mode, str(config.file.absolute())), _channels(config.alerts), redact)


async def alert_failed_start(path: Path, error: UserError) -> None:
    """Alert a mistake in the config or secrets, through each channel whose own settings are still valid."""
    document: dict[str, Any] = {}
    with suppress(UserError):
        document = read_document(path)
    section = document.get("alerts")
    channels: list[Channel] = []
    for key, value in section.items() if isinstance(section, dict) else ():
        with suppress(UserError, ValidationError):
            channels += _channels(AlertsConfig.model_validate({key: value}))
    if channels:
        sender = Sender(str(document.get("name")), str(document.get("mode", "paper")), str(path))
        alerts = Alerts(sender, channels, redact)
        notify(alerts, "bot_failed", f"The bot cannot start; stops on the exchange stay. {error}")
        delivery = asyncio.create_task(alerts.run())
        await alerts.drain()
        delivery.cancel()


def _channels(wanted: AlertsConfig) -> list[Channel]:
    channels: list[Channel] = []
    if wanted.webhook is True:
        channels.append(Webhook(_secret_url("LIVEBOT_WEBHOOK_URL", "alerts.webhook")))
    elif wanted.webhook:
        channels.append(Webhook(_concealed(wanted.webhook)))
    if wanted.telegram:
        api = telegram_api(wanted.telegram)
        topics = wanted.telegram.topics
        channels += [TelegramChat(api, chat, topics.get(str(chat))) for chat in dict.fromkeys(wanted.telegram.chat_ids)]
    if wanted.discord:
        channels.append(Discord(_secret_url("LIVEBOT_DISCORD_URL", "alerts.discord")))
    if wanted.slack:
        channels.append(Slack(_secret_url("LIVEBOT_SLACK_URL", "alerts.slack")))
    return channels


def build_heartbeat(config: Config) -> Heartbeat | None:
    if not config.alerts.heartbeat:
        return None
    return Heartbeat(_secret_url("LIVEBOT_HEARTBEAT_URL", "alerts.heartbeat"), config.alerts.heartbeat_seconds)


def telegram_api(telegram: TelegramConfig) -> TelegramApi:
    token = require_secret("LIVEBOT_TELEGRAM_TOKEN", "alerts.telegram")
    if not re.fullmatch(r"\d+:[\w-]+", token):
        raise UserError("LIVEBOT_TELEGRAM_TOKEN is not a bot token. BotFather gives it as digits, a colon and letters.")
    conceal(token.partition(":")[2])
    return TelegramApi(telegram.base_url, token)


async def send_test_alert(config: Config) -> dict[str, str | None]:
    """Try every channel and the heartbeat once. Gives each one's failure, or None."""
    alerts, heartbeat = build_alerts(config), build_heartbeat(config)
    results = await alerts.try_channels()
    if heartbeat:
        failure = await heartbeat.beat()
        results["heartbeat"] = redact(str(failure)) if failure else None
    if not results:
        raise UserError(f'{config.file}: alerts: no channel is set. Add "alerts": {{"webhook": "https://..."}}.')
    return results


def _secret_url(name: str, needed_for: str) -> str:
    try:
        return _concealed(TypeAdapter(Url).validate_python(require_secret(name, needed_for)))
    except ValidationError:
        raise UserError(f"{name} is not a web address. Set it to the whole URL, from https:// on.") from None


def _concealed(url: str) -> str:
    """Mask a URL, and the tokens in its path and query, which an error may quote on their own."""
    conceal(url)
    parts = urlsplit(url)
    for piece in re.split(r"[/&=]", f"{parts.path}/{parts.query}"):
        if len(piece) >= _SHORTEST_URL_TOKEN:
            conceal(piece)
    return url
