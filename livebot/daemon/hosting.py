"""Decides which version of the strategy runs, and owns the worker that runs it."""

from livebot.config import Config
from livebot.daemon.captured import Captured, read_captured, write_captured
from livebot.daemon.notify import notify
from livebot.daemon.stand_ins import AbsentHost
from livebot.errors import OperationFailed, UserError
from livebot.strategy.calls import StrategyHost
from livebot.worker.host import WorkerHost
from livebot.worker.sandbox import Sandbox
from livebot.worker.source import Source, capture, capture_file
from ports.records import AlertSink


def current_source(config: Config) -> Source:
    if config.strategy.llm is None:
        return capture(config.strategy)
    from livebot.llm import EXECUTOR

    return capture_file(EXECUTOR)


def spawn_worker(config: Config, source: Source) -> WorkerHost:
    return WorkerHost(source, config.timeframe, Sandbox.of(config), call_timeout=config.strategy.call_timeout)


class Hosting:
    def __init__(self, config: Config, alerts: AlertSink) -> None:
        self.fault: str | None = None  # why no strategy runs
        self._config = config
        self._alerts = alerts
        self._captured: Captured | None = None
        self._worker: WorkerHost | None = None

    async def start(self, *, busy: bool) -> StrategyHost:
        """A broken strategy stops a flat bot from starting, but never keeps a busy one from its stops."""
        self._captured = read_captured(self._config.state_dir)
        try:
            source = self._source_to_resume() if busy else current_source(self._config)
            self._worker = worker = spawn_worker(self._config, source)
            await worker.start()
        except UserError as error:
            if not busy:
                raise
            self.close()
            self.fault = f"The strategy cannot be loaded, so only stops and take-profits are kept up: {error}"
            notify(self._alerts, "strategy_not_loaded", self.fault, "reload")
            return AbsentHost(self._captured)
        try:
            self.record(Captured(source, worker.info))
        except OperationFailed as error:
            if not busy:
                raise
            notify(self._alerts, "strategy_not_captured", str(error), "reload")
        return worker

    def record(self, captured: Captured) -> None:
        if captured == self._captured:
            return
        try:
            write_captured(self._config.state_dir, captured)
        except OSError as error:
            raise OperationFailed(f"The strategy cannot be saved in {self._config.state_dir}: {error}") from None
        self._captured = captured

    def replace_worker(self, worker: WorkerHost) -> None:
        self.close()
        self._worker, self.fault = worker, None

    def close(self) -> None:
        if self._worker is not None:
            self._worker.close()
            self._worker = None

    def _source_to_resume(self) -> Source:
        # The LLM strategy's executor is part of livebot, and must match the release that commands it.
        if self._captured is None or self._config.strategy.llm is not None:
            return current_source(self._config)
        try:
            changed = current_source(self._config) != self._captured.source
        except UserError:
            changed = True
        if changed:
            message = (
                "The strategy's files or parameters have changed. A position or order is open, "
                "so the bot resumes on the version that it captured."
            )
            notify(self._alerts, "strategy_changed", message, "reload")
        return self._captured.source
