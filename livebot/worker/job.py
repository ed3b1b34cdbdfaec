"""What a long job, such as a backtest, is given inside the worker."""

import time
from collections.abc import Callable
from typing import Any

from livebot.strategy.base import BaseStrategy
from livebot.strategy.calls import StrategyInfo
from livebot.strategy.symbol_params import admit_all
from livebot.worker.loader import load
from livebot.worker.source import Source

_REPORT_SECONDS = 0.1


class Job:
    def __init__(self, source: Source, data: Any, report: Callable[[int, int], None]) -> None:
        self.make_strategy: Callable[[], BaseStrategy] = load(source)
        self.params = source.params
        self.symbol_params = source.symbol_params
        self.data = data
        self._source = source
        self._report = report
        self._next_report = 0.0

    def reload(self) -> None:
        """Import the strategy's files anew, as a restart does."""
        self.make_strategy = load(self._source)

    def progress(self, done: int, total: int) -> None:
        """Call it often: a job that goes long without it is taken to hang."""
        if (now := time.monotonic()) >= self._next_report:
            self._next_report = now + _REPORT_SECONDS
            self._report(done, total)


def describe(job: Job, timeframe: str) -> StrategyInfo:
    return admit_all(job.make_strategy, job.params, job.symbol_params, timeframe)
