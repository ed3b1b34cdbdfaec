"""Gathers what `livebot status` shows: a running bot's answer, or else what it last saved."""

from pathlib import Path
from typing import Any

from livebot.config.file import find_state_dir, is_state_dir, read_document
from livebot.daemon.control.client import NotRunning, ask_bot
from livebot.errors import OperationFailed, UserError

_ANSWER_SECONDS = 10.0


def status_of(config: Path, symbol: str | None = None, direction: str | None = None) -> dict[str, Any]:
    try:
        return {
            "running": True,
            **ask_bot(config, "status", symbol=symbol, direction=direction, timeout=_ANSWER_SECONDS),
        }
    except NotRunning as error:
        if not is_state_dir(state_dir := find_state_dir(config)):
            raise
        from livebot.daemon.control.saved_status import saved_status  # its imports would slow the usual case

        if saved := saved_status(state_dir, symbol, direction):
            return {"running": False, **saved, "faults": [str(error)]}
        raise


def statuses_of(paths: list[Path]) -> list[dict[str, Any]]:
    """A bot that cannot be asked has only its `config` and `faults`, and hides none of the others."""

    def ask(config: Path) -> dict[str, Any]:
        try:
            return {"config": str(config), **status_of(config)}
        except (UserError, OperationFailed) as error:
            running = False if isinstance(error, NotRunning) else None
            return {"config": str(config), "running": running, "faults": [str(error)]}

    return [ask(config) for path in paths for config in (_configs_in(path) if is_folder_of_configs(path) else [path])]


def is_folder_of_configs(path: Path) -> bool:
    return path.is_dir() and not is_state_dir(path)


def _configs_in(folder: Path) -> list[Path]:
    configs = sorted(filter(_may_be_config, [*folder.glob("*.json"), *folder.glob("*/config.json")]))
    if not configs:
        raise UserError(f"{folder} holds no config, and is no bot's state folder. Name a config file.")
    return configs


def _may_be_config(path: Path) -> bool:
    """A file that cannot be read counts, since leaving it out would hide a bot."""
    try:
        return not {"exchange", "strategy"}.isdisjoint(read_document(path))
    except UserError:
        return True
