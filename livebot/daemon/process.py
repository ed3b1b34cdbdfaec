"""Prepares this process to trade, and enters the event loop."""

import gc
import os
import resource
from contextlib import suppress
from pathlib import Path

import uvloop

from livebot.config import load_config

# A collection pauses the order path, and the default runs one for every 700 new objects.
_COLLECT_EVERY = (50_000, 20, 100)
_DESCRIPTORS = 10_240  # one for each side of each symbol, and macOS allows no more


def run_daemon(path: Path) -> None:
    _prepare()
    config = load_config(path)
    from livebot.daemon.lifecycle import Daemon

    uvloop.run(Daemon(config).run())


def flatten_while_down(path: Path, symbol: str | None, timeout: float) -> str:
    _prepare()
    config = load_config(path)
    from livebot.daemon.rescue import flatten

    return uvloop.run(flatten(config, symbol, timeout))


def _prepare() -> None:
    gc.set_threshold(*_COLLECT_EVERY)
    os.umask(0o077)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < _DESCRIPTORS:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(_DESCRIPTORS, hard), hard))
