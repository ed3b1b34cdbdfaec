"""Opens a data file of any supported format as a run of lazy frames, with each row's place in the file."""

import gzip
import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, cast

import orjson
import polars as pl

from livebot.backtest.data.layout import find_layout, names_by_position
from livebot.errors import UserError

PLACE = "@place"
SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".parquet", ".feather", ".arrow", ".zip", ".gz")

_LINES_SEARCHED = 100
# Reading a large file in one piece takes several times the memory of its numbers.
_READS_A_PIECE, _READ_SIZE = 32, 1 << 16  # small reads reuse their memory, where large ones take new pages
_PIECE_ROWS = 1 << 15


class Format:
    def __init__(self, path: Path) -> None:
        self._path = path
        with self._open() as (name, _):
            self._suffix = Path(name).suffix.lower()
        if self._suffix in (".xlsx", ".xls", ".ods"):
            raise UserError(f"{path} is a workbook. Save the sheet as CSV.")
        self.unit = "row" if self._suffix in (".parquet", ".feather", ".arrow", ".json") else "line"

    def pieces(self) -> Iterator[pl.LazyFrame]:
        """At least one frame. Each has the column `PLACE`, which counts in `unit`s."""
        with self._open() as (_, file):
            if self.unit == "line":
                yield from self._delimited(file)
                return
            match self._suffix:
                case ".parquet":
                    frame = pl.scan_parquet(file, low_memory=True, parallel="none")
                case ".json":
                    frame = self._json(file).lazy()
                case _:
                    frame = pl.read_ipc(file.read()).lazy()
            for start in range(0, max(frame.select(pl.len()).collect().item(), 1), _PIECE_ROWS):
                yield frame.slice(start, _PIECE_ROWS).with_row_index(PLACE, start + 1)

    @contextmanager
    def _open(self) -> Iterator[tuple[str, IO[bytes]]]:
        path = self._path
        match path.suffix.lower():
            case ".gz":
                with gzip.open(path) as unpacked:
                    yield path.stem, cast(IO[bytes], unpacked)
            case ".zip":
                with zipfile.ZipFile(path) as archive:
                    names = [n for n in archive.namelist() if n.lower().endswith(SUFFIXES) and "__MACOSX" not in n]
                    if len(names) != 1:
                        raise UserError(f"{path} holds {len(names)} data files. Unpack it and name the folder.")
                    with archive.open(names[0]) as member:
                        yield names[0], member
            case _:
                with path.open("rb") as file:
                    yield path.name, file

    def _json(self, file: IO[bytes]) -> pl.DataFrame:
        rows = orjson.loads(file.read().decode("utf-8-sig"))
        kinds = set(map(type, rows)) if isinstance(rows, list) else set()
        if kinds == {dict}:
            return pl.DataFrame(rows, infer_schema_length=None, strict=False)
        if kinds == {list} and len(set(map(len, rows))) == 1:
            names = names_by_position(len(rows[0]))
            return pl.DataFrame(rows, names, orient="row", infer_schema_length=None, strict=False)
        raise UserError(f"{self._path} must hold a list of equal rows, like [[time, open, high, low, close, volume]].")

    def _delimited(self, file: IO[bytes]) -> Iterator[pl.LazyFrame]:
        with io.TextIOWrapper(file, "utf-8-sig", "replace") as text:
            head = list(islice(text, _LINES_SEARCHED))
            layout = find_layout(head)
            if layout is None:
                raise UserError(f"{self._path} has no rows of data. Expected UTF-8 text: a time and numbers on a line.")
            line = layout.first_line
            piece = "".join(head[line:]).encode() + _next_lines(text)
            while piece:
                frame = pl.scan_csv(
                    piece,
                    has_header=False,
                    separator=layout.separator,
                    schema=dict.fromkeys(layout.names, pl.String),
                    missing_columns="insert",
                )
                yield frame.with_row_index(PLACE, line + 1)
                line += piece.count(b"\n")
                piece = _next_lines(text)


def _next_lines(text: IO[str]) -> bytes:
    reads = [text.read(_READ_SIZE).encode() for _ in range(_READS_A_PIECE)]
    return b"".join([*reads, text.readline().encode()])
