"""The daemon's `StrategyHost`: the scheduler, on confined worker processes."""

from functools import partial

from livebot.book.book import Book
from livebot.strategy.calls import Call, Failure, Started, StrategyBootstrap
from livebot.worker.confine import hide_memory
from livebot.worker.link import PipeLink
from livebot.worker.output import OutputRelay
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

    async def check_state(self, runner: str, bootstrap: StrategyBootstrap) -> str | None:
        """Why this strategy cannot take over the runner's saved state, if it cannot. No instance is kept."""
        self.forget(runner)
        outcome = await self.call(Call(runner, Started(), Book(), -1), lambda: bootstrap)
        self.forget(runner)
        return outcome.message if isinstance(outcome, Failure) else None


def _launch(source: Source, sandbox: Sandbox, output: OutputRelay) -> PipeLink:
    return PipeLink(WorkerProcess(source, sandbox, output, memory_bytes=MEMORY_BYTES, max_reply=MAX_REPLY_BYTES))
