"""The `--timerange` option, and times as people read them."""

import re
from datetime import UTC, datetime
from typing import Self

from msgspec import Struct

from livebot.errors import UserError
from ports.durations import END_OF_TIME

EARLIEST, _LATEST = 946_684_800_000, 4_102_444_800_000  # the starts of 2000 and 2100

_DAY = r"(\d{8}|\d{4}-\d\d-\d\d)?"


def show_time(time: int) -> str:
    moment = datetime.fromtimestamp(time / 1000, UTC)
    precision = "milliseconds" if moment.microsecond else "seconds" if moment.second else "minutes"
    return moment.replace(tzinfo=None).isoformat(" ", precision)


class TimeRange(Struct, frozen=True):
    """From `start` up to, but not including, `end`."""

    start: int = 0
    end: int = END_OF_TIME

    @classmethod
    def parse(cls, text: str | None) -> Self:
        """Read `20260101-20260201`, in UTC. Either end may be left out."""
        if text is None:
            return cls()
        days = re.fullmatch(f"{_DAY}-{_DAY}", text.strip())
        if not days:
            raise UserError(f"--timerange {text!r} is not a range. Write 20260101-20260201, 20260101- or -20260201.")
        span = cls(_midnight(days[1]) if days[1] else 0, _midnight(days[2]) if days[2] else END_OF_TIME)
        if span.start >= span.end:
            raise UserError(f"--timerange {text!r} is empty: the end must be a later day, and is not included.")
        if span.end <= EARLIEST or span.start >= _LATEST:
            raise UserError(f"--timerange {text!r} lies outside the years 2000 to 2099, which hold all data.")
        return cls(max(span.start, EARLIEST) if days[1] else 0, span.end)


ALL_TIME = TimeRange()


def _midnight(day: str) -> int:
    try:
        return int(datetime.fromisoformat(day).replace(tzinfo=UTC).timestamp()) * 1000
    except ValueError:
        raise UserError(f"--timerange: {day} is not a date. Write it as year, month, day, like 20260131.") from None
