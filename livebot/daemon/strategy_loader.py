"""Decides which version of the strategy runs, and owns the worker that runs it."""

import asyncio
from contextlib import suppress

from livebot.config import Config
from livebot.daemon.captured import Captured, read_captured, write_captured
from livebot.daemon.notify import notify
from livebot.daemon.null_ports import NullHost
from livebot.errors import OperationFailed, UserError
from livebot.strategy.calls import StrategyHost
from livebot.worker.host import WorkerHost
from livebot.worker.sandbox import Sandbox
from livebot.worker.source import Source, capture, capture_file
from ports.records import AlertSink


def current_source(config: Config) -> Source:
    if config.strategy.llm is None:
        return capture(config)
    from livebot.llm import EXECUTOR

    return capture_file(EXECUTOR)


def spawn_worker(config: Config, source: Source) -> WorkerHost:
    return WorkerHost(source, config.timeframe, Sandbox.of(config), call_timeout=config.strategy.call_timeout)


class StrategyLoader:
    def __init__(self, config: Config, alerts: AlertSink) -> None:
        self.fault: str | None = None  # why no strategy runs
        self.spawned = asyncio.Event()  # also set if the worker could not be spawned
        self._config = config
        self._alerts = alerts
        self.captured: Captured | None = None
        self._unsaved = False
        self._worker: WorkerHost | None = None

    async def start(self, *, busy: bool) -> StrategyHost:
        """A broken strategy keeps a flat bot from starting. A bot with something open starts, to keep its stops."""
        try:
            try:
                self.captured = await asyncio.to_thread(read_captured, self._config.state_dir)
                source = await (self._source_to_resume() if busy else self._current_source())
                self._worker = worker = spawn_worker(self._config, source)
            finally:
                self.spawned.set()
            await worker.start()
        except UserError as error:
            if not busy:
                raise
            self.close()
            self.fault = f"The strategy cannot be loaded, so only stops and take-profits are kept up: {error}"
            notify(self._alerts, "strategy_not_loaded", self.fault, "reload")
            return NullHost(self.captured)
        try:
            await self.record(Captured(source, worker.info))
        except OperationFailed as error:
            self.captured, self._unsaved = Captured(source, worker.info), True
            notify(self._alerts, "strategy_not_captured", str(error), "reload")
        return worker

    async def record(self, captured: Captured) -> None:
        if captured == self.captured and not self._unsaved:
            return
        try:
            await asyncio.to_thread(write_captured, self._config.state_dir, captured)
        except OSError as error:
            raise OperationFailed(f"The strategy cannot be saved in {self._config.state_dir}: {error}") from None
        self.captured, self._unsaved = captured, False

    def on_folder_replaced(self) -> None:
        self._unsaved = self.captured is not None

    async def record_if_unsaved(self) -> None:
        if self._unsaved and self.captured:
            with suppress(OperationFailed):  # the disk's fault has been alerted
                await self.record(self.captured)

    def replace_worker(self, worker: WorkerHost) -> None:
        self.close()
        self._worker, self.fault = worker, None

    def close(self) -> None:
        if self._worker is not None:
            self._worker.close()
            self._worker = None

    async def _current_source(self) -> Source:
        return await asyncio.to_thread(current_source, self._config)

    async def _source_to_resume(self) -> Source:
        # The LLM strategy's executor is part of livebot, and must match the release that commands it.
        if self.captured is None or self._config.strategy.llm is not None:
            return await self._current_source()
        try:
            changed = await self._current_source() != self.captured.source
        except UserError:
            changed = True
        if changed:
            message = (
                "The strategy's files or parameters have changed. A position or order is open, "
                "so the bot resumes on the version that it captured."
            )
            notify(self._alerts, "strategy_changed", message, "reload")
        return self.captured.source
