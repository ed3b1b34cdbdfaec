"""Captures a strategy's source without running it, so that editing its files changes no running bot."""

import ast
import importlib.util
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct, field
from msgspec.structs import replace

from livebot.errors import UserError
from livebot.worker.data_capture import declared_files, read_data_files

if TYPE_CHECKING:
    from livebot.config.model import Config

MAX_SOURCE_BYTES = 4 << 20
BUNDLED = Path(__file__).parent.parent / "strategies"


class Source(Struct, frozen=True):
    """A strategy file, the files beside it that it imports or declares, and its parameters."""

    main: str
    files: dict[str, str]  # by path from the strategy's folder
    params: dict[str, Any] = field(default_factory=dict)
    data: dict[str, bytes] = field(default_factory=dict)  # each `DataFile`, by its path from the strategy's folder
    symbol_params: dict[str, dict[str, Any]] = field(default_factory=dict)


def capture(config: "Config") -> Source:
    strategy = config.strategy
    path = strategy.path or bundled_file(str(strategy.builtin))
    from livebot.worker.sandbox import Sandbox  # it loads the logger, which would slow every worker's start

    source = capture_file(path, strategy.params, Sandbox.of(config).private_paths())
    return replace(source, symbol_params=strategy.symbol_params)


def bundled_file(name: str, named_by: str = "strategy.builtin") -> Path:
    files = {file.stem: file for file in sorted(BUNDLED.glob("[!_]*.py"))}
    if name not in files:
        raise UserError(f"{named_by}: {name!r} is not a bundled strategy. Use one of {', '.join(files)}.")
    return files[name]


def capture_file(path: Path, params: Mapping[str, Any] | None = None, private: Sequence[Path] = ()) -> Source:
    """No data file may be, or lie in, one of the `private` paths."""
    folder = path.parent
    files: dict[str, str] = {}
    data: set[str] = set()
    unread, room = [path], MAX_SOURCE_BYTES
    while unread:
        file = unread.pop()
        name = file.relative_to(folder).as_posix()
        if name not in files:
            files[name] = _read(file, room)
            room -= len(files[name])
            tree = _parsed(file, files[name])
            data.update(declared_files(tree, folder, name))
            for module in _imported_modules(file, tree, package=Path(name).parent.parts):
                unread.extend(_files_of(module, folder))
    return Source(path.name, dict(sorted(files.items())), dict(params or {}), read_data_files(folder, data, private))


def _read(file: Path, room: int) -> str:
    try:
        with file.open("rb") as stream:
            content = stream.read(room + 1)
        if len(content) > room:
            raise UserError(f"{file}: a strategy's files may hold {MAX_SOURCE_BYTES >> 20} MB in all.")
        return importlib.util.decode_source(content)
    except OSError as error:
        raise UserError(f"strategy.path: {file}: {error.strerror}. Name the strategy's Python file.") from None
    except (SyntaxError, UnicodeDecodeError):
        raise UserError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None


def _parsed(file: Path, text: str) -> ast.Module:
    try:
        return ast.parse(text, file)
    except SyntaxError as error:
        raise UserError(f"{file}, line {error.lineno}: {error.msg}") from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise UserError(f"{file} cannot be read as Python: {error}") from None


def _imported_modules(file: Path, tree: ast.Module, package: tuple[str, ...]) -> Iterator[list[str]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            if node.level > len(package):
                raise UserError(f"{file}, line {node.lineno}: import a file beside the strategy by its plain name.")
            base = list(package[: len(package) + 1 - node.level] if node.level else ())
            base += node.module.split(".") if node.module else []
            yield from ([*base, alias.name] for alias in node.names)


def _files_of(module: list[str], folder: Path) -> Iterator[Path]:
    """The files in the folder that importing `a.b.c` would run. A link to another kind of file is none of them."""
    if module[0] in ("livebot", "ports"):
        return
    for part in module:
        for file in (folder / part / "__init__.py", folder / f"{part}.py"):
            if file.is_file() and file.resolve().suffix == ".py":
                yield file
                break
        folder /= part
