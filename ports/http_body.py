"""Reads the body of a third party's answer without letting it fill the memory."""

import aiohttp

MAX_BYTES = 4 << 20


class BodyTooLarge(Exception):
    pass


async def read_body(response: aiohttp.ClientResponse, limit: int = MAX_BYTES) -> bytes:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > limit:
            raise BodyTooLarge(f"over {limit >> 20} MiB")
    return bytes(body)
