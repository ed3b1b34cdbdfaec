"""Runs long jobs, such as backtests, wholly inside a worker."""

import pickle
import selectors
import time
from collections.abc import Callable
from typing import Any, Self, TypeVar

import msgspec

from livebot.errors import UserError
from livebot.strategy.calls import StrategyInfo
from livebot.worker.output import OutputRelay
from livebot.worker.process import LOAD_SECONDS, WorkerGone, WorkerProcess
from livebot.worker.sandbox import Sandbox
from livebot.worker.source import Source
from livebot.worker.wire import JobDone, Progress, RunJob, SetJobData, WorkerError, header

STALL_SECONDS = 30.0

# Both bounds grow with the data, since a run's results do.
_BASE_MEMORY, _MEMORY_PER_BYTE = 1 << 30, 30
_BASE_RESULT, _RESULT_PER_BYTE = 256 << 20, 10

_Result = TypeVar("_Result")
_decode = msgspec.msgpack.Decoder(Progress | JobDone | WorkerError).decode


class JobWorker:
    """One worker for any number of jobs on the same `data`. Use it from one thread.

    What goes in is pickled. What comes out is untrusted, and is only ever decoded as a given type.
    With `data_follows`, it can run jobs first and take the data that they call for, through `hand_over`.
    """

    def __init__(
        self,
        source: Source,
        sandbox: Sandbox,
        data: Any = None,
        stall_seconds: float = STALL_SECONDS,
        *,
        data_follows: bool = False,
    ) -> None:
        self.source, self._sandbox, self._stall_seconds = source, sandbox, stall_seconds
        self._data, self._data_follows = _pickled(data), data_follows
        self._output = OutputRelay()
        self._worker: WorkerProcess | None = None
        self._confined: WorkerProcess | None = None  # the last that has answered, and so has set its own bounds

    def __enter__(self) -> Self:
        """It starts at once, so that it can get ready while the caller does."""
        self._worker = self._spawn()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._worker:
            self._worker.close()
            self._worker = None

    def hand_over(self, data: Any) -> None:
        """Give the worker new data and keep none, so a worker that replaces it after a failure has no data."""
        self._data, may_grow, self._data_follows = _pickled(data), self._data_follows, False
        if not (may_grow and self._grow()):
            self.close()
            self._worker = self._spawn()
        self._data = _pickled(None)

    def describe(self, timeframe: str) -> StrategyInfo:
        return self.run("livebot.worker.job:describe", timeframe, returns=StrategyInfo)

    def run(
        self,
        function: str,
        arguments: Any = None,
        *,
        returns: type[_Result],
        on_progress: Callable[[int, int], None] | None = None,
    ) -> _Result:
        """Call `module:function` with a `Job` and the arguments. Any failure is a `UserError`."""
        worker = self._worker = self._worker or self._spawn()
        worker.queue(RunJob(function, pickle.dumps(arguments)))
        try:
            ending = self._wait(worker, on_progress)
            self._confined = worker
            if isinstance(ending, JobDone):
                return msgspec.msgpack.decode(ending.result, type=returns)
        except (WorkerGone, msgspec.MsgspecError, UnicodeError, RecursionError) as error:
            self.close()
            raise UserError(f"{self.source.main}: {error}") from None
        except BaseException:
            self.close()
            raise
        raise self._sandbox.refusal(ending.message)

    def _spawn(self) -> WorkerProcess:
        worker = WorkerProcess(self.source, self._sandbox, self._output, may_grow=self._data_follows, **self._bounds())
        self._send_data(worker)
        return worker

    def _grow(self) -> bool:
        """Give the data to the worker that runs, if it can take it. That saves starting another."""
        if not self._worker or self._worker is not self._confined:
            return False
        try:
            self._worker.grow(**self._bounds())
        except OSError:
            return False
        self._send_data(self._worker)
        return True

    def _bounds(self) -> dict[str, int]:
        size = sum(map(len, self._data))
        return {
            "memory_bytes": _BASE_MEMORY + _MEMORY_PER_BYTE * size,
            "max_reply": _BASE_RESULT + _RESULT_PER_BYTE * size,
        }

    def _send_data(self, worker: WorkerProcess) -> None:
        worker.queue(SetJobData(len(self._data) - 1))
        for part in self._data:
            worker.queue_bytes(header(len(part)))
            worker.queue_bytes(part)
        worker.send()

    def _wait(self, worker: WorkerProcess, on_progress: Callable[[int, int], None] | None) -> JobDone | WorkerError:
        with selectors.DefaultSelector() as selector:
            selector.register(worker.requests, selectors.EVENT_WRITE)
            selector.register(worker.replies, selectors.EVENT_READ)
            selector.register(worker.printed, selectors.EVENT_READ)
            deadline = time.monotonic() + LOAD_SECONDS
            while time.monotonic() < deadline:
                selector.select(deadline - time.monotonic())
                if worker.requests in selector.get_map() and worker.send():
                    selector.unregister(worker.requests)
                for frame in worker.receive():
                    message: Progress | JobDone | WorkerError = _decode(frame)
                    if not isinstance(message, Progress):
                        worker.relay_output()
                        return message
                    deadline = time.monotonic() + self._stall_seconds
                    if on_progress:
                        on_progress(message.done, message.total)
                if not worker.relay_output() and worker.printed in selector.get_map():
                    selector.unregister(worker.printed)
        raise WorkerGone(f"the strategy made no progress for {self._stall_seconds:g} s, and was stopped")


def _pickled(data: Any) -> list[memoryview]:
    """The pickle, and then its arrays, which are not copied."""
    buffers: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(data, protocol=5, buffer_callback=buffers.append)
    return [memoryview(pickled), *(buffer.raw() for buffer in buffers)]


def describe(source: Source, timeframe: str, sandbox: Sandbox) -> StrategyInfo:
    """Load the strategy, validate its parameters and read what it declares."""
    with JobWorker(source, sandbox) as worker:
        return worker.describe(timeframe)
