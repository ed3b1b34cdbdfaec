"""Reads `--param NAME=VALUE`."""

from collections.abc import Iterable
from decimal import Decimal, InvalidOperation
from typing import Any

import msgspec

from livebot.errors import UserError

MOST_COMBINATIONS = 100_000


def parse_params(options: Iterable[str] | None) -> dict[str, Any]:
    """A value is JSON or, failing that, text."""
    return {name: _value(text) for name, text in map(_split, options or ())}


def parse_grid(options: Iterable[str] | None) -> dict[str, list[Any]]:
    """The values to try are a list such as `2,3,5`, or a range such as `1:2:0.25`, which includes its end."""
    return {name: _range(name, text) or _values(text) for name, text in map(_split, options or ())}


def _split(option: str) -> tuple[str, str]:
    name, equals, text = option.partition("=")
    if not (name.strip() and equals):
        raise UserError(f"--param: {option!r} is not NAME=VALUE. Write it as --param size_usd=200.")
    return name.strip(), text


def _value(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        return text


def _values(text: str) -> list[Any]:
    values = _value(f"[{text}]")
    return values if values and isinstance(values, list) else [_value(part.strip()) for part in text.split(",")]


def _range(name: str, text: str) -> list[Any] | None:
    try:
        first, last, step = map(Decimal, text.split(":"))
    except (ValueError, InvalidOperation):
        return None
    if not (all(part.is_finite() for part in (first, last, step)) and step > 0 and first <= last):
        raise UserError(f"--param {name}: a range is FIRST:LAST:STEP, upwards, as in {name}=1:3:0.5.")
    if last - first >= step * MOST_COMBINATIONS:
        raise UserError(f"--param {name}: the range has over {MOST_COMBINATIONS:,} values. Use a larger step.")
    kind = float if first % 1 or step % 1 else int
    return [kind(first + step * index) for index in range(int((last - first) / step) + 1)]
