"""Turns a config file into a `Config`, or into one message that names each field at fault and its fix."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from livebot.config.file import read_document
from livebot.config.model import Config
from livebot.errors import UserError

_MOST_PROBLEMS = 10
_SECRET_NAME = re.compile(r"(^|_|api)(key|secret|token|password)$", re.IGNORECASE)
# For a field that takes several types, pydantic reports each attempt under the type's name.
_UNION_MEMBER = re.compile(r"[\w-]+\[.*]$|(constrained-)?(bool|int|float|str)$")
_JSON_KINDS = {
    "model_type": "an object, in braces",
    "dict_type": "an object, in braces",
    "list_type": "a list, in square brackets",
    "string_type": "text, in double quotes",
    "path_type": "a path, in double quotes",
    "float_type": "a number, without quotes",
    "int_type": "a whole number, without quotes",
    "bool_type": "true or false, without quotes",
}


def load_config(path: Path | str) -> Config:
    """Read and validate a config. Its paths come back absolute, and its symbols and timeframe canonical."""
    path = Path(path)
    try:
        config = Config.model_validate(read_document(path), context={"folder": path.parent})
    except ValidationError as error:
        raise UserError("\n".join(f"{path}: {problem}" for problem in _problems(error))) from None
    config._file = path
    return config


def _problems(error: ValidationError) -> list[str]:
    details = error.errors()
    # A misspelt key explains a missing one, so it is reported alone.
    unknown = [detail for detail in details if detail["type"] == "extra_forbidden"]
    by_field: dict[str, ErrorDetails] = {}
    for detail in unknown or details:
        by_field.setdefault(_field(detail), detail)
    return [_describe(field, detail) for field, detail in list(by_field.items())[:_MOST_PROBLEMS]]


def _field(detail: ErrorDetails) -> str:
    parts = [part for part in detail["loc"] if not _UNION_MEMBER.match(str(part))]
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts).removeprefix(".")


def _describe(field: str, detail: ErrorDetails) -> str:
    kind = detail["type"]
    if kind == "extra_forbidden":
        advice = _about_unknown_key(field)
    elif kind == "missing":
        advice = "missing. Add it"
    elif kind == "value_error":
        advice = str(detail["ctx"]["error"])
    elif kind in _JSON_KINDS:
        advice = f"should be {_JSON_KINDS[kind]}"
    elif kind == "literal_error":
        advice = f"{detail['input']!r} is not supported. Use {detail['ctx']['expected']}"
    elif kind == "too_short":
        advice = f"has too few items. Give at least {detail['ctx']['min_length']}"
    else:
        advice = detail["msg"].removeprefix("Input ")
    sentence = advice if advice.endswith((".", "?")) else f"{advice}."
    return f"{field}: {sentence}" if field else sentence


def _about_unknown_key(field: str) -> str:
    parent, _, key = re.sub(r"\[\d+]", "", field).rpartition(".")
    if _SECRET_NAME.search(key):
        return "secrets never go in the config. Remove it, and set LIVEBOT_API_KEY or its like in the environment"
    known = [name.rpartition(".") for name in _keys(Config)]
    siblings = [name for section, _, name in known if section == parent]
    if elsewhere := ["".join(parts) for parts in known if parts[2] == key]:
        return f'unknown key. Did you mean "{elsewhere[0]}"?'
    if nearest := get_close_matches(key.lower(), siblings, n=1):
        return f'unknown key. Did you mean "{nearest[0]}"?'
    return f"unknown key. Remove it, or use one of {', '.join(siblings)}"


def _keys(annotation: Any, prefix: str = "") -> Iterator[str]:
    """The dotted name of every key under a type."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            key = prefix + (field.alias or name)
            yield key
            yield from _keys(field.annotation, f"{key}.")
    for argument in get_args(annotation):
        yield from _keys(argument, prefix)
