"""The daemon's `StrategyHost`: one worker process for all runners, replaced whenever it hangs or dies."""

import asyncio
import os
import time
from collections import deque
from collections.abc import Callable, Mapping
from functools import partial

import msgspec
import orjson
import structlog

from livebot.book.book import Book
from livebot.book.commands import EmitEvent, SetDisplay
from livebot.errors import UserError
from livebot.strategy.calls import Call, Failure, Reply, Seat, Started, StrategyInfo
from livebot.worker.confine import hide_memory
from livebot.worker.output import Output
from livebot.worker.process import LOAD_SECONDS, WorkerGone, WorkerProcess
from livebot.worker.sandbox import Sandbox
from livebot.worker.source import Source
from livebot.worker.wire import Answer, Ask, Forget, Host, Hosting, Refused, framed

log = structlog.get_logger()

MEMORY_BYTES = 1 << 30
MAX_REPLY_BYTES = 4 << 20
RESPAWN_PAUSE = 1.0  # after a worker that failed to load
_LONGEST_FAILURE = 500
_POLL_SECONDS = 0.0005 if os.cpu_count() != 1 else 0.0  # a single core is better left to the worker

Outcome = Reply | Failure

_encode = msgspec.msgpack.Encoder().encode
_decode_greeting = msgspec.json.Decoder(Hosting | Refused).decode
_decode_answer = msgspec.json.Decoder(Answer).decode
_decode_outcome = msgspec.json.Decoder(Outcome).decode
_FREE_FORM = (EmitEvent, SetDisplay)
_MALFORMED = (ValueError, TypeError, RecursionError, msgspec.MsgspecError)


