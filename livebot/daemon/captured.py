"""The copy of a strategy's source and parameters on which a bot resumes while it has something open."""

from pathlib import Path
from typing import Literal

import msgspec
import structlog

from livebot.strategy.calls import StrategyInfo
from livebot.worker.source import Source
from ports.snapshots import write_atomically

log = structlog.get_logger()

_FILE = "strategy.json"


class Captured(msgspec.Struct, frozen=True):
    source: Source
    info: StrategyInfo
    version: Literal[1] = 1


def read_captured(state_dir: Path) -> Captured | None:
    try:
        return msgspec.json.decode((state_dir / _FILE).read_bytes(), type=Captured)
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        log.warning("captured_strategy_unreadable", reason=str(error))
        return None


def write_captured(state_dir: Path, captured: Captured) -> None:
    write_atomically(state_dir / _FILE, msgspec.json.encode(captured))
