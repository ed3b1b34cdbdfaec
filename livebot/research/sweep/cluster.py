"""Trials on a Dask cluster. Each task starts a confined worker, so no strategy code runs in Dask's processes."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import ceil
from typing import Any

from livebot.errors import UserError
from livebot.research.sweep.trials import Data, Sweep, Task, Trial

_CONNECT_SECONDS = 10
_WORKERS_SECONDS = 60
_LARGEST_BATCH = 50  # trials: enough that starting a worker costs little, and few enough to even out the load


class ClusterPool:
    def __init__(self, address: str) -> None:
        self._address = address
        try:
            self._client = _import_dask().Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UserError(f"--scheduler: no Dask scheduler answers at {address} ({error}).") from None

    def load(self, sweep: Sweep, data: Data) -> None:
        try:
            self._client.wait_for_workers(1, timeout=_WORKERS_SECONDS)
        except TimeoutError:
            raise UserError(f"--scheduler: {self._address} has no workers. Start some with `dask worker`.") from None
        self._sweep = sweep
        [self._data] = self._client.scatter([data], broadcast=True, hash=False)

    def run(self, tasks: Sequence[Task]) -> Iterator[Trial]:
        threads = max(sum(self._client.nthreads().values()), 1)
        size = min(ceil(len(tasks) / threads), _LARGEST_BATCH)
        batches = (
            partial(_run_batch, self._sweep, tasks[start : start + size]) for start in range(0, len(tasks), size)
        )
        for future in [self._client.submit(batch, self._data, pure=False) for batch in batches]:
            yield from future.result()

    def close(self) -> None:
        self._client.close()


def _run_batch(sweep: Sweep, tasks: Sequence[Task], data: Data) -> list[Trial]:
    with sweep.worker(data) as worker:
        return [sweep.run(worker, task) for task in tasks]


def _import_dask() -> Any:
    try:
        import distributed
    except ImportError:
        raise UserError("--scheduler needs Dask. In livebot's checkout, run: pip install '.[dask]'") from None
    return distributed
