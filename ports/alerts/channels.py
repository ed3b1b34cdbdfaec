"""Each service's request, size limit and pace. Whatever an alert holds is shown as text and mentions nobody."""

import html
from typing import Any, Protocol

import aiohttp
from msgspec import Struct
from yarl import URL

from ports.alerts.http import call, seconds_in
from ports.alerts.message import Message, Report, units


class Channel(Protocol):
    @property
    def name(self) -> str: ...

    async def deliver(self, session: aiohttp.ClientSession, message: Message) -> float:
        """Send it, and give the seconds to wait before the next. Raises `DeliveryFailed`."""


class Webhook:
    name = "webhook"

    def __init__(self, url: str) -> None:
        self._url = url

    async def deliver(self, session: aiohttp.ClientSession, message: Message) -> float:
        await call(session, self._url, message.as_json())
        return 0.0


class Discord:
    name = "discord"
    _SUPPRESS_EMBEDS = 1 << 2

    def __init__(self, url: str) -> None:
        self._url = str(URL(url).update_query(wait="true"))  # otherwise a message that is not saved gives no error

    async def deliver(self, session: aiohttp.ClientSession, message: Message | Report) -> float:
        text = message.as_text(1990).replace("`", "'")  # nothing can end the code block
        payload = {"content": f"```\n{text}\n```", "allowed_mentions": {"parse": []}, "flags": self._SUPPRESS_EMBEDS}
        headers = (await call(session, self._url, payload)).headers
        return seconds_in(headers, "X-RateLimit-Reset-After") if headers.get("X-RateLimit-Remaining") == "0" else 0.0


class Slack:
    name = "slack"

    def __init__(self, url: str) -> None:
        self._url = url

    async def deliver(self, session: aiohttp.ClientSession, message: Message | Report) -> float:
        payload = {
            "text": html.escape(message.as_text(600), quote=False),  # what the phone's notification shows
            "mrkdwn": False,
            "unfurl_links": False,
            "unfurl_media": False,
            "blocks": [
                {"type": "section", "text": {"type": "plain_text", "text": message.as_text(3000), "emoji": False}}
            ],
        }
        await call(session, self._url, payload)
        return 1.0


class TelegramApi:
    TEXT_LIMIT = 4096

    def __init__(self, base_url: str, token: str) -> None:
        self._url = f"{base_url.rstrip('/')}/bot{token}"

    async def call(self, session: aiohttp.ClientSession, method: str, *, wait: float = 10.0, **fields: Any) -> bytes:
        return (await call(session, f"{self._url}/{method}", fields, timeout=wait)).body

    async def say(
        self, session: aiohttp.ClientSession, chat_id: int, topic: int | None, text: str, **fields: Any
    ) -> None:
        """Preformatted, since Telegram finds mentions, links and commands even in text without markup."""
        if topic is not None:
            fields["message_thread_id"] = topic
        await self.call(
            session,
            "sendMessage",
            chat_id=chat_id,
            text=text,
            entities=[{"type": "pre", "offset": 0, "length": units(text)}],
            link_preview_options={"is_disabled": True},
            **fields,
        )


class TelegramChat(Struct, frozen=True):
    api: TelegramApi
    chat_id: int
    topic: int | None = None

    @property
    def name(self) -> str:
        return f"telegram chat {self.chat_id}"

    async def deliver(self, session: aiohttp.ClientSession, message: Message | Report) -> float:
        await self.api.say(session, self.chat_id, self.topic, message.as_text(self.api.TEXT_LIMIT))
        return 3.0 if self.chat_id < 0 else 1.0  # 20 messages a minute to a group, one a second to a person


Chat = Discord | Slack | TelegramChat  # the channels that people read
