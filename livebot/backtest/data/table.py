"""A data file as a table: finds its columns by name, and reads them as times and numbers."""

import csv
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from livebot.backtest.data.cells import Ambiguous, from_epoch, spelled_numbers, spelled_times, zone_in_heading
from livebot.backtest.data.formats import PLACE, open_frame
from livebot.backtest.data.layout import TIME_NAMES, plain_name
from livebot.errors import UserError

_UNREADABLE = (OSError, EOFError, ValueError, csv.Error, zipfile.BadZipFile, zlib.error, pl.exceptions.PolarsError)


class Table:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.zoned = True  # False once `read` has met times that state no zone
        with self._reading():
            frame, self._unit = open_frame(path)
            self._types = frame.collect_schema()
        self.headings = [heading for heading in self._types if heading != PLACE]
        blank = (pl.col(name).str.strip_chars() == "" if self._is_text(name) else False for name in self.headings)
        empty = (pl.col(name).is_null() | is_blank for name, is_blank in zip(self.headings, blank, strict=True))
        self._frame = frame.filter(~pl.all_horizontal(empty))

    def find(self, *names: str) -> str | None:
        """The heading of the first of these columns that the file has."""
        return next((heading for name in names for heading in self.headings if plain_name(heading) == name), None)

    def require(self, *names: str) -> str:
        if (heading := self.find(*names)) is None:
            raise self._lacks(names[0])
        return heading

    def read(self, columns: Mapping[str, str], *, optional: bool = False) -> pl.DataFrame:
        """`PLACE`, `time` and the wanted numbers, given their headings. `optional` drops rows that lack a number."""
        with self._reading():
            heading = self.find(*TIME_NAMES)
            if heading is None:
                raise self._lacks("time")
            plain = {name: pl.col(source).cast(pl.Float64, strict=False) for name, source in columns.items()}
            rows = self._frame.select(PLACE, time=self._plain_time(heading), **plain).collect(engine="streaming")
            if rows.is_empty():
                raise UserError(f"{self.path} has no rows of data.")
            try:
                if rows["time"].has_nulls():
                    rows = rows.with_columns(time=self._spelled_times(heading))
                if any(rows[name].has_nulls() for name in columns):
                    cells = self._frame.select(pl.col(*columns.values()).cast(pl.String)).collect()
                    numbers = spelled_numbers(cells)
                    rows = rows.with_columns(numbers[source].alias(name) for name, source in columns.items())
                    if optional:
                        rows = rows.filter(cells.select(pl.any_horizontal(_is_stated(pl.all()))).to_series())
            except Ambiguous as doubt:
                raise self.fault(rows[PLACE][doubt.row], doubt.column, str(doubt)) from None
        self.refuse(rows, pl.col("time").is_null(), heading, "is not a time. Write 2026-01-31 08:00, or Unix time")
        for name, source in columns.items():
            self.refuse(rows, ~pl.col(name).is_finite().fill_null(False), source, "is not a number")
        return rows

    def refuse(self, rows: pl.DataFrame, wrong: pl.Expr, heading: str, why: str) -> None:
        """Raise for the first row that is wrong, if any is."""
        if (row := rows.select(wrong).to_series().index_of(True)) is not None:
            raise self.fault(rows[PLACE][row], heading, why)

    def fault(self, place: int, heading: str, why: str) -> UserError:
        cell = self._frame.filter(pl.col(PLACE) == place).select(heading).collect().item()
        shown = "an empty cell" if cell is None else repr(str(cell)[:60])
        return UserError(f"{self.place(place)}, column {heading!r}: {shown} {why}.")

    def place(self, place: int) -> str:
        return f"{self.path}, {self._unit} {place}"

    def distinct(self, heading: str) -> list[str]:
        names = pl.col(heading).cast(pl.String).str.strip_chars().str.to_uppercase().drop_nulls().unique().sort()
        return self._frame.select(names).collect().to_series().to_list()

    def _is_text(self, heading: str) -> bool:
        return self._types[heading] == pl.String

    def _plain_time(self, heading: str) -> pl.Expr:
        kind = self._types[heading]
        if kind.is_temporal():
            self.zoned = getattr(kind, "time_zone", None) is not None
            return pl.col(heading).dt.epoch("ms")
        return from_epoch(pl.col(heading).cast(pl.Float64, strict=False))

    def _spelled_times(self, heading: str) -> pl.Series:
        text = pl.col(heading).cast(pl.String)
        if (date := self.find("date", "day")) not in (None, heading):
            time_of_day = text.str.contains(r"^\s*\d\d?:\d\d")
            text = pl.when(time_of_day).then(pl.col(date).cast(pl.String) + " " + text).otherwise(text)
        offset = zone_in_heading(heading)
        times, zoned = spelled_times(self._frame.select(text.alias(heading)).collect().to_series(), offset or 0)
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
            raise UserError(f"Cannot read {self.path}: {reason}.") from None


def _is_stated(cell: pl.Expr) -> pl.Expr:
    return ~cell.fill_null("").str.strip_chars().str.to_lowercase().is_in(["", "null", "none", "n/a", "na", "-"])
