"""The daemon's `StrategyHost`: the scheduler, on confined worker processes."""

from collections.abc import Mapping
from functools import partial

from livebot.book.book import Book
from livebot.strategy.calls import Call, Failure, Started, StrategyBootstrap
from livebot.worker.confine import hide_memory
from livebot.worker.link import PipeLink
from livebot.worker.output import Output
from livebot.worker.process import WorkerProcess
from livebot.worker.sandbox import Sandbox
from livebot.worker.scheduler import Scheduler
from livebot.worker.source import Source

MEMORY_BYTES = 1 << 30
MAX_REPLY_BYTES = 4 << 20


class WorkerHost(Scheduler):
    def __init__(self, source: Source, timeframe: str, sandbox: Sandbox, call_timeout: float = 5.0) -> None:
        hide_memory()
        super().__init__(partial(_launch, source, sandbox), source.main, timeframe, call_timeout, sandbox.refusal)

    async def misfits(self, bootstraps: Mapping[str, StrategyBootstrap]) -> dict[str, str]:
        """By runner, why this strategy cannot take over from the saved state. Nothing is left running."""
        problems = {}
        for runner in bootstraps:
            self.forget(runner)
            outcome = await self.call(Call(runner, Started(), Book(), -1), partial(bootstraps.__getitem__, runner))
            self.forget(runner)
            if isinstance(outcome, Failure):
                problems[runner] = outcome.message
        return problems


def _launch(source: Source, sandbox: Sandbox, output: Output) -> PipeLink:
    return PipeLink(WorkerProcess(source, sandbox, output, memory_bytes=MEMORY_BYTES, max_reply=MAX_REPLY_BYTES))
