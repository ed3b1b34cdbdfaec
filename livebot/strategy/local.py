"""A strategy host inside the caller's own process: no confinement, no deadline and no threads."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

import structlog

from livebot.strategy.base import BaseStrategy
from livebot.strategy.calls import Call, Failure, Reply, StrategyBootstrap, StrategyInfo
from livebot.strategy.faults import strategy_traceback
from livebot.strategy.session import StrategySessions

log = structlog.get_logger()


class LocalHost:
    """`make_strategy` gives a new instance each time, as a `Strategy` subclass does."""

    def __init__(
        self, make_strategy: Callable[[], BaseStrategy], params: Mapping[str, Any] | None = None, timeframe: str = "1m"
    ) -> None:
        self._sessions = StrategySessions(make_strategy, params or {}, timeframe, _log_crash)

    @property
    def info(self) -> StrategyInfo:
        return self._sessions.info

    def call(self, call: Call, bootstrap: Callable[[], StrategyBootstrap]) -> asyncio.Future[Reply | Failure]:
        answer: asyncio.Future[Reply | Failure] = asyncio.get_running_loop().create_future()
        answer.set_result(self._sessions.answer(call, None if call.runner in self._sessions else bootstrap()))
        return answer

    def forget(self, runner: str) -> None:
        self._sessions.forget(runner)


def _log_crash(runner: str, error: BaseException) -> None:
    log.error("strategy_raised", runner=runner, traceback=strategy_traceback(error))
