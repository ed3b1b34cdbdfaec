"""Checks on what a strategy passes to its env, so that a mistake raises in its own frame and in every mode."""

from decimal import Decimal
from numbers import Real
from typing import Any

import msgspec

from livebot.book.commands import Level
from ports.execution import OrderSide

# The bounds of `commands.Positive` and `commands.Label`.
_LARGEST = 1e15
LONGEST_LABEL = 500
_NUMBERS = (int, Real, Decimal)  # `int` is a `Real` too, but much quicker to ask about


def positive(name: str, value: object) -> float:
    if type(value) is not float:
        if isinstance(value, bool) or not isinstance(value, _NUMBERS):
            raise TypeError(f"{name} must be a number, not {value!r}.")
        value = float(value)
    if not 0.0 < value <= _LARGEST:
        raise ValueError(f"{name} must be above 0 and at most {_LARGEST:g}, not {value!r}.")
    return value


def fraction(value: object) -> float:
    share = positive("fraction", value)
    if share > 1:
        raise ValueError(f"fraction must be at most 1, not {value!r}.")
    return share


def label(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be text, not {value!r}.")
    if len(value) > LONGEST_LABEL:
        raise ValueError(f"{name} has {len(value)} characters, and may have {LONGEST_LABEL}.")
    return str.__str__(value)  # the plain text of an enum member or a numpy string


def optional_label(name: str, value: object) -> str | None:
    return None if value is None else label(name, value)


def level(name: str, price: object, reason: object) -> Level:
    return Level(positive(name, price), None if reason is None else label(f"The reason of {name}", reason))


def optional_level(name: str, price: object, reason: object) -> Level | None:
    return None if price is None else level(name, price, reason)


def order_side(value: object) -> OrderSide:
    if value not in ("buy", "sell"):
        raise ValueError(f'side must be "buy" or "sell", not {value!r}.')
    return "buy" if value == "buy" else "sell"


def plain_data(value: object) -> Any:
    """A copy made of what JSON can hold."""
    return msgspec.to_builtins(value, str_keys=True, enc_hook=_from_library)


def _from_library(value: Any) -> Any:
    for method in ("tolist", "model_dump"):  # numpy, pydantic
        if hasattr(value, method):
            return getattr(value, method)()
    raise TypeError(f"A {type(value).__name__} cannot be recorded. Use text, numbers, lists and dicts.")
