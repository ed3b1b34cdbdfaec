"""Prepares this process to trade: its garbage collector and threads, its file modes and its limit on open files."""

import gc
import os
import resource
import sys
from contextlib import suppress

# A collection pauses the order path, and the default runs one for every 700 new objects.
_COLLECT_EVERY = (50_000, 20, 100)
# The thread that saves an order needs the interpreter between its system calls, and by default waits 5 ms each time.
_SWITCH_SECONDS = 0.0005
_DESCRIPTORS = 10_240  # one for each side of each symbol, and macOS allows no more


def prepare_process() -> None:
    gc.set_threshold(*_COLLECT_EVERY)
    sys.setswitchinterval(_SWITCH_SECONDS)
    os.umask(0o077)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < _DESCRIPTORS:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(_DESCRIPTORS, hard), hard))
