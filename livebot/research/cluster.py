"""A sweep on a Dask cluster. Each task starts a confined worker, so no strategy code runs in Dask's own processes."""

from collections.abc import Callable, Sequence
from functools import partial
from math import ceil
from typing import Any

from livebot.errors import UserError
from livebot.research.sweep import Data, Params, Sweep, Trial

_CONNECT_SECONDS = 10
_WORKERS_SECONDS = 60
_TASKS_PER_THREAD = 4  # enough to even out the load, and few enough that starting workers costs little


def run_on_cluster(
    sweep: Sweep, grid: Sequence[Params], data: Data, split: int, address: str, on_done: Callable[[int], None]
) -> list[Trial]:
    distributed = _import_dask()
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(f"--scheduler: no Dask scheduler answers at {address} ({error}).") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_WORKERS_SECONDS)
        except TimeoutError:
            raise UserError(f"--scheduler: {address} has no workers. Start some with `dask worker`.") from None
        size = ceil(len(grid) / (_TASKS_PER_THREAD * sum(client.nthreads().values())))
        [shared] = client.scatter([data], broadcast=True, hash=False)
        batches = (grid[start : start + size] for start in range(0, len(grid), size))
        tasks = [client.submit(partial(_run_batch, sweep, batch, split), shared, pure=False) for batch in batches]
        done = 0
        for task in distributed.as_completed(tasks, loop=client.loop):
            done += len(task.result())
            on_done(done)
        return [trial for trials in client.gather(tasks) for trial in trials]


def _run_batch(sweep: Sweep, batch: Sequence[Params], split: int, data: Data) -> list[Trial]:
    return list(sweep.trials(batch, data, split))


def _import_dask() -> Any:
    try:
        import distributed
    except ImportError:
        raise UserError("--scheduler needs Dask. In livebot's checkout, run: pip install '.[dask]'") from None
    return distributed
