"""Opens a data file of any supported format as a lazy frame, with each row's place in the file."""

import gzip
import io
import zipfile
from itertools import islice
from pathlib import Path

import orjson
import polars as pl

from livebot.backtest.data.layout import find_layout, names_by_position
from livebot.errors import UserError

PLACE = "@place"
SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".parquet", ".feather", ".arrow", ".zip", ".gz")

_LINES_SEARCHED = 100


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
        names = names_by_position(len(rows[0]))
        return pl.DataFrame(rows, names, orient="row", infer_schema_length=None, strict=False)
    raise UserError(f"{path} must hold a list of rows, such as [[time, open, high, low, close, volume], ...].")


def _from_delimited(path: Path, source: Path | bytes) -> pl.LazyFrame:
    raw = io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")
    with io.TextIOWrapper(raw, "utf-8-sig", "replace", newline="") as text:
        head = list(islice(text, _LINES_SEARCHED))
    layout = find_layout(head)
    if layout is None:
        raise UserError(f"{path} has no rows of data. Expected UTF-8 text with a time and numbers on each line.")
    separator, first, names = layout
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
