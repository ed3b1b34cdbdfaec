"""Opens a data file of any supported format as a lazy frame, with each row's place in the file."""

import csv
import gzip
import io
import re
import zipfile
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import orjson
import polars as pl

from livebot.errors import UserError

PLACE = "@place"
SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".parquet", ".feather", ".arrow", ".zip", ".gz")

_SEPARATORS = ("\t", ";", "|", ",", " ")
_LINES_SEARCHED = 100
_CANDLE_ORDER = ("time", "open", "high", "low", "close", "volume")
_STARTS_WITH_TIME = re.compile(r"\d{5}|\d{1,4}[-/. ]\w{1,9}[-/. ,]+\d|[A-Za-z]{3,9}\.?,? \d")
_NUMBER = re.compile(r"[-+$(]*\d[\d.,' \u00a0\u202f]*([eE][-+]?\d+)?[%)]?")


def open_frame(path: Path) -> tuple[pl.LazyFrame, str]:
    """The file's rows, and the word for a place in it: "line" or "row"."""
    name, source = _unpack(path)
    match Path(name).suffix.lower():
        case ".parquet":
            frame = pl.scan_parquet(source, glob=False, hive_partitioning=False)
        case ".feather" | ".arrow":
            frame = pl.read_ipc(source if isinstance(source, bytes) else source.read_bytes()).lazy()
        case ".json":
            frame = _from_json(path, source if isinstance(source, bytes) else source.read_bytes()).lazy()
        case ".xlsx" | ".xls" | ".ods":
            raise UserError(f"{path} is a workbook. Save the sheet as CSV.")
        case _:
            return _from_delimited(path, source), "line"
    return frame.with_row_index(PLACE, 1), "row"


def _unpack(path: Path) -> tuple[str, Path | bytes]:
    match path.suffix.lower():
        case ".gz":
            return path.stem, gzip.decompress(path.read_bytes())
        case ".zip":
            with zipfile.ZipFile(path) as archive:
                names = [n for n in archive.namelist() if n.lower().endswith(SUFFIXES) and "__MACOSX" not in n]
                if len(names) != 1:
                    raise UserError(f"{path} holds {len(names)} data files, not one. Unpack it and name the folder.")
                return names[0], archive.read(names[0])
    return path.name, path


def _from_json(path: Path, content: bytes) -> pl.DataFrame:
    rows = orjson.loads(content.decode("utf-8-sig"))
    kinds = set(map(type, rows)) if isinstance(rows, list) else set()
    if kinds == {dict}:
        return pl.DataFrame(rows, infer_schema_length=None, strict=False)
    if kinds == {list}:
        if len(set(map(len, rows))) > 1:
            raise UserError(f"{path}: its rows differ in length.")
        names = _names_by_position(len(rows[0]))
        return pl.DataFrame(rows, names, orient="row", infer_schema_length=None, strict=False)
    raise UserError(f"{path} must hold a list of rows, such as [[time, open, high, low, close, volume], ...].")


def _names_by_position(width: int, *, clock: bool = False) -> list[str]:
    """Files without a header follow the exchanges' order. With `clock`, date and time of day stand apart."""
    known = ("date",) * clock + (("time", "value") if width - clock == 2 else _CANDLE_ORDER)
    return [*known[:width], *(f"column {number}" for number in range(len(known) + 1, width + 1))]


def _from_delimited(path: Path, source: Path | bytes) -> pl.LazyFrame:
    raw = io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")
    with io.TextIOWrapper(raw, "utf-8-sig", "replace", newline="") as text:
        head = list(islice(text, _LINES_SEARCHED))
    separator, first, names = _layout(path, head)
    frame = pl.scan_csv(
        source,
        has_header=False,
        separator=separator,
        eol_char="\r" if head[0].endswith("\r") else "\n",
        skip_lines=first,
        schema=dict.fromkeys(names, pl.String),
        encoding="utf8-lossy",
        glob=False,
        missing_columns="insert",
    )
    return frame.with_row_index(PLACE, first + 1)


def _layout(path: Path, head: Sequence[str]) -> tuple[str, int, list[str]]:
    """The separator, the index of the first line after any title and header, and the columns' names."""
    for index, line in enumerate(head):
        splits = {separator: _cells(line, separator) for separator in _SEPARATORS}
        # A comma may also be a decimal mark, and a space part of a time, so they come last.
        separator = next((separator for separator, cells in splits.items() if _is_data(cells)), None)
        if separator is None:
            continue
        cells = splits[separator]
        for above in reversed(range(index)):
            names = _cells(head[above], separator)
            if _is_header(names, cells):
                names += [""] * (len(cells) - len(names))
                return separator, above + 1, [f"{n} #{i}" if n in names[:i] else n for i, n in enumerate(names)]
        clock = bool(re.fullmatch(r"\d\d?:\d\d(:\d\d)?", cells[1]))
        return separator, index, _names_by_position(len(cells), clock=clock)
    raise UserError(f"{path} has no rows of data. Expected UTF-8 text with a time and numbers on each line.")


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def _is_data(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell]
    numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in filled)
    return len(filled) > 1 and numbers * 3 >= len(filled) and any(map(_STARTS_WITH_TIME.match, filled))


def _is_header(names: Sequence[str], data: Sequence[str]) -> bool:
    """A header names most of the data's cells, which a title does not."""
    words = sum(name.lstrip("#<_ ")[:1].isalpha() for name in names)
    return words * 2 > sum(map(bool, data))
