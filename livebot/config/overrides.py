"""Reads `--param NAME=VALUE`."""

import re
from collections.abc import Iterable
from decimal import Decimal, InvalidOperation
from typing import Any

import msgspec

from livebot.config.file import TOO_DEEP, check_value
from livebot.errors import UserError

MOST_COMBINATIONS = 100_000

_SMALLEST, _LARGEST = Decimal("1e-15"), Decimal("1e15")
_NOT_FINITE = re.compile(r"[-+]?(nan|inf|infinity|[\d.]+e\+?\d{3,})", re.IGNORECASE)


def parse_params(options: Iterable[str] | None) -> dict[str, Any]:
    """A value is JSON or, failing that, text."""
    return {name: _value(name, text) for name, text in map(_split, options or ())}


def parse_grid(options: Iterable[str] | None) -> dict[str, list[Any]]:
    """The values to try are a list such as `2,3,5`, or a range such as `1:2:0.25`, which includes its end."""
    return {name: _range(name, text) or _values(name, text) for name, text in map(_split, options or ())}


def _split(option: str) -> tuple[str, str]:
    name, equals, text = option.partition("=")
    if not (name.strip() and equals):
        raise UserError(f"--param: {option!r} is not NAME=VALUE. Write it as --param size_usd=200.")
    return name.strip(), text


def _value(name: str, text: str) -> Any:
    try:
        check_value(text)
        value = msgspec.json.decode(text)
        check_value(value)
    except msgspec.DecodeError:
        if _NOT_FINITE.fullmatch(text.strip()):
            raise UserError(f"--param {name}: {text.strip()} is not a finite number.") from None
        return text
    except RecursionError:
        raise UserError(f"--param {name}: {TOO_DEEP}") from None
    except ValueError as error:
        raise UserError(f"--param {name}: {error}") from None
    return value


def _values(name: str, text: str) -> list[Any]:
    values = _value(name, f"[{text}]")
    return values if values and isinstance(values, list) else [_value(name, part.strip()) for part in text.split(",")]


def _range(name: str, text: str) -> list[Any] | None:
    try:
        return parse_range(text)
    except ValueError as error:
        raise UserError(f"--param {name}: {error}") from None


def parse_range(text: str) -> list[Any] | None:
    """None for text that is not three numbers. Raises `ValueError` for three that make no range."""
    try:
        first, last, step = map(Decimal, text.split(":"))
    except (ValueError, InvalidOperation):
        return None
    if not (all(part.is_finite() for part in (first, last, step)) and step > 0 and first <= last):
        raise ValueError("a range is FIRST:LAST:STEP, upwards, as in 1:3:0.5.")
    if not all(_SMALLEST <= part.copy_abs() <= _LARGEST for part in (first, last, step) if part):
        raise ValueError("each number of a range is 0, or from 1e-15 to 1e15 in size.")
    if last - first >= step * MOST_COMBINATIONS:
        raise ValueError(f"the range has over {MOST_COMBINATIONS:,} values. Use a larger step.")
    kind = float if first % 1 or step % 1 else int
    return [kind(first + step * index) for index in range(int((last - first) / step) + 1)]
