"""Helpers for wording a venue's requests and parsing its replies."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from decimal import Decimal

from ports.exchange.connection.messages import MALFORMED, Json
from ports.execution import ReadFailed
from ports.market import Bar

LONGEST_PAUSE = 120.0  # seconds that a rate limit can ask for, short of a ban


class ImpossibleValue(ValueError):
    """The venue gave something that cannot be true. The message names it."""


class WrongData(ReadFailed):
    """Market data that is not believed. Another reading may be."""


@contextmanager
def parsing() -> Iterator[None]:
    """A reply of the wrong shape is a failed read, never an empty one."""
    try:
        yield
    except ImpossibleValue as error:
        raise ReadFailed(f"The exchange's reply gives {error}") from None
    except KeyError as error:
        raise ReadFailed(f"The exchange's reply cannot be read (at {error})") from None
    except MALFORMED as error:
        raise ReadFailed(f"The exchange's reply cannot be read ({type(error).__name__})") from None


def rows(payload: Json) -> list[Json]:
    if not isinstance(payload, list):
        raise TypeError("not a list")
    return payload


def flag(payload: Json) -> bool:
    if not isinstance(payload, bool):
        raise ImpossibleValue(f"{payload!r} for yes or no")
    return payload


def ordered_wait(seconds: str | float, longest: float) -> float | None:
    """A wait that the venue names, unless it is none that the venue could mean."""
    try:
        return max(float(seconds), 1.0) if 0 < float(seconds) <= longest else None
    except ValueError:
        return None


def plain(number: Decimal) -> str:
    """No exponent and no trailing zeros, which venues count as precision."""
    return f"{number.normalize():f}"


def delisting(time: int) -> str:
    return f"it will be delisted at {datetime.fromtimestamp(time / 1000, UTC):%Y-%m-%d %H:%M} UTC"


def row_bar(row: Json) -> Bar:
    return Bar(int(row[0]), float(row[1]), float(row[2]), float(row[3]), float(row[4]), float(row[5]))


def time_windows(since: int, now: int, span: int) -> Iterator[tuple[int, int | None]]:
    """Inclusive windows that reach from `since` to the present.

    The last has no end and half a span to spare, so it finds records that are newer than `now`.
    """
    while since + span // 2 < now:
        end = min(since + span, now - span // 4)
        yield since, end - 1
        since = end
    yield since, None


def given(**params: Json) -> dict[str, Json]:
    return {name: value for name, value in params.items() if value is not None}
