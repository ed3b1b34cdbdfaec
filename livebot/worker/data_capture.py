"""Captures the data files that a strategy declares. Its code is not trusted, so it may not name a secret."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from livebot.errors import UserError
from livebot.strategy.data_files import DataFile, path_beside

MAX_DATA_BYTES = 64 << 20

_SECRET_SUFFIXES = (".env", ".key", ".pem")
_SETS_A_SECRET = re.compile(rb"LIVEBOT_\w+[\"']?\s*[=:]")


def declared_files(tree: ast.AST, folder: Path, module_file: str) -> Iterator[str]:
    """The paths, from the strategy's folder, of the data files that one module declares."""
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name(DataFile.__name__) | ast.Attribute(attr=DataFile.__name__), arguments):
                match arguments:
                    case [ast.Constant(str(path))]:
                        yield path_beside(module_file, path)
                    case _:
                        raise UserError(
                            f"{folder / module_file}, line {node.lineno}: data files are captured before any code "
                            'runs, so write the path out, as in DataFile("model.json").'
                        )


def read_data_files(folder: Path, paths: Iterable[str], private: Sequence[Path]) -> dict[str, bytes]:
    contents, room = {}, MAX_DATA_BYTES
    for path in sorted(paths):
        try:
            contents[path] = _read(folder, path, room, private)
        except (OSError, ValueError) as error:
            problem = error.strerror if isinstance(error, OSError) else error
            raise UserError(f"{folder / path}, which the strategy declares as a DataFile: {problem}.") from None
        room -= len(contents[path])
    return contents


def _read(folder: Path, path: str, room: int, private: Sequence[Path]) -> bytes:
    file, folder = (folder / path).resolve(strict=True), folder.resolve()
    if not file.is_relative_to(folder):
        raise ValueError("it lies outside the strategy's folder. Copy it there")
    if not file.is_file():
        raise ValueError("it is not a file. Declare each file by itself")
    hidden = any(part.startswith(".") for part in file.relative_to(folder).parts)
    if hidden or file.suffix in _SECRET_SUFFIXES or any(file.is_relative_to(each.resolve()) for each in private):
        raise ValueError("a strategy may not read hidden files, keys, the config or the bot's state")
    with file.open("rb") as stream:
        content = stream.read(room + 1)
    if len(content) > room:
        raise ValueError(f"a strategy's data files may hold {MAX_DATA_BYTES >> 20} MB in all")
    if _SETS_A_SECRET.search(content):
        raise ValueError("it sets a LIVEBOT_ variable, and a strategy may not read secrets")
    return content
