"""Prepares this process to trade: its garbage collector, its file modes and its limit on open files."""

import gc
import os
import resource
from contextlib import suppress

# A collection pauses the order path, and the default runs one for every 700 new objects.
_COLLECT_EVERY = (50_000, 20, 100)
_DESCRIPTORS = 10_240  # one for each side of each symbol, and macOS allows no more


def prepare_process() -> None:
    gc.set_threshold(*_COLLECT_EVERY)
    os.umask(0o077)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < _DESCRIPTORS:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(_DESCRIPTORS, hard), hard))
