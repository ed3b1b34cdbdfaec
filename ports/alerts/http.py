"""One HTTP call to a receiver, with failures in words that never hold its URL, since the URL is the secret."""

import os
from collections.abc import Mapping
from typing import Any

import aiohttp
import msgspec

from ports.http_body import BodyTooLarge, read_body

_TIMEOUT_SECONDS = 10.0
_LONGEST_WAIT_SECONDS = 3600.0


class DeliveryFailed(Exception):
    def __init__(self, reason: str, status: int | None = None, retry_after: float = 0.0) -> None:
        super().__init__(reason)
        self.status = status
        self.retry_after = retry_after

    @property
    def final(self) -> bool:
        """Whether the same request would only be refused again."""
        return self.status is not None and self.status < 500 and self.status not in (408, 429)


class Reply(msgspec.Struct):
    headers: Mapping[str, str]
    body: bytes


class _Parameters(msgspec.Struct):
    retry_after: float = 0.0


class _Refusal(msgspec.Struct):
    """Discord's error body is `message` and `retry_after`; Telegram's is `description` and `parameters`."""

    message: str = ""
    retry_after: float = 0.0
    description: str = ""
    parameters: _Parameters = msgspec.field(default_factory=_Parameters)


def new_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar())


async def call(
    session: aiohttp.ClientSession, url: str, payload: Any = None, *, timeout: float = _TIMEOUT_SECONDS
) -> Reply:
    """POST the payload as JSON, or GET without one. Redirects are not followed: they would lose the body."""
    method = "GET" if payload is None else "POST"
    deadline = aiohttp.ClientTimeout(total=timeout)
    try:
        async with session.request(method, url, json=payload, timeout=deadline, allow_redirects=False) as response:
            body = await read_body(response)
    except BodyTooLarge:
        body = b""  # the status still says whether it was delivered
    except TimeoutError:
        raise DeliveryFailed(f"no answer in {timeout:g} s") from None
    except (aiohttp.ClientError, ValueError) as error:
        raise DeliveryFailed(_cause(error)) from None
    reply = Reply(response.headers, body)
    if response.status >= 300:
        raise _refused(response.status, reply)
    return reply


def seconds_in(headers: Mapping[str, str], name: str) -> float:
    try:
        return _bounded(float(headers.get(name, 0)))
    except ValueError:
        return 0.0


def _bounded(seconds: float) -> float:
    return min(seconds, _LONGEST_WAIT_SECONDS) if seconds > 0 else 0.0


def _cause(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "its host name is not found"
    if isinstance(error, aiohttp.ClientSSLError):
        return "its TLS certificate or handshake is not valid"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno)
    return type(error).__name__


def _refused(status: int, reply: Reply) -> DeliveryFailed:
    try:
        refusal = msgspec.json.decode(reply.body, type=_Refusal)
    except (msgspec.DecodeError, UnicodeDecodeError):
        # Slack names its errors in one word. Anything longer may quote the URL.
        word = reply.body.decode(errors="replace")
        refusal = _Refusal(word if word.isidentifier() else "")
    wait = max(seconds_in(reply.headers, "Retry-After"), refusal.retry_after, refusal.parameters.retry_after)
    words = (refusal.description or refusal.message).partition("/")[0][:200]  # what follows a slash may be the URL
    return DeliveryFailed(f"HTTP {status} {words}".strip(), status, _bounded(wait))
