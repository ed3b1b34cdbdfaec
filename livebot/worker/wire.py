"""The messages between a command and its worker, each in a frame that starts with its length."""

import struct
from collections.abc import Iterator
from typing import Annotated, BinaryIO

from msgspec import Meta, Raw, Struct

from livebot.strategy.calls import Call, StrategyBootstrap, StrategyInfo
from livebot.worker.source import Source

LONGEST_TEXT = 20_000
Text = Annotated[str, Meta(max_length=LONGEST_TEXT)]

_LENGTH = struct.Struct("<Q")


class _Message(Struct, tag=True, array_like=True):
    pass


# To the worker, as MessagePack.


class Setup(_Message):
    """The first message. `readable` is all that the worker may open once it has confined itself."""

    source: Source
    readable: list[str]
    memory_bytes: int
    trusted: bool
    may_grow: bool  # the command may raise `memory_bytes` later


class LoadStrategy(_Message):
    """Load the strategy, and get ready to answer calls."""

    timeframe: str


class CallRequest(_Message):
    """One call of a batch."""

    call: Call
    bootstrap: StrategyBootstrap | None


class Batch(_Message):
    """Drop these runners' instances, then answer the calls in order, until one answer `ends_batch`."""

    forget: set[str]
    asks: list[Raw]  # each an `CallRequest`, which is not decoded unless its turn comes


class SetJobData(_Message):
    """The data of all later jobs: the frames that follow are a pickle and its buffers."""

    buffers: int


class RunJob(_Message):
    function: str
    arguments: bytes  # pickled


Request = LoadStrategy | Batch | SetJobData | RunJob


# From the worker. These are untrusted until they are validated.
# To a host they go as JSON, so that nothing can reach a snapshot or the journal that JSON cannot hold.


class WorkerError(_Message):
    """The worker cannot confine itself or load the strategy, or a job failed."""

    message: Text


class Loaded(_Message):
    info: StrategyInfo


class Bootstrapped(_Message):
    """The instance for the next answer has been made, or has failed to be."""


class Answer(_Message):
    runner: str
    outcome: Raw  # a Reply or Failure, read apart so that a bad one costs its own call alone
    bootstrapped: bool  # whether the runner still has an instance
    traceback: Text | None
    ends_batch: bool  # the calls behind it are left unanswered


class Progress(_Message):
    done: int
    total: int


class JobDone(_Message):
    result: Raw


def clipped(text: str) -> str:
    """The end of a traceback says the most."""
    return text.encode(errors="backslashreplace").decode()[-LONGEST_TEXT:]


def header(size: int) -> bytes:
    return _LENGTH.pack(size)


def framed(payload: bytes) -> bytes:
    return header(len(payload)) + payload


def read_frame(stream: BinaryIO) -> bytes | None:
    """Wait for a frame from a trusted, buffered stream. None once it has ended."""
    start = stream.read(_LENGTH.size)
    return stream.read(_LENGTH.unpack(start)[0]) if len(start) == _LENGTH.size else None


class Frames:
    """Cuts untrusted bytes into frames of at most `limit` bytes."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[bytearray]:
        buffer = self._buffer
        buffer += data
        while len(buffer) >= _LENGTH.size:
            (size,) = _LENGTH.unpack_from(buffer)
            if size > self.limit:
                raise ValueError(f"a reply may have {self.limit:,} bytes, and this one has {size:,}")
            end = _LENGTH.size + size
            if len(buffer) < end:
                return
            if len(buffer) == end:  # a backtest's result is large, so it is handed on and not copied
                frame, buffer = buffer, bytearray()
                self._buffer = buffer
                del frame[: _LENGTH.size]
            else:
                frame = buffer[_LENGTH.size : end]
                del buffer[:end]
            yield frame
