"""Trials on this machine. Each thread only waits for its confined worker, so the workers use one core each."""

import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

from livebot.research.sweep.trials import Data, Sweep, Task, Trial
from livebot.worker.jobs import JobWorker


class LocalPool:
    def __init__(self, jobs: int | None) -> None:
        self._threads = ThreadPoolExecutor(jobs or _cores())
        self._workers: dict[int, JobWorker] = {}  # by thread
        self._closed = False

    def load(self, sweep: Sweep, data: Data) -> None:
        self._sweep, self._data = sweep, data

    def run(self, tasks: Sequence[Task]) -> Iterator[Trial]:
        for future in [self._threads.submit(self._run, task) for task in tasks]:
            # Polars' signal handler restarts an endless wait, which would leave Ctrl-C unheard.
            while not future.done():
                wait([future], timeout=0.1)
            yield future.result()

    def close(self) -> None:
        self._closed = True
        self._threads.shutdown(cancel_futures=True)
        for worker in self._workers.values():
            worker.close()

    def _run(self, task: Task) -> Trial:
        thread = threading.get_ident()
        if thread not in self._workers:
            self._workers[thread] = self._sweep.worker(self._data)
        return self._sweep.run(self._workers[thread], task, self._leave_if_closed)

    def _leave_if_closed(self, done: int, total: int) -> None:
        if self._closed:
            raise KeyboardInterrupt


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
