"""Names what a strategy remembers that a restart would lose."""

import sys
from collections import deque
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

from pydantic import BaseModel

from livebot.strategy.base import BaseStrategy

_DEEPEST = 6


def remembered(strategy: BaseStrategy) -> dict[str, object]:
    """By name, a comparable picture of all that the instance, its class and its modules hold."""
    return {name: _picture(value, _DEEPEST) for name, value in _holdings(strategy) if not _is_code(value)}


def _holdings(strategy: BaseStrategy) -> Iterator[tuple[str, object]]:
    for name, value in vars(strategy).items():
        if name == "state":
            yield from ((f"self.state.{field}", held) for field, held in _members(value).items())
        else:
            yield f"self.{name}", value
    # A captured file has a relative name, which sets it apart from a library's.
    for module in list(sys.modules.values()):
        file = vars(module).get("__file__") if module else None
        if isinstance(file, str) and not file.startswith("/"):
            for name, value in _public(module):
                yield f"{name} in {file}", value
                if isinstance(value, type) and value.__module__ == module.__name__ and not issubclass(value, BaseModel):
                    yield from ((f"{name}.{member}", held) for member, held in _public(value))


def _public(holder: object) -> list[tuple[str, Any]]:
    return [(name, value) for name, value in vars(holder).items() if not name.startswith("__")]


def _members(model: BaseModel) -> dict[str, Any]:
    return dict(model) | (model.__pydantic_private__ or {})


def _is_code(value: object) -> bool:
    return callable(value) or isinstance(value, ModuleType | property)


def _picture(value: Any, depth: int) -> object:
    """Plain data, since a restart makes new classes whose instances never equal the old ones."""
    if isinstance(value, float):  # numpy's too, and a whole number, which may come back as an int or a float
        return repr(int(value) if value.is_integer() else float(value))
    if value is None or isinstance(value, str | bytes | int):
        return repr(value)
    if depth == 0 or _is_code(value) or hasattr(value, "get_pending_order_list"):  # an env is the runner's to restore
        return None
    if isinstance(value, Mapping):
        return {repr(_picture(key, depth - 1)): _picture(item, depth - 1) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(repr(_picture(item, depth - 1)) for item in value)
    if isinstance(value, list | tuple | deque):
        return [_picture(item, depth - 1) for item in value]
    if isinstance(value, BaseModel):
        return _picture(_members(value), depth)
    if hasattr(value, "tolist"):
        return _picture(value.tolist(), depth)
    if getattr(value, "__dict__", None):
        return _picture(vars(value), depth)
    return repr(value).partition(" at 0x")[0]
