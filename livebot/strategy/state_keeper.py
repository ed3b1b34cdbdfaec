"""Saves a strategy's state as text, and restores it."""

import json
import math
from collections import deque
from collections.abc import Iterator
from typing import Any

import msgspec
from pydantic import ValidationError
from pydantic_core import PydanticSerializationError, to_json

from livebot.strategy.base import BaseStrategy
from livebot.strategy.faults import StateError
from livebot.strategy.params import field_problems
from livebot.strategy.state import StrategyState

FORMAT = 1
MAX_STATE_BYTES = 1 << 20


class _Saved(msgspec.Struct):
    format: int
    state: msgspec.Raw
    snapshot: msgspec.Raw


def fresh_state(model: type[StrategyState]) -> StrategyState:
    try:
        return model()
    except ValidationError as error:
        raise StateError(f"Give every field of the state a default. {_problems(error)}") from None


class StateKeeper:
    """Saves and restores one instance's `state` and its `get_state_snapshot`, validating both ways."""

    def __init__(self, strategy: BaseStrategy) -> None:
        self._strategy = strategy
        self._last_seen: tuple[str, str] | None = None
        self._last_saved = ""

    def save(self) -> str:
        seen = self._texts()
        if seen != self._last_seen:
            # Saved as converted, so that the strict reading at a restart accepts it.
            converted = _state_json(self._validated(*seen))
            self._last_saved = f'{{"format":{FORMAT},"state":{converted},"snapshot":{seen[1]}}}'
            self._last_seen = seen
        return self._last_saved

    def check(self) -> int:
        """Raise what `save` would, at less cost. Returns the size in bytes."""
        state, snapshot = self._texts()
        self._validated(state, snapshot)
        return len(state) + len(snapshot)

    def restore(self, text: str) -> None:
        strategy = self._strategy
        try:
            saved = msgspec.json.decode(text, type=_Saved)
            if saved.format != FORMAT:
                raise StateError(f"the state was saved in format {saved.format}, by a later livebot")
            strategy.state = strategy.State.model_validate_json(bytes(saved.state), strict=True)
        except msgspec.DecodeError as error:
            raise StateError(f"the saved state is damaged: {error}") from None
        except ValidationError as error:
            raise StateError(_problems(error)) from None
        if (snapshot := json.loads(bytes(saved.snapshot))) is not None:
            strategy.restore_state_snapshot(snapshot)

    def _texts(self) -> tuple[str, str]:
        state = self._strategy.state
        text = _state_json(state)
        if "null" in text and "{" in text[1:]:  # a nested model writes NaN as null, whatever its parent's settings
            values = state.model_dump(warnings=False)
            if _mentions_non_finite(to_json(values, serialize_unknown=True, bytes_mode="hex").decode()):
                _refuse_non_finite(values, "state")
        snapshot = self._strategy.get_state_snapshot()
        return text, "null" if snapshot is None else _snapshot_json(snapshot)

    def _validated(self, state: str, snapshot: str) -> StrategyState:
        both = state + snapshot
        if len(both.encode()) > MAX_STATE_BYTES:
            raise StateError(f"the state is over {MAX_STATE_BYTES:,} bytes. Read bars from env.get_history instead")
        if _mentions_non_finite(both):
            _refuse_non_finite(json.loads(state), "state")
            _refuse_non_finite(json.loads(snapshot), "get_state_snapshot()")
        try:
            converted: StrategyState = self._strategy.State.__pydantic_validator__.validate_json(state)
        except ValidationError as error:
            raise StateError(_problems(error)) from None
        return converted


def _state_json(state: StrategyState) -> str:
    try:
        serializer = state.__pydantic_serializer__
    except AttributeError:
        problem = f"self.state is now a {type(state).__name__}, and must stay an instance of State"
        raise StateError(f"{problem}. Declare its fields in `class State(StrategyState)`, and set those") from None
    try:
        return serializer.to_json(state, by_alias=True, round_trip=True, warnings=False, fallback=_plain).decode()
    except PydanticSerializationError as error:
        raise StateError(f"the state cannot be saved: {error}") from None


def _snapshot_json(snapshot: Any) -> str:
    try:
        return json.dumps(snapshot, default=_plain)
    except (TypeError, ValueError) as error:
        raise StateError(f"get_state_snapshot() cannot be saved: {error}") from None


def _plain(value: Any) -> Any:
    """numpy's scalars and arrays, which indicators return."""
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"JSON has no {type(value).__name__}")


def _mentions_non_finite(text: str) -> bool:
    """Much quicker than walking the values, and wrong only about text that holds these words."""
    return "NaN" in text or "Infinity" in text


def _refuse_non_finite(data: Any, root: str) -> None:
    for path, value in _numbers(data, root):
        if not math.isfinite(value):
            raise StateError(f"{path} is {value}, which cannot be saved. Store None instead")


def _numbers(value: Any, path: str) -> Iterator[tuple[str, float]]:
    if isinstance(value, float):
        yield path, value
    elif isinstance(value, dict | list | tuple | set | frozenset | deque):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _numbers(item, f"{path}.{key}")


def _problems(error: ValidationError) -> str:
    return "; ".join(field_problems(error, "state", "it was saved, but State has no such field"))
