"""Files beside a strategy that it reads, such as a trained model."""

import io
import posixpath
import sys
from pathlib import Path

from livebot.strategy.faults import InvalidConfig

CAPTURED = "__data_files__"  # a global of each module that the worker loads: the files' bytes, by path


class DataFile:
    """Declares a file by its path from the Python file that names it. Write the path out: `DataFile("model.json")`.

    livebot captures it with the strategy's source, so a running bot keeps the version that it started on.
    """

    def __init__(self, path: str, /) -> None:
        module = sys._getframe(1).f_globals
        self.path = path_beside(module.get("__file__", ""), path)
        self._captured: dict[str, bytes] | None = module.get(CAPTURED)
        if self._captured is not None and self.path not in self._captured:
            raise InvalidConfig(f'{path} was not captured with the strategy. Declare it as DataFile("{path}")')

    def read_bytes(self) -> bytes:
        return Path(self.path).read_bytes() if self._captured is None else self._captured[self.path]

    def read_text(self, encoding: str = "utf-8-sig") -> str:
        return io.TextIOWrapper(self.open(), encoding).read()

    def open(self) -> io.BytesIO:
        """For libraries that load from a binary file, such as `numpy.load` and `pickle.load`."""
        return io.BytesIO(self.read_bytes())

    def __repr__(self) -> str:
        return f"DataFile({self.path!r})"


def path_beside(module_file: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(module_file), path))
