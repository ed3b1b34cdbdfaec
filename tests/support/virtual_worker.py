"""The daemon's scheduler and the worker's answering code in virtual time. Only the process and pipes are stand-ins."""

import asyncio
import math
from collections import deque

import msgspec

from livebot.worker import wire
from livebot.worker.batch import BatchHandler
from livebot.worker.host import MAX_REPLY_BYTES
from livebot.worker.process import WorkerGone
from livebot.worker.scheduler import Scheduler

_decode_request = msgspec.msgpack.Decoder(wire.Request).decode


def take_time(seconds):
    """For strategy code: the call that is running lasts this much longer."""
    VirtualWorker.running.spent += seconds


def hang():
    take_time(math.inf)


def crash_worker():
    VirtualWorker.running.kill()


class VirtualWorker:
    """A `Link`. A call runs at once, and its answer is held back for as long as it claims to have taken."""

    running = None
    pid = 0

    def __init__(self, make_strategy, timeframe, load_seconds):
        self._loop = asyncio.get_running_loop()
        self._handler = BatchHandler(make_strategy, {}, timeframe, lambda: self._loop.time() + self.spent)
        self._load_seconds = load_seconds
        self._requests, self._replies = wire.Frames(math.inf), wire.Frames(MAX_REPLY_BYTES)
        self._written = deque()
        self._on_readable = None
        self._alive = True
        self.spent = 0.0
        self.batches = 0

    def attach(self, on_readable):
        self._on_readable = on_readable
        result = msgspec.json.encode(wire.Loaded(self._handler.info))
        if self._load_seconds:
            self._loop.call_later(self._load_seconds, self._write, result)
        else:
            self._write(result)

    def send(self, data):
        for frame in self._requests.feed(data):
            if isinstance(batch := _decode_request(bytes(frame)), wire.Batch):
                self.batches += 1
                self._loop.call_soon(self._work, self._handler.answer(batch))

    def receive(self):
        while self._written:
            try:
                yield from self._replies.feed(self._written.popleft())
            except ValueError as error:
                raise WorkerGone(str(error)) from None
        if not self._alive:
            raise WorkerGone("the strategy's process was killed")

    def kill(self):
        self._alive = False
        self._loop.call_soon(self._notify)

    def close(self):
        self._alive, self._on_readable = False, None

    def _work(self, messages, finished=None):
        if finished:
            self._write(finished)
        while self._alive:
            VirtualWorker.running, self.spent = self, 0.0
            message = next(messages, None)
            if message is None or self.spent == math.inf:
                return
            if self.spent:
                self._loop.call_later(self.spent, self._work, messages, message)
                return
            self._write(message)

    def _write(self, message):
        if self._alive:
            if not self._written:
                self._loop.call_soon(self._notify)
            self._written.append(wire.framed(message))

    def _notify(self):
        if self._on_readable:
            self._on_readable()


class VirtualHost(Scheduler):
    """Its first worker is ready at once, so it needs no `start`. Each replacement takes `load_seconds`."""

    def __init__(self, make_strategy, timeframe="1m", call_timeout=5.0, load_seconds=0.3):
        self.workers = []

        def launch(_):
            self.workers.append(VirtualWorker(make_strategy, timeframe, load_seconds if self.workers else 0))
            return self.workers[-1]

        super().__init__(launch, "bot.py", timeframe, call_timeout)
        self._loop = asyncio.get_running_loop()
        self._attach()
        self._receive()
        if self._load_error:
            raise self._refusal(self._load_error)
