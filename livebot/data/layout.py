"""Finds the separator, the header and the first row of data in the opening lines of a text file."""

import csv
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

# In order of preference: a Unix time leaves no doubt about its zone.
TIME_NAMES = (
    *("unix", "unixtime", "unixtimestamp", "opentime", "opentimestamp", "starttime", "timeopen", "timestamp", "ts"),
    *("fundingtime", "fundingratetimestamp", "calctime", "createtime", "datetime", "time", "date", "day", "start", "t"),
    *("", "unnamed0", "indexlevel0"),  # a dataframe's index
)
SYMBOL_NAMES = ("symbol", "pair", "ticker", "instrument", "market")
_REMARK = re.compile(r"\(.*\)|\[.*\]|(?<![a-z])(utc|gmt)(?![a-z]).*|[_ ]ms$")

# A comma may also be a decimal mark, and a space part of a time, so they come last.
_SEPARATORS = ("\t", ";", "|", ",", " ")
_CANDLE_ORDER = ("time", "open", "high", "low", "close", "volume")
_STARTS_WITH_TIME = re.compile(r"\d{5}|\d{1,4}[-/. ]\w{1,9}[-/. ,]+\d|[A-Za-z]{3,9}\.?,? \d")
_NUMBER = re.compile(r"[-+$(]*\d[\d.,' \u00a0\u202f]*([eE][-+]?\d+)?[%)]?")


class Layout(NamedTuple):
    separator: str
    first_line: int  # counted from 0, after any title and header
    names: list[str]


@lru_cache
def plain_name(heading: str) -> str:
    """`Open Time (UTC)`, `open_time` and `<OPENTIME>` are one name."""
    return re.sub(r"[\W_]", "", _REMARK.sub("", heading.lower()))


def names_by_position(width: int, *, clock: bool = False) -> list[str]:
    """Files without a header follow the exchanges' order. With `clock`, date and time of day stand apart."""
    known = ("date",) * clock + (("time", "value") if width - clock == 2 else _CANDLE_ORDER)
    return [*known[:width], *(f"column {number}" for number in range(len(known) + 1, width + 1))]


def find_layout(lines: Sequence[str]) -> Layout | None:
    """A title may hold dates and numbers too, so prefer the row after a header that names a time column."""
    by_looks = None
    for index, separator, cells in _dated_lines(lines):
        header = _header_above(lines[:index], separator, cells)
        if header and any(plain_name(name) in TIME_NAMES for name in header.names if name):
            return header
        if by_looks is None and sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) * 2 >= sum(map(bool, cells)):
            clock = bool(re.fullmatch(r"\d\d?:\d\d(:\d\d)?", cells[1]))
            by_looks = header or Layout(separator, index, names_by_position(len(cells), clock=clock))
    return by_looks


def _dated_lines(lines: Sequence[str]) -> Iterator[tuple[int, str, list[str]]]:
    for index, line in enumerate(lines):
        for separator in _SEPARATORS:
            cells = _cells(line, separator)
            if sum(map(bool, cells)) > 1 and any(map(_STARTS_WITH_TIME.match, cells)):
                yield index, separator, cells
                break


def _header_above(lines: Sequence[str], separator: str, data: Sequence[str]) -> Layout | None:
    """A header names most of the data's cells, which a title does not."""
    for index in reversed(range(len(lines))):
        names = _cells(lines[index], separator)
        words = sum(name.lstrip("#<_ ")[:1].isalpha() for name in names)
        if (
            (words + (names[:1] == [""])) * 2 > sum(map(bool, data))
            and words
            and not any(map(_STARTS_WITH_TIME.match, names))
        ):
            if not any(data[len(names) :]):  # only a trailing separator may make a row longer than its header
                names += [""] * (len(data) - len(names))
            return Layout(separator, index + 1, [f"{n} #{i}" if n in names[:i] else n for i, n in enumerate(names)])
    return None


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
