"""The worker's side of a batch of calls."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import msgspec

from livebot.strategy.base import BaseStrategy
from livebot.strategy.calls import Failure, Reply
from livebot.strategy.faults import strategy_traceback
from livebot.strategy.session import StrategySessions
from livebot.strategy.symbol_params import SymbolParams
from livebot.worker.wire import Answer, Batch, Bootstrapped, CallRequest, clipped

# No further call of a batch is begun after this long, since a more urgent one may be waiting in the daemon.
BATCH_SECONDS = 0.01

_decode_ask = msgspec.msgpack.Decoder(CallRequest).decode
_encode = msgspec.json.Encoder().encode


class BatchHandler:
    def __init__(
        self,
        make_strategy: Callable[[], BaseStrategy],
        params: Mapping[str, Any],
        timeframe: str,
        clock: Callable[[], float],
        dashboard_limit: Callable[[], AbstractContextManager[None]] = nullcontext,
        symbol_params: SymbolParams | None = None,
    ) -> None:
        self._sessions = StrategySessions(
            make_strategy, params, timeframe, self._note_crash, dashboard_limit, symbol_params
        )
        self.info = self._sessions.info
        self._clock = clock
        self._traceback: str | None = None

    def answer(self, batch: Batch) -> Iterator[bytes]:
        """The messages for the daemon. Strategy code runs between them, so send each before asking for the next."""
        sessions, until = self._sessions, self._clock() + BATCH_SECONDS
        for runner in batch.forget:
            sessions.forget(runner)
        for encoded in batch.asks:
            ask = _decode_ask(encoded)
            runner, failure = ask.call.runner, None
            if ask.bootstrap is not None:
                failure = sessions.bootstrap(ask.call, ask.bootstrap)
                yield _encode(Bootstrapped())
            outcome = self._encoded(runner, failure or sessions.answer(ask.call, None))
            traceback, self._traceback = self._traceback, None
            out_of_time = self._clock() > until
            yield _encode(Answer(runner, outcome, runner in sessions, traceback, out_of_time))
            if out_of_time:
                return

    def _encoded(self, runner: str, outcome: Reply | Failure) -> msgspec.Raw:
        try:
            return msgspec.Raw(_encode(outcome))
        except (TypeError, ValueError, RecursionError) as error:
            self._sessions.forget(runner)
            return msgspec.Raw(_encode(Failure("raised", clipped(f"its reply cannot be sent: {error}"))))

    def _note_crash(self, runner: str, error: BaseException) -> None:
        self._traceback = clipped(strategy_traceback(error))
