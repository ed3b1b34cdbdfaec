"""Asks a chat model one question, within one deadline and a bounded number of attempts."""

import asyncio
import re

import aiohttp
import msgspec

from ports.chat.dialects import Answer, ChatSettings, read_answer, write_question
from ports.chat.providers import PROVIDERS
from ports.http_body import BodyTooLarge, read_body
from ports.retry import retry
from ports.retry_after import seconds_asked

_RETRY_DELAY = re.compile(r'"retryDelay"\s*:\s*"(\d+(?:\.\d+)?)s"')
_NO_QUOTA = re.compile("insufficient_quota|exceeded_current_quota")
_HINTS = {
    401: "Check LIVEBOT_LLM_KEY.",
    402: "The provider's account has no balance.",
    403: "Check LIVEBOT_LLM_KEY and its region.",
    404: "Check strategy.llm.model and base_url.",
}


class ChatFailed(Exception):
    """No answer came."""


class ChatRefused(ChatFailed):
    """The key, the credit or the model's name is wrong, which asking again will not mend."""


class ChatTimedOut(ChatFailed):
    """The provider may have read the question, and may charge for it."""


class _WorthRetrying(ChatFailed):
    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait


class ChatClient:
    def __init__(
        self, session: aiohttp.ClientSession, settings: ChatSettings, key: str | None, first_wait: float = 2.0
    ) -> None:
        self._session = session
        self._settings = settings
        self._key = key
        self._first_wait = first_wait
        self._refused_fields: set[str] = set()

    async def ask(self, system: str, user: str) -> Answer:
        settings = self._settings
        try:
            # A read timeout would not do: a loaded provider keeps the connection alive with blank lines.
            async with asyncio.timeout(settings.timeout_seconds):
                return await retry(
                    lambda: self._attempt(system, user),
                    on=_WorthRetrying,
                    first=self._first_wait,
                    attempts=settings.attempts,
                    seconds=settings.timeout_seconds,
                    pause=lambda error, backoff: backoff if error.wait is None else error.wait,
                )
        except TimeoutError:
            raise ChatTimedOut(f"No answer within {settings.timeout_seconds:g} s (timeout_seconds).") from None

    async def _attempt(self, system: str, user: str) -> Answer:
        question = write_question(self._settings, self._key, system, user, self._refused_fields)
        try:
            async with self._session.post(
                question.url,
                json=question.body,
                headers=question.headers,
                allow_redirects=False,  # the key goes to the configured host alone
                timeout=aiohttp.ClientTimeout(sock_connect=15),
            ) as response:
                body = await read_body(response)
        except aiohttp.ClientError as error:
            raise _WorthRetrying(f"The provider cannot be reached: {error}") from None
        except BodyTooLarge as error:
            raise ChatFailed(f"The provider's answer is {error}.") from None
        if self._key and len(self._key) >= 8:  # a local server's key may be an ordinary word
            body = body.replace(self._key.encode(), b"[key]")  # providers quote it in their errors
        if response.status == 400 and (refused := self._optional_fields_named(body)):
            self._refused_fields |= refused
            return await self._attempt(system, user)
        if response.status != 200:
            raise self._failure(response, body.decode(errors="replace"))
        try:
            return read_answer(self._settings, body)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            excerpt = _excerpt(body.decode(errors="replace"))
            raise _WorthRetrying(f"The provider's answer is not a chat reply: {excerpt or 'it is empty'}") from None

    def _optional_fields_named(self, error: bytes) -> set[str]:
        sent = PROVIDERS[self._settings.provider].optional_fields.keys() - self._refused_fields
        return {name for name in sent - self._settings.extra_body.keys() if name.encode() in error}

    def _failure(self, response: aiohttp.ClientResponse, body: str) -> ChatFailed:
        status = response.status
        message = f"The provider answered HTTP {status}: {_excerpt(body)} {_HINTS.get(status, '')}".strip()
        if status == 408 or status >= 500 or (status == 429 and not _NO_QUOTA.search(body)):
            return _WorthRetrying(message, _wait_asked(response.headers.get("Retry-After", ""), body))
        return ChatRefused(message) if status in _HINTS else ChatFailed(message)


def _excerpt(body: str) -> str:
    return " ".join(body.split())[:400]


def _wait_asked(retry_after: str, body: str) -> float | None:
    """However long it is, it ends no more than this question: the next is asked as usual."""
    if (seconds := seconds_asked(retry_after)) is not None:
        return seconds
    delay = _RETRY_DELAY.search(body)
    return float(delay[1]) if delay else None
