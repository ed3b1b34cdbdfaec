"""Reads a config file as plain JSON."""

import json
import math
import os
from pathlib import Path
from typing import Any

from livebot.errors import UserError

MAX_CONFIG_BYTES = 1_000_000
LOCK_FILE = "lock"  # every state folder has one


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
        document = json.loads(data, object_pairs_hook=_without_repeats, parse_float=_finite, parse_constant=_finite)
    except json.JSONDecodeError as error:
        raise UserError(
            f"{path}: line {error.lineno}, column {error.colno}: {error.msg}. "
            "JSON takes double quotes only, no comments and no comma after the last item."
        ) from None
    except UnicodeDecodeError:
        raise UserError(f"{path}: not Unicode text. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path}: {error}") from None
    if not isinstance(document, dict):
        raise UserError(f'{path}: a config is one JSON object, as in {{"name": "dip", ...}}.')
    return document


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


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"{key}: given twice in one object. Keep one.")
        members[key] = value
    return members


def _finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"{text} is not a finite number. Write one, or leave the key out.")
    return number
