"""Opens a file that may be compressed, and refuses one that holds far more than market data of its size could."""

import gzip
import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from livebot.errors import UserError

SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".parquet", ".feather", ".arrow", ".zip", ".gz")

_FREE_BYTES = 32 << 20
_MOST_EXPANSION = 100
_ENCRYPTED = 1  # a zip member's flag


def check_expansion(path: Path, packed: int, unpacked: int) -> None:
    if unpacked > _FREE_BYTES + packed * _MOST_EXPANSION:
        raise UserError(
            f"{path} expands to over {_MOST_EXPANSION} times its size plus {_FREE_BYTES >> 20} MiB, which is the "
            "limit. If it really holds market data, save it uncompressed."
        )


@contextmanager
def open_unpacked(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """The name and the content of what the file holds."""
    if path.exists() and not path.is_file():
        raise UserError(f"{path} is not a regular file, and data is read more than once. Save it to a file.")
    with path.open("rb") as file:
        match path.suffix.lower():
            case ".gz":
                yield path.stem, io.BufferedReader(_Gunzipped(path, file))
            case ".zip":
                with zipfile.ZipFile(file) as archive:
                    member = _only_member(path, archive)
                    with archive.open(member) as content:
                        yield member.filename, content
            case _:
                yield path.name, file


def _only_member(path: Path, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    names = [name for name in archive.namelist() if name.lower().endswith(SUFFIXES) and "__MACOSX" not in name]
    if len(names) != 1:
        raise UserError(f"{path} holds {len(names)} data files. Unpack it and name the folder.")
    member = archive.getinfo(names[0])
    if member.flag_bits & _ENCRYPTED:
        raise UserError(f"{path} needs a password. Unpack it and name the file.")
    check_expansion(path, path.stat().st_size, member.file_size)  # `zipfile` gives no more than is stated
    return member


class _Gunzipped(io.RawIOBase):
    """A gzip states its size only modulo 4 GiB, so it is measured as it is read."""

    def __init__(self, path: Path, packed: IO[bytes]) -> None:
        self._path = path
        self._packed = packed
        self._content = gzip.GzipFile(fileobj=packed)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._content.readinto(buffer)
        check_expansion(self._path, self._packed.tell(), self._content.tell())
        return count
