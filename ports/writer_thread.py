"""A thread for the write that an order waits for. An executor's futures and locks would add 0.15 ms to it."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

_Job = tuple[Callable[[], None], asyncio.Future[None]]

# The thread needs the GIL to begin. A busy loop would keep that for 5 ms, in which the disk could have finished.
_HANDOVER_SECONDS = 0.00005


class WriterThread:
    """Runs jobs one at a time, in order. It starts with its first job, and ends when nothing refers to it."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._thread = threading.Thread(target=_serve, args=(self._jobs,), name="writer", daemon=True)

    def __del__(self) -> None:
        self._jobs.put(None)

    def run(self, job: Callable[[], None]) -> asyncio.Future[None]:
        if self._thread.ident is None:
            self._thread.start()
        done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._jobs.put((job, done))
        time.sleep(_HANDOVER_SECONDS)
        return done


def _serve(jobs: SimpleQueue[_Job | None]) -> None:
    """It keeps no job while it waits, since that would keep the job's owner, and so the thread, alive."""
    while _serve_one(jobs.get()):
        pass


def _serve_one(item: _Job | None) -> bool:
    if item is None:
        return False
    job, done = item
    fault = None
    try:
        job()
    except Exception as error:
        fault = error
    with suppress(RuntimeError):  # the loop has closed
        done.get_loop().call_soon_threadsafe(_settle, done, fault)
    return True


def _settle(done: asyncio.Future[None], fault: Exception | None) -> None:
    if done.cancelled():
        return
    if fault:
        done.set_exception(fault)
    else:
        done.set_result(None)
