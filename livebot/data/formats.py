"""Opens a data file of any supported format as a run of lazy frames, with each row's place in the file."""

import io
from collections.abc import Collection, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import orjson
import polars as pl

from livebot.data.layout import find_layout, names_by_position
from livebot.data.unpacking import check_expansion, open_unpacked
from livebot.errors import UserError

PLACE = "@place"

_NESTED = {list, dict}
_LINES_SEARCHED = 100
_LONGEST_LINE = 100_000
_LEAST_ROW_BYTES = 16  # a time and a number
# Reading a large file in one piece takes several times the memory of its numbers.
_READS_A_PIECE, _READ_SIZE = 32, 1 << 16  # small reads reuse their memory, where large ones take new pages
_PIECE_ROWS = 1 << 15


class Format:
    def __init__(self, path: Path) -> None:
        self._path = path
        with open_unpacked(self._path) as (name, _):
            self._suffix = Path(name).suffix.lower()
        if self._suffix in (".xlsx", ".xls", ".ods"):
            raise UserError(f"{path} is a workbook. Save the sheet as CSV.")
        self.unit = "row" if self._suffix in (".parquet", ".feather", ".arrow", ".json") else "line"

    def pieces(self, numbers: Collection[str] = (), *, reads: int = _READS_A_PIECE) -> Iterator[pl.LazyFrame]:
        """At least one frame. Each has the column `PLACE`, which counts in `unit`s.

        A text file's cells are strings, but for the columns in `numbers`, where anything else is a `ComputeError`.
        """
        with open_unpacked(self._path) as (_, file):
            if self.unit == "line":
                yield from self._delimited(file, numbers, reads)
                return
            frame = self._json(file).lazy() if self._suffix == ".json" else self._columnar(file)
            for start in range(0, max(_count_rows(frame), 1), _PIECE_ROWS):
                yield frame.slice(start, _PIECE_ROWS).with_row_index(PLACE, start + 1)

    def _columnar(self, file: IO[bytes]) -> pl.LazyFrame:
        """These formats compress their own columns, so a small file may hold billions of rows."""
        if self._suffix == ".parquet":
            frame = pl.scan_parquet(file if file.seekable() else file.read(), low_memory=True, parallel="none")
        else:
            frame = pl.scan_ipc(file.read())
        check_expansion(self._path, self._path.stat().st_size, _count_rows(frame) * _LEAST_ROW_BYTES)
        return frame if self._suffix == ".parquet" else frame.collect().lazy()

    def _json(self, file: IO[bytes]) -> pl.DataFrame:
        rows = orjson.loads(file.read().decode("utf-8-sig"))
        kinds = set(map(type, rows)) if isinstance(rows, list) else set()
        if kinds == {dict}:
            columns = len(set(chain.from_iterable(rows)))  # each row gets a cell for every name that any row has
            check_expansion(self._path, self._path.stat().st_size, len(rows) * columns)
            if _NESTED & set(map(type, chain.from_iterable(map(dict.values, rows)))):
                rows = [{name: _flat(cell) for name, cell in row.items()} for row in rows]
            return pl.DataFrame(rows, infer_schema_length=None, strict=False)
        if kinds == {list} and len(set(map(len, rows))) == 1:
            if _NESTED & set(map(type, chain.from_iterable(rows))):
                rows = [list(map(_flat, row)) for row in rows]
            names = names_by_position(len(rows[0]))
            return pl.DataFrame(rows, names, orient="row", infer_schema_length=None, strict=False)
        raise UserError(f"{self._path} must hold a list of equal rows, like [[time, open, high, low, close, volume]].")

    def _delimited(self, file: IO[bytes], numbers: Collection[str], reads: int) -> Iterator[pl.LazyFrame]:
        with io.TextIOWrapper(file, "utf-8-sig", "replace") as text:
            head = list(islice(iter(lambda: _rest_of_line(text), ""), _LINES_SEARCHED))
            layout = find_layout(head)
            if layout is None:
                raise UserError(f"{self._path} has no rows of data. Expected UTF-8 text: a time and numbers on a line.")
            line = layout.first_line
            piece = "".join(head[line:]).encode() + _next_lines(text, reads)
            while piece:
                frame = pl.scan_csv(
                    piece,
                    has_header=False,
                    separator=layout.separator,
                    schema={name: pl.Float64 if name in numbers else pl.String for name in layout.names},
                    missing_columns="insert",
                )
                yield frame.with_row_index(PLACE, line + 1)
                line += _count_lines(piece)
                piece = _next_lines(text, reads)


def _flat(cell: Any) -> Any:
    """Polars would read `{"a": 1}` as 1, and takes minutes over deep nesting."""
    return "a list or an object" if type(cell) in _NESTED else cell


def _count_rows(frame: pl.LazyFrame) -> int:
    return int(frame.select(pl.len()).collect().item())


def _count_lines(piece: bytes) -> int:
    """Several times quicker than `bytes.count`."""
    codes, starts = np.frombuffer(piece, np.uint8), range(0, len(piece), _READ_SIZE)
    return sum(int(np.count_nonzero(codes[start : start + _READ_SIZE] == ord("\n"))) for start in starts)


def _next_lines(text: IO[str], reads: int) -> bytes:
    parts = [text.read(_READ_SIZE).encode() for _ in range(reads)]
    return b"".join([*parts, _rest_of_line(text).encode()])


def _rest_of_line(text: IO[str]) -> str:
    line = text.readline(_LONGEST_LINE + 1)
    if len(line) > _LONGEST_LINE:
        raise ValueError(f"a line has over {_LONGEST_LINE:,} characters, which is the limit")
    return line
