"""A data file as a table: finds its columns by name, and reads them as times and numbers."""

import csv
import lzma
import zipfile
import zlib
from array import array
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from livebot.data.cells import (
    Ambiguous,
    epoch_times,
    spelled_numbers,
    spelled_times,
    usual_layout,
    zone_in_heading,
)
from livebot.data.formats import PLACE, Format
from livebot.data.layout import TIME_NAMES, plain_name
from livebot.errors import UserError

_NO_TIME = -1
_UNREADABLE = (
    OSError,
    EOFError,
    ValueError,
    csv.Error,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    NotImplementedError,
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
)


class FileTable:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.zoned = True  # False once `read` has met times that state no zone
        with self._reading():
            self._format = Format(path)
            self._top = _collect(next(self._format.pieces(reads=1)).head(1))
        self._types = self._top.schema
        self.headings = [heading for heading in self._types if heading != PLACE]

    def find(self, *names: str) -> str | None:
        """The heading of the first of these columns that the file has."""
        return next((heading for name in names for heading in self.headings if plain_name(heading) == name), None)

    def require(self, *names: str) -> str:
        if (heading := self.find(*names)) is None:
            raise self._lacks(names[0])
        return heading

    def first(self, heading: str) -> str:
        """The cell of the first row."""
        return str(next(iter(self._top[heading]), None) or "")

    def read(self, columns: Mapping[str, str], *, optional: bool = False) -> pl.DataFrame:
        """`PLACE`, `time` and the wanted numbers, given their headings. `optional` drops rows that lack a number."""
        heading = self.find(*TIME_NAMES)
        if heading is None:
            raise self._lacks("time")
        with self._reading():
            try:
                rows = self._read_plain(heading, columns, as_numbers=columns.values())
            except pl.exceptions.ComputeError:  # some cell is no plain number, so it takes the slower way, through text
                rows = self._read_plain(heading, columns)
        if rows.is_empty():
            raise UserError(f"{self.path} has no rows of data.")
        try:
            if (rows["time"] == _NO_TIME).any():
                rows = rows.with_columns(time=self._spelled_times(heading))
            if any(rows[name].is_nan().any() for name in columns):
                cells = self._select(pl.col(*columns.values()).cast(pl.String))
                numbers = spelled_numbers(cells)
                rows = rows.with_columns(numbers[source].alias(name) for name, source in columns.items())
                if optional:
                    rows = rows.filter(cells.select(pl.any_horizontal(_is_stated(pl.all()))).to_series())
        except Ambiguous as doubt:
            raise self.fault(rows[PLACE][doubt.row], doubt.column, str(doubt)) from None
        self.refuse(
            rows, rows["time"].is_null().to_numpy(), heading, "is not a time. Write 2026-01-31 08:00, or Unix time"
        )
        for name, source in columns.items():
            self.refuse(rows, ~np.isfinite(rows[name].to_numpy()), source, "is not a number")
        return rows

    def refuse(self, rows: pl.DataFrame, wrong: NDArray[np.bool_], heading: str, why: str) -> None:
        """Raise for the first row that is wrong, if any is."""
        if wrong.any():
            raise self.fault(rows[PLACE][int(wrong.argmax())], heading, why)

    def fault(self, place: int, heading: str, why: str) -> UserError:
        cell = self._select(pl.col(heading).filter(pl.col(PLACE) == place)).item()
        shown = "an empty cell" if cell is None else repr(str(cell)[:60])
        return UserError(f"{self.place(place)}, column {heading!r}: {shown} {why}.")

    def place(self, place: int) -> str:
        return f"{self.path}, {self._format.unit} {place}"

    def distinct(self, heading: str) -> list[str]:
        names = pl.col(heading).cast(pl.String).str.strip_chars().str.to_uppercase().drop_nulls().unique()
        return self._select(names).to_series().unique().sort().to_list()

    def _without_empty_rows(self, piece: pl.LazyFrame) -> pl.LazyFrame:
        empty = pl.all_horizontal(
            pl.col(name).str.strip_chars().fill_null("") == "" if kind == pl.String else pl.col(name).is_null()
            for name, kind in piece.collect_schema().items()
            if name != PLACE
        )
        return piece.filter(~empty)

    def _select(self, columns: pl.Expr) -> pl.DataFrame:
        with self._reading():
            return pl.concat(_collect(self._without_empty_rows(each).select(columns)) for each in self._format.pieces())

    def _read_plain(self, heading: str, columns: Mapping[str, str], as_numbers: Collection[str] = ()) -> pl.DataFrame:
        """Read the cells whose format is plain by itself. The others become `_NO_TIME` and NaN."""
        numbers = [pl.col(source).cast(pl.Float64, strict=False).alias(name) for name, source in columns.items()]
        parsed, in_ms = self._plain_time(heading)

        def plain(piece: pl.LazyFrame) -> pl.DataFrame:
            return _collect(piece.select(PLACE, *numbers, time=parsed))

        held = {PLACE: array("I"), "time": array("q")} | {name: array("d") for name in columns}
        if as_numbers and in_ms is epoch_times:
            as_numbers = [heading, *as_numbers]
        for piece in self._format.pieces(as_numbers):
            rows = plain(piece)
            if all(rows[name].has_nulls() for name in columns):  # only then can a row be empty, and looking is slow
                rows = plain(self._without_empty_rows(piece))
            for name, column in held.items():
                cells = in_ms(rows[name]).fill_null(_NO_TIME) if name == "time" else rows[name]
                column.frombytes(cells.to_numpy().view(np.uint8).data)
        return pl.DataFrame({name: np.asarray(column) for name, column in held.items()})

    def _plain_time(self, heading: str) -> tuple[pl.Expr, Callable[[pl.Series], pl.Series]]:
        """From the cell to a `time`, and from that to milliseconds. In one step, it would be parsed many times."""
        kind, cell = self._types[heading], pl.col(heading)
        offset = zone_in_heading(heading)
        if kind.is_temporal():
            parsed, stated = cell, getattr(kind, "time_zone", None) is not None
        elif kind == pl.String and (layout := usual_layout(self._top[heading])):
            parsed, stated = cell.str.to_datetime(layout, time_unit="ms", strict=False, cache=False), False
        else:
            return cell.cast(pl.Float64, strict=False), epoch_times
        self.zoned = stated or offset is not None
        return parsed, lambda time: time.dt.epoch("ms") - (0 if stated else offset or 0)

    def _spelled_times(self, heading: str) -> pl.Series:
        text = pl.col(heading).cast(pl.String)
        if (date := self.find("date", "day")) not in (None, heading):
            time_of_day = text.str.contains(r"^\s*\d\d?:\d\d")
            text = pl.when(time_of_day).then(pl.col(date).cast(pl.String) + " " + text).otherwise(text)
        offset = zone_in_heading(heading)
        times, zoned = spelled_times(self._select(text.alias(heading)).to_series(), offset or 0)
        self.zoned = zoned or offset is not None
        return times

    def _lacks(self, name: str) -> UserError:
        return UserError(f"{self.path} has no column named {name!r}. Its columns are {', '.join(self.headings)}.")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except _UNREADABLE as error:
            reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
            if "more fields" in reason or "n_extra" in reason:
                reason = "a row has more cells than the header. Quote numbers that hold a comma, or remove it"
            raise UserError(f"Cannot read {self.path}: {reason}.") from None


def _collect(frame: pl.LazyFrame) -> pl.DataFrame:
    return frame.collect(engine="in-memory")


def _is_stated(cell: pl.Expr) -> pl.Expr:
    return ~cell.fill_null("").str.strip_chars().str.to_lowercase().is_in(["", "null", "none", "n/a", "na", "-"])
