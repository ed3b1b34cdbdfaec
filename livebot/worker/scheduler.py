"""Runs all runners' calls on one worker, most urgent first, and replaces the worker whenever it hangs or dies.

Calls wait here. The worker is given one batch at a time, all of one priority, and answers it in order, so the first
unanswered call is the one that it is busy with. Once a batch has taken 10 ms, the worker leaves the rest of it.

For example, 20 bars close together. Quick ones cross in a batch or two. If each takes 0.4 s, the worker stops after
every one and the others go back in the queue, where a fill callback that has arrived meanwhile is ahead of them.
"""

import asyncio
from collections import deque
from collections.abc import Callable

import msgspec
import structlog

from livebot.errors import UserError
from livebot.strategy.calls import Call, Failure, Reply, StrategyBootstrap
from livebot.worker.deadline import Deadline
from livebot.worker.link import Link
from livebot.worker.output import OutputRelay
from livebot.worker.process import LOAD_SECONDS, WorkerGone
from livebot.worker.queue import CallQueue, PendingCall, Priority, priority_of
from livebot.worker.validation import LONGEST_FAILURE, MALFORMED, check_info, outcome_of
from livebot.worker.wire import Answer, Batch, Bootstrapped, CallRequest, Loaded, LoadStrategy, WorkerError, framed
from ports.waiting import wait_briefly

log = structlog.get_logger()

LOAD_ATTEMPTS = 5  # for a replacement, since the same source has loaded before
RESPAWN_PAUSE = 1.0  # after a worker that failed to load
_BATCH_BYTES = 1 << 16  # bounds what is encoded again when the worker leaves a batch

_encode = msgspec.msgpack.Encoder().encode
_decode_load_result = msgspec.json.Decoder(Loaded | WorkerError).decode
_decode_answer = msgspec.json.Decoder(Answer | Bootstrapped).decode


