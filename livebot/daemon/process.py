"""Prepares this process to trade, and enters the event loop."""

import gc
import os
import resource
import signal
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import uvloop

from livebot.config import load_config
from livebot.daemon.output import write_in_background
from livebot.errors import UserError
from livebot.redaction import printable

# A collection pauses the order path, and the default runs one for every 700 new objects.
_COLLECT_EVERY = (50_000, 20, 100)
_DESCRIPTORS = 10_240  # one for each side of each symbol, and macOS allows no more


def run_daemon(path: Path) -> None:
    _prepare()
    write_in_background()
    from livebot.daemon.alerting import alert_failed_start
    from livebot.daemon.lifecycle import Daemon

    try:
        daemon = Daemon(load_config(path))
    except UserError as error:
        uvloop.run(alert_failed_start(path.absolute(), error))
        raise
    uvloop.run(daemon.run())


def flatten_directly(path: Path, symbol: str | None, timeout: float, confirm: Callable[[str], None] | None) -> str:
    """`confirm` is given the list of what will be closed. Without it the list is printed on the way."""
    _prepare()
    from livebot.daemon.direct_flatten import DirectFlatten

    flatten = DirectFlatten(load_config(path), symbol, timeout)
    if confirm:
        confirm(uvloop.run(flatten.preview()))
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # a lost SSH session must not leave it half done
    write_in_background()
    return uvloop.run(flatten.run(lambda listing: None if confirm else print(printable(listing))))


def _prepare() -> None:
    gc.set_threshold(*_COLLECT_EVERY)
    os.umask(0o077)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < _DESCRIPTORS:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(_DESCRIPTORS, hard), hard))
