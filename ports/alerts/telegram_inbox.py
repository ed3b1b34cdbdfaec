"""Reads what people type and press in a Telegram bot's chats."""

import time
from collections.abc import AsyncIterator
from typing import Any, Generic, TypeVar

import aiohttp
import msgspec
from msgspec import Struct, field

from ports.alerts.channels import TelegramApi
from ports.alerts.http import DeliveryFailed

T = TypeVar("T")

_POLL_SECONDS = 25
_STALE_SECONDS = 90.0  # what waited through a longer break counts as missed


class Party(Struct):
    id: int
    username: str = ""


class ChatMessage(Struct):
    chat: Party
    sender: Party | None = field(default=None, name="from")
    text: str = ""
    forward_origin: Any = None
    message_thread_id: int | None = None
    is_topic_message: bool = False

    @property
    def topic(self) -> int | None:
        """A chain of replies has a thread id too, but only a topic can be posted to."""
        return self.message_thread_id if self.is_topic_message else None


class Press(Struct):
    id: str
    sender: Party = field(name="from")
    message: ChatMessage | None = None
    data: str = ""


class Update(Struct):
    update_id: int
    message: ChatMessage | None = None
    callback_query: Press | None = None


class _Answer(Struct, Generic[T]):
    result: T


class TelegramInbox:
    """Each read may raise `DeliveryFailed`."""

    def __init__(self, api: TelegramApi) -> None:
        self._api = api
        self._offset: int | None = None
        self._heard_at: float | None = None

    async def username(self, session: aiohttp.ClientSession) -> str:
        return (await self._ask(session, "getMe", Party)).username

    async def missed(self, session: aiohttp.ClientSession) -> AsyncIterator[Update]:
        """What has waited since before the start, or through a long break. Read it before `fresh`."""
        if self._heard_at is None or time.monotonic() - self._heard_at > _STALE_SECONDS:
            while updates := await self._updates(session, 0):
                for update in updates:
                    yield update
            self._heard_at = time.monotonic()

    async def fresh(self, session: aiohttp.ClientSession) -> list[Update]:
        """Waits for some, but may give none."""
        updates = await self._updates(session, _POLL_SECONDS)
        self._heard_at = time.monotonic()
        return updates

    async def _updates(self, session: aiohttp.ClientSession, seconds: int) -> list[Update]:
        fields: dict[str, Any] = {"timeout": seconds, "allowed_updates": ["message", "callback_query"]}
        # The offset is only sent to confirm a batch: after a quiet week, Telegram may begin again at a lower id.
        if self._offset is not None:
            fields["offset"] = self._offset
        updates = await self._ask(session, "getUpdates", list[Update], **fields)
        self._offset = updates[-1].update_id + 1 if updates else None
        return updates

    async def _ask(self, session: aiohttp.ClientSession, method: str, result: type[T], **fields: Any) -> T:
        body = await self._api.call(session, method, wait=_POLL_SECONDS + 10, **fields)
        try:
            answer: _Answer[T] = msgspec.json.decode(body, type=_Answer[result])  # type: ignore[valid-type]
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise DeliveryFailed(f"the answer to {method} is not the Bot API's") from None
        return answer.result
