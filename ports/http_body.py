"""Reads the body of a third party's answer without letting it fill the memory."""

import aiohttp

MAX_BYTES = 4 << 20


class BodyTooLarge(Exception):
    pass


async def read_body(response: aiohttp.ClientResponse) -> bytes:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > MAX_BYTES:
            raise BodyTooLarge(f"over {MAX_BYTES >> 20} MiB")
    return bytes(body)
