"""Typed, strict reading of a request's parameters."""

from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import TypeVar

from livebot.simulator.dialect.errors import ApiError
from livebot.simulator.wire.messages import DECIMAL, INTEGER, Json

Choice = TypeVar("Choice")
Operations = list[tuple[str, str | None]]  # what a request does and to which symbol; a batch does several things


class Params:
    """`malformed` makes the venue's error for a parameter that is missing or cannot be read."""

    def __init__(self, values: Json, malformed: Callable[[str], ApiError]) -> None:
        self.values = values
        self._malformed = malformed

    def __contains__(self, name: str) -> bool:
        return self.values.get(name) not in (None, "")

    @property
    def symbol(self) -> str | None:
        symbol = self.values.get("symbol")
        return symbol if symbol and isinstance(symbol, str) else None

    def text(self, name: str, default: str | None = None) -> str:
        value = self.values.get(name)
        if value is None or value == "":
            value = default
        if isinstance(value, str):
            return value
        if isinstance(value, int | float):
            return str(value).lower()
        raise self._malformed(name)

    def decimal(self, name: str) -> Decimal:
        text = self.text(name)
        if not DECIMAL.fullmatch(text):
            raise self._malformed(name)
        return Decimal(text)

    def optional_decimal(self, name: str) -> Decimal | None:
        return self.decimal(name) if name in self else None

    def integer(self, name: str, default: int | None = None) -> int:
        text = self.text(name, None if default is None else str(default))
        if not INTEGER.fullmatch(text):
            raise self._malformed(name)
        return int(text)

    def optional_integer(self, name: str) -> int | None:
        return self.integer(name) if name in self else None

    def flag(self, name: str) -> bool:
        text = self.text(name, "false").lower()
        if text not in ("true", "false"):
            raise self._malformed(name)
        return text == "true"

    def choice(self, name: str, choices: Mapping[str, Choice], default: str | None = None) -> Choice:
        text = self.text(name, default)
        if text not in choices:
            raise self._malformed(name)
        return choices[text]
