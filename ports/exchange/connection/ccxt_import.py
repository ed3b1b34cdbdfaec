"""Imports one of ccxt's exchanges without its packages' `__init__`, which load a hundred more and take 60 MB.

ccxt does not support this. `tests/exchange/test_ccxt_internals.py` fails when it stops working.
"""

import importlib
import importlib.util
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

_PACKAGES = ("ccxt", "ccxt.async_support", "ccxt.pro")


class _LazyPackage(ModuleType):
    """Loads an exchange or an error by itself. Asked for anything else, it becomes the real package."""

    def __setattr__(self, name: str, value: object) -> None:
        # In the real package, an exchange's name stands for its class and not its module.
        is_exchange = isinstance(value, ModuleType) and name in exchange_ids()
        super().__setattr__(name, getattr(value, name) if is_exchange else value)

    def __getattr__(self, name: str) -> Any:
        if name in exchange_ids():
            return getattr(importlib.import_module(f"{self.__name__}.{name}"), name)
        if name in (errors := importlib.import_module("ccxt.base.errors")).__all__:
            return getattr(errors, name)
        if (self.__name__, name) == ("ccxt", "Exchange"):
            return importlib.import_module("ccxt.base.exchange").Exchange
        self.__class__ = ModuleType  # type: ignore[assignment]
        assert self.__spec__ and self.__spec__.loader
        self.__spec__.loader.exec_module(self)
        return getattr(self, name)


@cache
def exchange_ids() -> frozenset[str]:
    spec = importlib.util.find_spec("ccxt")
    assert spec and spec.origin
    return frozenset(file.stem for file in Path(spec.origin).with_name("async_support").glob("[!_]*.py"))


def exchange_class(ccxt_id: str, *, streams: bool) -> Any:
    """With `streams`, ccxt.pro's class, which also knows the addresses of the sockets."""
    for name in _PACKAGES:
        if name not in sys.modules and (spec := importlib.util.find_spec(name)):
            sys.modules[name] = package = importlib.util.module_from_spec(spec)
            package.__class__ = _LazyPackage
            if name != "ccxt":
                setattr(sys.modules["ccxt"], name.removeprefix("ccxt."), package)
    return getattr(importlib.import_module(f"ccxt.{'pro' if streams else 'async_support'}.{ccxt_id}"), ccxt_id)
