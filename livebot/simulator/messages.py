"""Requests and replies as they travel."""

from collections.abc import Mapping
from typing import NamedTuple

import orjson


class Request(NamedTuple):
    method: str
    path: str
    query: str  # as sent, since signatures cover it
    headers: Mapping[str, str]  # answers to lower-case names
    body: str


class Reply(NamedTuple):
    status: int
    headers: dict[str, str]
    text: str


def dumps(value: object) -> str:
    return orjson.dumps(value).decode()
