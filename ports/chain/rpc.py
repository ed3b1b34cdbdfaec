"""Batched JSON-RPC over HTTP, within a provider's caps. Failures are in words that never hold the node's address."""

import os
import re
from collections.abc import Sequence
from typing import Annotated, Any
from urllib.parse import unquote, urlsplit

import aiohttp
import msgspec

from ports.chain.request_size import RequestSize
from ports.http_body import BodyTooLarge, read_body
from ports.pools import PoolRefused, PoolUnreadable
from ports.retry import retry
from ports.retry_after import seconds_asked

Call = tuple[str, Sequence[Any]]
Quantity = Annotated[str, msgspec.Meta(pattern="^0x[0-9a-fA-F]+$")]
Data = Annotated[str, msgspec.Meta(pattern="^0x([0-9a-fA-F]{2})*$")]

_LARGEST_BATCH = 100
_LARGEST_REPLY = 64 << 20
_TIMEOUT_SECONDS = 20.0
_ATTEMPTS = 8
_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_ASKED_PAUSE = 0.25, 8.0, 60.0
_SHORTEST_KEY = 6

# Providers share no error codes: -32005 is a rate limit at one, and too many logs at the next.
_RATE_LIMITED = re.compile(
    r"rate.?limit|request rate|too many requests|per second|/second|compute units|capacity", re.I
)


class NodeError(msgspec.Struct):
    """The node's answer to one call, in place of a result."""

    code: int = 0
    message: str = ""


class _Reply(msgspec.Struct):
    id: int | None = None
    result: msgspec.Raw = msgspec.Raw(b"null")
    error: NodeError | None = None


class _Busy(PoolUnreadable):
    def __init__(self, reason: str, asked_pause: float = 0.0) -> None:
        super().__init__(reason)
        self.asked_pause = min(asked_pause, _LONGEST_ASKED_PAUSE)


_decode = msgspec.json.Decoder(list[_Reply] | _Reply).decode


class Rpc:
    def __init__(self, session: aiohttp.ClientSession, url: str) -> None:
        self._session, self._url = session, url
        self._batch_size = RequestSize(_LARGEST_BATCH, _LARGEST_BATCH)
        parts = {*re.split(r"[/:@?&=#.]", unquote(url)), urlsplit(url).netloc}
        self._secrets = sorted((part for part in parts if len(part) >= _SHORTEST_KEY), key=len, reverse=True)

    async def batch(self, calls: Sequence[Call]) -> list[msgspec.Raw | NodeError]:
        """An answer to each call, in order. Calls that were answered are not made again after a rate limit."""
        answers: dict[int, msgspec.Raw | NodeError] = {}

        async def send_next() -> None:
            waiting = [number for number in range(len(calls)) if number not in answers]
            await self._send({number: calls[number] for number in waiting[: self._batch_size.value]}, answers)

        while len(answers) < len(calls):
            await retry(
                send_next,
                on=_Busy,
                first=_FIRST_PAUSE,
                longest=_LONGEST_PAUSE,
                attempts=_ATTEMPTS,
                pause=lambda busy, backoff: max(busy.asked_pause, backoff),
            )
        return [answers[number] for number in range(len(calls))]

    async def _send(self, calls: dict[int, Call], answers: dict[int, msgspec.Raw | NodeError]) -> None:
        status, asked_pause, replies = await self._post(calls)
        limited = status == 429
        for reply in replies:
            if error := reply.error:
                error.message = self._without_address(error.message)[:300]
            if error and (error.code == 429 or _RATE_LIMITED.search(error.message)):
                limited = True
            elif reply.id in calls and not limited:
                answers[reply.id] = error or reply.result
        said = next((reply.error.message for reply in replies if reply.error), f"HTTP {status}")
        if calls.keys() <= answers.keys():
            self._batch_size.accepted()
            return
        if status == 401 or (status in (403, 404) and len(calls) == 1):
            raise PoolRefused(f"the node refuses the request ({said}). Check its address and key")
        if status >= 500:
            raise _Busy(f"the node is failing ({said})", asked_pause)
        if len(calls) > 1:  # providers cap a batch's size, and count each of its calls against their rate
            self._batch_size.refused(len(calls))
        if limited:
            raise _Busy(f"the provider limits the rate of requests ({said})", asked_pause)
        if len(calls) == 1:
            if not (replies and replies[0].error):
                raise PoolUnreadable(f"the address does not answer as a JSON-RPC node ({said})")
            answers[next(iter(calls))] = replies[0].error

    async def _post(self, calls: dict[int, Call]) -> tuple[int, float, list[_Reply]]:
        body = [{"jsonrpc": "2.0", "id": id_, "method": name, "params": args} for id_, (name, args) in calls.items()]
        payload = body if len(body) > 1 else body[0]  # some providers take no batches at all
        timeout = aiohttp.ClientTimeout(total=_TIMEOUT_SECONDS)
        try:
            async with self._session.post(self._url, json=payload, timeout=timeout, allow_redirects=False) as response:
                replies = _decode(await read_body(response, _LARGEST_REPLY))
        except BodyTooLarge as error:
            replies = _Reply(error=NodeError(message=f"its reply is {error}"))
        except msgspec.DecodeError:
            replies = []
        except TimeoutError:
            silence = f"no answer in {_TIMEOUT_SECONDS:g} s"
            if body[0]["method"] == "eth_getLogs":  # the range may be too much work, so the caller narrows it
                return 200, 0.0, [_Reply(error=NodeError(message=silence))]
            raise _Busy(f"the node gave {silence}") from None
        except (aiohttp.ClientError, ValueError) as error:
            plain = type(error) is aiohttp.ClientConnectorError and error.errno
            cause = os.strerror(plain) if plain else type(error).__name__
            raise _Busy(f"the node cannot be reached ({cause})") from None
        asked_pause = seconds_asked(response.headers.get("Retry-After", "")) or 0.0
        return response.status, asked_pause, replies if isinstance(replies, list) else [replies]

    def _without_address(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[redacted]")
        return text


def result_of(answer: msgspec.Raw | NodeError, kind: Any, what: str) -> Any:
    if isinstance(answer, NodeError):
        raise PoolUnreadable(f"the node does not give {what} ({answer.message})")
    try:
        return msgspec.json.decode(answer, type=kind)
    except msgspec.DecodeError as error:
        raise PoolUnreadable(f"the node does not give {what} ({error})") from None
