"""Imports a captured source and finds the strategy in it. This runs strategy code, so only the worker calls it."""

import linecache
import sys
from collections.abc import Sequence
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType

from livebot.strategy.adapter import strategy_of
from livebot.strategy.base import BaseStrategy, Strategy
from livebot.strategy.binding import only_subclass
from livebot.strategy.data_files import CAPTURED
from livebot.strategy.faults import InvalidConfig
from livebot.strategy.portfolio_strategy import PortfolioStrategy
from livebot.worker.source import Source

# The strategy's file may have any name, a library's included, so its module does not take it.
_MAIN = "__strategy__"


def load(source: Source) -> type[BaseStrategy]:
    """Each load runs the files anew, so that nothing carries over in their globals."""
    for finder in [finder for finder in sys.meta_path if isinstance(finder, _Importer)]:
        finder.uninstall()
    sys.meta_path.insert(0, _Importer(source))
    module = __import__(_MAIN)
    kinds: tuple[type[BaseStrategy], ...] = Strategy, PortfolioStrategy
    if found := only_subclass(module, *kinds):
        return found
    if hasattr(module, "decide"):
        return strategy_of(module, source.main.removesuffix(".py"))
    raise InvalidConfig(f"{source.main} holds no strategy. Subclass livebot.Strategy there, or define decide(ctx)")


class _Importer(Loader):
    """Finds and loads modules from memory."""

    def __init__(self, source: Source) -> None:
        self._texts, self._data = source.files, source.data
        self._files: dict[str, str | None] = {_MAIN: source.main}  # None for a folder without __init__.py
        self._packages: set[str] = set()
        for file in source.files.keys() - {source.main}:
            parts = file.removesuffix(".py").split("/")
            self._packages.update(".".join(parts[:depth]) for depth in range(1, len(parts)))
            self._files[".".join(parts).removesuffix(".__init__")] = file
        self._files = dict.fromkeys(self._packages) | self._files
        if taken := sorted(self._files.keys() & sys.modules.keys()):
            raise InvalidConfig(f"{taken[0]}, beside the strategy, has the name of a library module. Rename it")

    def uninstall(self) -> None:
        sys.meta_path.remove(self)
        for name in self._files:
            sys.modules.pop(name, None)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self._files:
            return None
        return ModuleSpec(name, self, is_package=name in self._packages)

    def exec_module(self, module: ModuleType) -> None:
        if file := self._files[module.__name__]:
            text, module.__file__ = self._texts[file], file
            setattr(module, CAPTURED, self._data)
            linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)  # for tracebacks
            exec(compile(text, file, "exec", dont_inherit=True), vars(module))
