"""Reads a config file as JSON, with comments and trailing commas allowed."""

import json
import math
import os
import re
from pathlib import Path
from typing import Any

import rapidjson

from livebot.errors import UserError

MAX_CONFIG_BYTES = 1_000_000
MAX_DEPTH = 32
TOO_DEEP = f"nested over {MAX_DEPTH} levels deep, which is the limit."
LOCK_FILE = "lock"  # every state folder has one

_HALF_A_CHARACTER = "a text holds half of a character, such as \\ud83d. Write the whole character."
_SURROGATE = re.compile("[\ud800-\udfff]")


def read_document(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_CONFIG_BYTES + 1)
    except FileNotFoundError:
        raise UserError(f"{path}: no such file. `livebot new DIR` writes a config to start from.") from None
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Name the bot's JSON config file.") from None
    if len(data) > MAX_CONFIG_BYTES:
        raise UserError(f"{path}: over {MAX_CONFIG_BYTES:,} bytes, which no config is. Name the bot's JSON config.")
    try:
        text = data.decode(json.detect_encoding(data))
        document = _Decoder(parse_mode=rapidjson.PM_COMMENTS | rapidjson.PM_TRAILING_COMMAS)(text)
        check_value(document)
    except rapidjson.JSONDecodeError as error:
        raise UserError(f"{path}: {_located(error, text)}") from None
    except UnicodeDecodeError:
        raise UserError(f"{path}: not Unicode text. Save it as UTF-8.") from None
    except RecursionError:
        raise UserError(f"{path}: {TOO_DEEP}") from None
    except ValueError as error:
        raise UserError(f"{path}: {error}") from None
    if not isinstance(document, dict):
        raise UserError(f'{path}: a config is one JSON object, as in {{"name": "dip", ...}}.')
    return document


def check_value(value: Any, depth: int = 0) -> None:
    """Raises `ValueError` for JSON that could be neither saved nor handed to a strategy."""
    if isinstance(value, dict | list):
        if depth == MAX_DEPTH:
            raise ValueError(TOO_DEEP)
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            check_value(item, depth + 1)
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{json.dumps(value)} is not a finite number. Write one, or leave the key out.")
    elif isinstance(value, int) and not -(2**63) <= value < 2**64:
        raise ValueError("a whole number needs over 64 bits, which is the limit. Write it as 1e20, or in quotes.")
    elif isinstance(value, str) and _SURROGATE.search(value):
        raise ValueError(_HALF_A_CHARACTER)


def beside(folder: Path, written: str | Path) -> Path:
    """A path as a config means it: relative to the config's own folder."""
    return (folder / Path(written).expanduser()).resolve()


def default_state_dir(name: object) -> str:
    return f"state/{name}"


def is_state_dir(path: Path) -> bool:
    return os.path.exists(path / LOCK_FILE)  # noqa: PTH110 (`Path.exists` raises for another user's folder)


def find_state_dir(path: Path) -> Path:
    """The state folder, read without judging the rest: a mistake in the config must not cut off control.

    `path` may be the state folder itself, for when the config is not even JSON or no longer leads to it.
    """
    if is_state_dir(path):
        return path.resolve()
    try:
        document = read_document(path)
    except UserError as error:
        raise UserError(f"{error} To reach a running bot meanwhile, name its state folder instead.") from None
    written = document.get("state_dir", default_state_dir(document.get("name")))
    return beside(path.parent, str(written))


class _Decoder(rapidjson.Decoder):
    """Refuses a repeated key, of which only the last would count."""

    def start_object(self) -> list[tuple[str, Any]]:
        return []

    def end_object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members: dict[str, Any] = {}
        for key, value in pairs:
            if key in members:
                raise ValueError(f"{key}: given twice in one object. Keep one.")
            members[key] = value
        return members


def _located(error: Exception, text: str) -> str:
    """The parser names a place by its offset in bytes."""
    place, _, reason = str(error).partition(": ")
    lines = text.encode()[: int(place.split()[-1])].decode(errors="ignore").split("\n")
    if "surrogate" in reason:
        reason = _HALF_A_CHARACTER
    elif "name" in reason or "Invalid value" in reason:
        reason += " Keys and texts take double quotes."
    return f"line {len(lines)}, column {len(lines[-1]) + 1}: {reason}"
