"""The worker process: it confines itself, then answers requests in order until its command goes away."""

import gc
import os
import pickle
import pkgutil
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import msgspec

from livebot.errors import UserError
from livebot.strategy.calls import Failure, Reply
from livebot.strategy.faults import running_strategy_code, strategy_traceback
from livebot.strategy.session import DashboardTooSlow, Sessions
from livebot.worker import confine, wire
from livebot.worker.job import Job
from livebot.worker.loader import load

DASHBOARD_SECONDS = 0.5

# So high that calls, whose garbage is freed by reference counts, hardly ever meet a collection.
_COLLECT_AFTER_OBJECTS = 50_000

_decode_request = msgspec.msgpack.Decoder(wire.Request).decode
_to_json = msgspec.json.Encoder().encode
_to_msgpack = msgspec.msgpack.Encoder().encode


def main(requests: int, replies: int) -> NoReturn:
    gc.set_threshold(_COLLECT_AFTER_OBJECTS)
    # A service manager sends SIGTERM to all, and a clean stop needs the worker.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGALRM, _interrupt_dashboard)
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
        self._traceback: str | None = None

    def serve(self) -> NoReturn:
        while True:
            match _decode_request(self._read()):
                case wire.Ask(call, seat):
                    self._answer(call.runner, self._sessions.answer(call, seat))
                case wire.Forget(runner):
                    self._sessions.forget(runner)
                case wire.Host(timeframe):
                    self._attempt(_to_json, self._host, timeframe)
                case wire.Keep(buffers):
                    self._data = pickle.loads(self._read(), buffers=[self._read() for _ in range(buffers)])
                case wire.RunJob() as request:
                    self._attempt(_to_msgpack, self._run_job, request)

    def _attempt(self, encode: Callable[[Any], bytes], step: Callable[[Any], Any], argument: Any) -> None:
        """The only way to strategy code, which is closed if confinement failed."""
        try:
            if self._refusal:
                raise UserError(self._refusal)
            with running_strategy_code():
                message = encode(step(argument))
        except UserError as error:
            message = encode(wire.Refused(_clipped(str(error))))
        sys.stderr.flush()
        self._write(message)

    def _host(self, timeframe: str) -> wire.Hosting:
        source = self._source
        self._sessions = Sessions(load(source), source.params, timeframe, self._note_crash, _dashboard_limit)
        gc.freeze()
        return wire.Hosting(self._sessions.info)

    def _answer(self, runner: str, outcome: Reply | Failure) -> None:
        try:
            encoded = _to_json(outcome)
        except (TypeError, ValueError, RecursionError) as error:
            self._sessions.forget(runner)
            encoded = _to_json(Failure("raised", _clipped(f"its reply cannot be sent: {error}")))
        self._write(_to_json(wire.Answer(runner, msgspec.Raw(encoded), runner in self._sessions, self._traceback)))
        self._traceback = None

    def _note_crash(self, runner: str, error: BaseException) -> None:
        self._traceback = _clipped(strategy_traceback(error))

    def _run_job(self, request: wire.RunJob) -> wire.Done:
        job = Job(self._source, self._data, lambda done, total: self._write(_to_msgpack(wire.Progress(done, total))))
        result = pkgutil.resolve_name(request.function)(job, pickle.loads(request.arguments))
        return wire.Done(msgspec.Raw(_to_msgpack(result)))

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


def _clipped(text: str) -> str:
    """The end of a traceback says the most."""
    return text.encode(errors="backslashreplace").decode()[-wire.LONGEST_TEXT :]


@contextmanager
def _dashboard_limit() -> Iterator[None]:
    signal.setitimer(signal.ITIMER_REAL, DASHBOARD_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _interrupt_dashboard(*_: object) -> None:
    raise DashboardTooSlow(f"it took over {DASHBOARD_SECONDS:g} s, and is off until the next reload")