class Scheduler:
    """A `QueueingHost`. The worker starts at once, so that it loads while the caller does other things.

    Then await `start`. `name` is the strategy's file, and `refusal` words the error of a worker that refuses it.
    """

    def __init__(
        self,
        launch: Callable[[OutputRelay], Link],
        name: str,
        timeframe: str,
        call_timeout: float,
        refusal: Callable[[str], UserError] = UserError,
    ) -> None:
        self._launch, self._name, self._timeframe = launch, name, timeframe
        self._call_timeout, self._refusal = call_timeout, refusal
        self._output = OutputRelay()
        self._deadline = Deadline(self._expire)
        self._queue = CallQueue()
        self._batch: deque[PendingCall] = deque()  # with the worker
        self._unanswered: dict[str, PendingCall] = {}  # by runner
        self._all_answered = asyncio.Event()
        self._bootstrapped: set[str] = set()  # the runners whose instance is as their last reply left it
        self._to_forget: set[str] = set()
        self._holding = False  # nothing is sent until runners that were just answered have had their turn
        self._worker: Link | None = None
        self._loading = False
        self._loaded = asyncio.Event()
        self._load_error = ""
        self._attempts_left = 1
        self._pause: asyncio.TimerHandle | None = None
        self._closed = False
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
    def pid(self) -> int | None:
        return self._worker.pid if self._worker else None

    def call(self, call: Call, bootstrap: Callable[[], StrategyBootstrap]) -> asyncio.Future[Reply | Failure]:
        pending = PendingCall(call, bootstrap, self._loop.create_future(), priority_of(call.event))
        self._unanswered[call.runner] = pending
        self._all_answered.clear()
        self._queue.add(pending)
        self._dispatch()
        return pending.answer

    def hurry(self, runner: str) -> None:
        if (pending := self._unanswered.get(runner)) and pending.priority > Priority.BEFORE_FILL:
            self._queue.hurry(pending)

    async def drained(self, seconds: float) -> None:
        if self._unanswered:
            await wait_briefly(self._all_answered, seconds)

    def forget(self, runner: str) -> None:
        self._bootstrapped.discard(runner)
        self._to_forget.add(runner)
        if pending := self._unanswered.get(runner):
            pending.bootstrap, pending.forgotten = None, True

    def close(self) -> None:
        self._closed, self._load_error = True, self._load_error or "it was closed"
        if self._pause:
            self._pause.cancel()
        self._discard_worker()
        self._dispatch()

    # Sending

    def _dispatch(self) -> None:
        """Do whatever the waiting calls need next."""
        if self._closed or (self._pause and not self._attempts_left):
            self._fail_all()
        elif self._batch or self._holding or self._loading or self._pause or not self._queue:
            return
        elif self._worker is None:
            self._respawn()
        else:
            self._send_batch(self._worker)

    def _send_batch(self, worker: Link) -> None:
        asks: list[msgspec.Raw] = []
        while self._queue and not asks:
            lane, size = self._queue.most_urgent(), 0
            while lane and size < _BATCH_BYTES:
                pending = lane.popleft()
                if ask := self._ask_for(pending):
                    self._batch.append(pending)
                    asks.append(msgspec.Raw(ask))
                    size += len(ask)
        if asks:
            worker.send(framed(_encode(Batch(self._to_forget, asks))))
            self._to_forget.clear()
            self._deadline.start(self._call_timeout)

    def _ask_for(self, pending: PendingCall) -> bytes | None:
        """None for a call that ends here. Its instance has then missed the call's bars."""
        pending.bootstrapping, pending.forgotten = pending.call.runner not in self._bootstrapped, False
        if not pending.answer.cancelled():
            try:
                pending.bootstrap = (pending.bootstrap or pending.make_bootstrap()) if pending.bootstrapping else None
                return _encode(CallRequest(pending.call, pending.bootstrap))
            except (*MALFORMED, OverflowError) as error:
                pending.resolve(Failure("raised", f"the call cannot be passed to the strategy: {error}"))
            except Exception as error:  # a fault in `make_bootstrap` stays with its own runner
                pending.answer.set_exception(error)
        self._finish(pending, bootstrapped=False)
        return None

    def _release(self) -> None:
        self._holding = False
        self._dispatch()

    # Receiving

    def _receive(self) -> None:
        heard = False
        try:
            for frame in self._worker.receive() if self._worker else ():
                heard = True
                if self._loading:
                    self._on_load_result(_decode_load_result(frame))
                else:
                    self._take(_decode_answer(frame))
        except UserError as error:
            self._fail_to_load(str(error))
        except WorkerGone as error:
            self._lose_worker(str(error))
        except MALFORMED as error:
            self._lose_worker(f"the strategy's process sent a malformed reply: {error}"[:LONGEST_FAILURE])
        else:
            if heard and self._batch:
                self._deadline.start(self._call_timeout)
            elif heard:
                self._deadline.stop()
                self._dispatch()

    def _on_load_result(self, result: Loaded | WorkerError) -> None:
        if isinstance(result, WorkerError):
            raise self._refusal(result.message)
        if not self._loaded.is_set():  # a replacement cannot widen what was declared
            check_info(result.info)
            self.info = result.info
        self._loading, self._load_error, self._attempts_left = False, "", LOAD_ATTEMPTS
        self._loaded.set()

    def _take(self, message: Answer | Bootstrapped) -> None:
        pending = self._batch[0] if self._batch else None
        if pending and pending.bootstrapping and isinstance(message, Bootstrapped):
            pending.bootstrapping = False  # the deadline restarts, so the rebuild is not charged to the call
        elif pending and isinstance(message, Answer) and message.runner == pending.call.runner:
            self._settle(self._batch.popleft(), message)
        else:
            raise ValueError("it answers no call")

    def _settle(self, pending: PendingCall, answer: Answer) -> None:
        if answer.traceback:
            self._output.traceback(answer.runner, answer.traceback)
        # If the reply is dropped, the instance is ahead of the saved state and must be rebuilt.
        bootstrapped = answer.bootstrapped and not pending.forgotten and not pending.answer.cancelled()
        try:
            pending.resolve(outcome_of(pending.call, answer.outcome))
        except MALFORMED as error:
            pending.resolve(Failure("raised", f"its reply was refused: {error}"[:LONGEST_FAILURE]))
            bootstrapped = False
        self._finish(pending, bootstrapped=bootstrapped)
        if answer.ends_batch:
            self._queue.put_back(self._batch)
        if pending.priority < Priority.BAR:  # its runner's next call may be a fill callback
            self._holding = True
            self._loop.call_soon(self._release)

    def _finish(self, pending: PendingCall, *, bootstrapped: bool) -> None:
        runner = pending.call.runner
        if self._unanswered.get(runner) is pending:
            del self._unanswered[runner]
        if not self._unanswered:
            self._all_answered.set()
        if bootstrapped:
            self._bootstrapped.add(runner)
        else:
            self._bootstrapped.discard(runner)

    def _fail_all(self) -> None:
        while self._queue:
            pending = self._queue.most_urgent().popleft()
            pending.resolve(Failure("host", f"the strategy's process is not running: {self._load_error}"))
        self._unanswered.clear()
        self._all_answered.set()

    # Deadlines and replacement

    def _expire(self) -> None:
        self._receive()  # if it was this process that stalled, the reply is waiting
        if not self._deadline.expired:
            return
        if self._loading:
            self._attempts_left = 0  # fills have waited long enough
            self._fail_to_load(f"{self._name} took over {LOAD_SECONDS:g} s to load.")
        else:
            why = f"the call took over {self._call_timeout:g} s and was cut off"
            self._replace(why, Failure("timeout", why))

    def _lose_worker(self, why: str) -> None:
        if self._loading:
            self._fail_to_load(f"{self._name} did not load: {why}")
        elif self._batch and self._batch[0].worker_died:
            self._replace(why, Failure("raised", why))
        else:  # a worker can be killed from outside, so a call is blamed only if a second one dies on it
            if self._batch:
                self._batch[0].worker_died = True
            self._replace(why, None)

    def _replace(self, why: str, verdict: Failure | None) -> None:
        """A `verdict` fails the call that was running. All other calls are sent again to the new worker."""
        running = self._batch[0] if self._batch else None
        log.warning("worker_replaced", reason=why, runner=running and running.call.runner)
        if running and verdict:
            running.resolve(verdict)
            self._finish(self._batch.popleft(), bootstrapped=False)
        self._discard_worker()
        if running or self._queue:  # otherwise the next call starts one, which avoids an idle restart loop
            self._respawn()

    def _fail_to_load(self, why: str) -> None:
        self._load_error, self._attempts_left = why, max(self._attempts_left - 1, 0)
        self._loaded.set()
        self._discard_worker()
        self._pause = self._loop.call_later(RESPAWN_PAUSE, self._end_pause)
        self._dispatch()

    def _end_pause(self) -> None:
        self._pause = None
        self._dispatch()

    def _discard_worker(self) -> None:
        worker, self._worker, self._loading = self._worker, None, False
        self._deadline.stop()
        if worker:
            worker.close()
        self._bootstrapped.clear()
        self._to_forget.clear()
        self._queue.put_back(self._batch)

    def _respawn(self) -> None:
        try:
            self._spawn()
        except (OSError, UserError) as error:
            self._fail_to_load(str(error))
        else:
            self._attach()

    def _spawn(self) -> None:
        self._worker, self._loading = self._launch(self._output), True
        self._worker.send(framed(_encode(LoadStrategy(self._timeframe))))

    def _attach(self) -> None:
        if self._worker:
            self._worker.attach(self._receive)
            self._deadline.start(LOAD_SECONDS)
