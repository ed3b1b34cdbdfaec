"""Requests and replies as they travel, and how their values are written and signed."""

import hmac
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, NamedTuple

import orjson

Json = dict[str, Any]

API_KEY = "simulator-key"
API_SECRET = "simulator-secret"
API_PASSPHRASE = "simulator-passphrase"
_SECRET_BYTES = API_SECRET.encode()
DECIMAL = re.compile(r"[0-9]{1,20}(\.[0-9]{1,20})?")
INTEGER = re.compile(r"[0-9]{1,19}")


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


def loads_object(text: str) -> Json | None:
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        return None
    return value if isinstance(value, dict) else None


def plain(value: Decimal) -> str:
    """At most twelve decimals, and no trailing zeros."""
    return f"{value:z.12f}".rstrip("0").rstrip(".") if value else "0"


def sign(payload: str) -> str:
    return hmac.digest(_SECRET_BYTES, payload.encode(), "sha256").hex()
