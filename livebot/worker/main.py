"""The worker process: it confines itself, then answers requests in order until its command goes away."""

import gc
import os
import pickle
import pkgutil
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import msgspec

from livebot.errors import UserError
from livebot.strategy.faults import running_strategy_code
from livebot.strategy.session import DashboardTooSlow
from livebot.worker import confine, wire
from livebot.worker.batch import BatchHandler
from livebot.worker.job import Job
from livebot.worker.loader import load

DASHBOARD_SECONDS = 0.5
_DASHBOARD_TICKS = 5

# So high that calls, whose garbage is freed by reference counts, hardly ever meet a collection.
_COLLECT_AFTER_OBJECTS = 50_000

_decode_request = msgspec.msgpack.Decoder(wire.Request).decode
_to_json = msgspec.json.Encoder().encode
_to_msgpack = msgspec.msgpack.Encoder().encode


def main(requests: int, replies: int) -> NoReturn:
    gc.freeze()
    gc.set_threshold(_COLLECT_AFTER_OBJECTS)
    gc.enable()
    # A service manager sends SIGTERM to all, and a clean stop needs the worker.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.stdout = sys.stderr  # which is line-buffered, and writes any text
    # TA-Lib imports Polars if it is there, and Polars panics when it cannot start a thread.
    sys.modules["polars"] = None  # type: ignore[assignment]
    _Worker(requests, replies).serve()


class _Worker:
    def __init__(self, requests: int, replies: int) -> None:
        self._incoming = open(requests, "rb", buffering=1 << 16)  # noqa: SIM115
        self._outgoing = open(replies, "wb")  # noqa: SIM115
        setup = msgspec.msgpack.decode(self._read(), type=wire.Setup)
        self._refusal = _confine(setup)
        self._source = setup.source
        self._data: Any = None

    def serve(self) -> NoReturn:
        while True:
            match _decode_request(self._read()):
                case wire.Batch() as batch:
                    for message in self._handler.answer(batch):
                        self._write(message)
                case wire.LoadStrategy(timeframe):
                    self._attempt(_to_json, self._host, timeframe)
                case wire.SetJobData(buffers):
                    self._data = pickle.loads(self._read(), buffers=[self._read() for _ in range(buffers)])
                case wire.RunJob() as request:
                    self._attempt(_to_msgpack, self._run_job, request)

    def _attempt(self, encode: Callable[[Any], bytes], step: Callable[[Any], Any], argument: Any) -> None:
        """Loading and jobs both pass through here, and are refused if confinement failed."""
        try:
            if self._refusal:
                raise UserError(self._refusal)
            with running_strategy_code():
                message = encode(step(argument))
        except UserError as error:
            message = encode(wire.WorkerError(wire.clipped(str(error))))
        sys.stderr.flush()
        self._write(message)

    def _host(self, timeframe: str) -> wire.Loaded:
        source = self._source
        self._handler = BatchHandler(
            load(source), source.params, timeframe, time.monotonic, _DashboardLimit().applied, source.symbol_params
        )
        gc.freeze()
        return wire.Loaded(self._handler.info)

    def _run_job(self, request: wire.RunJob) -> wire.JobDone:
        job = Job(self._source, self._data, lambda done, total: self._write(_to_msgpack(wire.Progress(done, total))))
        result = pkgutil.resolve_name(request.function)(job, pickle.loads(request.arguments))
        return wire.JobDone(result)  # encoded in one go, and `Raw` only to the command

    def _read(self) -> bytes:
        frame = wire.read_frame(self._incoming)
        if frame is None:
            os._exit(0)
        return frame

    def _write(self, message: bytes) -> None:
        """Each reply leaves at once, so that none waits behind a slow call."""
        self._outgoing.write(wire.header(len(message)))
        self._outgoing.write(message)
        self._outgoing.flush()


def _confine(setup: wire.Setup) -> str | None:
    """Why no strategy may run here, if none may."""
    confine.limit_resources(setup.memory_bytes, may_grow=setup.may_grow)
    try:
        if sys.platform == "linux":  # elsewhere the command has seen to it
            confine.confine(setup.readable)
    except confine.CannotConfine as error:
        if not setup.trusted:
            return confine.cannot_confine(str(error))
        print(f"This trusted strategy is not fully confined: {error}.")
    sys.dont_write_bytecode = True
    return None


class _DashboardLimit:
    """It counts ticks and not the clock, so that a frozen machine does not use up the dashboard's time."""

    def __init__(self) -> None:
        self._ticks_left = 0
        signal.signal(signal.SIGALRM, self._tick)

    @contextmanager
    def applied(self) -> Iterator[None]:
        self._ticks_left, tick = _DASHBOARD_TICKS, DASHBOARD_SECONDS / _DASHBOARD_TICKS
        signal.setitimer(signal.ITIMER_REAL, tick, tick)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    def _tick(self, *_: object) -> None:
        self._ticks_left -= 1
        if self._ticks_left == 0:
            raise DashboardTooSlow(f"it took over {DASHBOARD_SECONDS:g} s, and is off until the next reload")
