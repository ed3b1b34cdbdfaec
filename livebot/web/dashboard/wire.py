"""The API's queries and replies."""

import msgspec
from aiohttp import web

from ports.durations import END_OF_TIME


def json_reply(**fields: object) -> web.Response:
    return web.Response(body=msgspec.json.encode(fields), content_type="application/json")


def whole_number(request: web.Request, name: str, otherwise: int) -> int:
    written = request.query.get(name)
    if written is None:
        return otherwise
    if not (written.isdecimal() and len(written) < 16):
        raise web.HTTPBadRequest(text=f"{name} must be a whole number of up to 15 digits.")
    return int(written)


def span_of(request: web.Request) -> tuple[int, int]:
    return whole_number(request, "since", 0), whole_number(request, "until", END_OF_TIME)