class WorkerHost:
    """The worker starts at once, so that it loads while the caller does other things. Then await `start`.

    The worker answers calls one by one and in order, so the oldest unanswered call is the one that it is busy with.
    """

    def __init__(self, source: Source, timeframe: str, sandbox: Sandbox, call_timeout: float = 5.0) -> None:
        self._source, self._timeframe, self._sandbox, self._call_timeout = source, timeframe, sandbox, call_timeout
        self._output = Output()
        self._worker: WorkerProcess | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._loading = False
        self._loaded = asyncio.Event()
        self._load_error = ""
        self._no_spawn_until = 0.0
        self._waiting: deque[tuple[str, asyncio.Future[Outcome]]] = deque()
        self._batch: list[bytes] = []
        self._timer: asyncio.TimerHandle | None = None
        self._seated: dict[str, asyncio.Future[Outcome]] = {}  # each runner that has an instance, with its last call
        self._suspects: set[str] = set()  # runners whose last call saw the worker die
        hide_memory()
        self._spawn()

    async def start(self) -> None:
        """Wait for the strategy to load. Raises `UserError` if it does not."""
        self._loop = asyncio.get_running_loop()
        try:
            self._attach()
            await self._loaded.wait()
            if self._load_error:
                raise UserError(self._load_error)
        except BaseException:
            self.close()
            raise

    @property
    def info(self) -> StrategyInfo:
        return self._info

    @property
    def pid(self) -> int | None:
        return self._worker.pid if self._worker else None

    def call(self, call: Call, seat: Callable[[], Seat]) -> asyncio.Future[Outcome]:
        assert self._loop is not None, "await start() first"
        answer: asyncio.Future[Outcome] = self._loop.create_future()
        if self._worker is None and not self._respawn():
            answer.set_result(Failure("host", f"the strategy's process is not running: {self._load_error}"))
            return answer
        last = self._seated.get(call.runner)
        try:
            # An instance whose last reply was not taken is ahead of the saved state.
            message = _encode(Ask(call, seat() if last is None or last.cancelled() else None))
        except (*_MALFORMED, OverflowError) as error:
            self.forget(call.runner)  # its instance has missed this call's bars
            answer.set_result(Failure("raised", f"the call cannot be passed to the strategy: {error}"))
            return answer
        self._seated[call.runner] = answer
        self._waiting.append((call.runner, answer))
        self._enqueue(message)
        if len(self._waiting) == 1:
            self._loop.call_soon(_keep_polling, answer, time.perf_counter() + _POLL_SECONDS)
        return answer

    def forget(self, runner: str) -> None:
        if self._seated.pop(runner, None):
            self._enqueue(_encode(Forget(runner)))

    async def misfits(self, seats: Mapping[str, Seat]) -> dict[str, str]:
        """By runner, why this strategy cannot take over from the saved state. Nothing is left seated."""
        problems = {}
        for runner in seats:
            self.forget(runner)
            outcome = await self.call(Call(runner, Started(), Book(), -1), partial(seats.__getitem__, runner))
            self.forget(runner)
            if isinstance(outcome, Failure):
                problems[runner] = outcome.message
        return problems

    def close(self) -> None:
        self._no_spawn_until, self._load_error = float("inf"), self._load_error or "it was closed"
        self._discard_worker("the strategy's process was closed")

    # Sending

    def _enqueue(self, message: bytes) -> None:
        """An idle worker gets the message at once. Those that follow in this turn of the loop cross together."""
        self._batch.append(framed(message))
        if len(self._waiting) <= 1:
            self._flush()
        elif len(self._batch) == 1 and self._loop:
            self._loop.call_soon(self._flush)

    def _flush(self) -> None:
        if self._worker and self._batch:
            self._worker.queue_bytes(b"".join(self._batch))
            self._batch.clear()
            self._send()
            if self._timer is None and self._waiting:
                self._watch()

    def _send(self) -> None:
        if self._worker and self._loop and not self._worker.send():
            self._loop.add_writer(self._worker.requests, self._send_more)

    def _send_more(self) -> None:
        if self._worker and self._loop and self._worker.send():
            self._loop.remove_writer(self._worker.requests)

    # Receiving

    def _receive(self) -> None:
        try:
            for frame in self._worker.receive() if self._worker else ():
                self._stop_watching()
                if self._loading:
                    self._greet(_decode_greeting(frame))
                else:
                    self._settle(_decode_answer(frame))
        except UserError as error:
            self._fail_to_load(str(error))
        except WorkerGone as error:
            self._lose_worker(str(error))
        except _MALFORMED as error:
            self._lose_worker(f"the strategy's process sent a malformed reply: {error}"[:_LONGEST_FAILURE])
        if self._timer is None and self._waiting:
            self._watch()

    def _greet(self, greeting: Hosting | Refused) -> None:
        if isinstance(greeting, Refused):
            raise self._sandbox.refusal(greeting.message)
        if not self._loaded.is_set():  # a replacement cannot widen what was declared
            self._info = greeting.info
        self._loading = False
        self._loaded.set()

    def _settle(self, answer: Answer) -> None:
        if not self._waiting or self._waiting[0][0] != answer.runner:
            raise ValueError("it answers no call")
        runner, future = self._waiting.popleft()
        self._suspects.discard(runner)
        if answer.traceback:
            self._output.traceback(runner, answer.traceback)
        if not answer.seated:
            self.forget(runner)
        try:
            outcome = _validated(answer.outcome)
        except _MALFORMED as error:
            outcome = Failure("raised", f"its reply was refused: {error}"[:_LONGEST_FAILURE])
            self.forget(runner)
        _resolve(future, outcome)

    def _relay_output(self) -> None:
        if self._worker and self._loop and not self._worker.relay_output():
            self._loop.remove_reader(self._worker.printed)

    # Deadlines and replacement

    def _watch(self) -> None:
        if self._loop:
            self._timer = self._loop.call_later(LOAD_SECONDS if self._loading else self._call_timeout, self._expire)

    def _stop_watching(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _expire(self) -> None:
        timer = self._timer
        self._receive()  # if it was this process that stalled, the reply is waiting
        if self._timer is not timer:
            return
        if self._loading:
            self._fail_to_load(f"{self._source.main} took over {LOAD_SECONDS:g} s to load.")
        else:
            self._replace(Failure("timeout", f"the call took over {self._call_timeout:g} s and was cut off"))

    def _lose_worker(self, why: str) -> None:
        """A worker can be killed from outside, so a call is blamed only the second time that it is there."""
        if self._loading:
            self._fail_to_load(f"{self._source.main} did not load: {why}")
            return
        runner = self._waiting[0][0] if self._waiting else ""
        self._suspects ^= {runner}
        self._replace(Failure("host" if runner in self._suspects else "raised", why))

    def _replace(self, verdict: Failure) -> None:
        log.warning("worker_replaced", reason=verdict.message, runner=self._waiting[0][0] if self._waiting else None)
        if self._waiting:
            _resolve(self._waiting.popleft()[1], verdict)
            self._discard_worker("the strategy's process was replaced during another runner's call")
            self._respawn()
        else:  # the next call starts one, so a worker that dies whenever it is idle costs nothing
            self._discard_worker(verdict.message)

    def _fail_to_load(self, why: str) -> None:
        self._load_error, self._no_spawn_until = why, time.monotonic() + RESPAWN_PAUSE
        self._loaded.set()
        self._discard_worker(why[:_LONGEST_FAILURE])

    def _discard_worker(self, why: str) -> None:
        worker, self._worker = self._worker, None
        self._stop_watching()
        if worker:
            if self._loop and not self._loop.is_closed():
                self._loop.remove_reader(worker.replies)
                self._loop.remove_writer(worker.requests)
                self._loop.remove_reader(worker.printed)
            worker.close()
        self._seated.clear()
        self._batch.clear()
        while self._waiting:
            _resolve(self._waiting.popleft()[1], Failure("host", why))

    def _respawn(self) -> bool:
        if time.monotonic() < self._no_spawn_until:
            return False
        try:
            self._spawn()
        except (OSError, UserError) as error:
            self._fail_to_load(str(error))
            return False
        self._attach()
        return True

    def _spawn(self) -> None:
        self._worker = WorkerProcess(
            self._source, self._sandbox, self._output, memory_bytes=MEMORY_BYTES, max_reply=MAX_REPLY_BYTES
        )
        self._loading = True
        self._worker.queue(Host(self._timeframe))
        self._worker.send()

    def _attach(self) -> None:
        if self._worker and self._loop:
            self._loop.add_reader(self._worker.replies, self._receive)
            self._loop.add_reader(self._worker.printed, self._relay_output)
            self._send()
            self._watch()


def _keep_polling(answer: asyncio.Future[Outcome], until: float) -> None:
    """Keep the loop from sleeping, since waking a core is slow. No `sched_yield`: on a busy host that costs 2 ms."""
    if not answer.done() and time.perf_counter() < until:
        answer.get_loop().call_soon(_keep_polling, answer, until)


def _validated(raw: msgspec.Raw) -> Outcome:
    outcome: Outcome = _decode_outcome(raw)
    if isinstance(outcome, Failure):
        # Only this side knows of timeouts and of its own faults.
        return Failure("state" if outcome.kind == "state" else "raised", outcome.message[:_LONGEST_FAILURE])
    for command in outcome.commands:
        if isinstance(command, _FREE_FORM):
            orjson.dumps(msgspec.structs.astuple(command))  # raises for what is too deep or large to be saved
    return outcome


def _resolve(future: asyncio.Future[Outcome], outcome: Outcome) -> None:
    if not future.done():
        future.set_result(outcome)
