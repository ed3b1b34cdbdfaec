"""Keeps a running bot's hold on its state folder, which may be deleted, moved or replaced under it."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path

import structlog

from livebot.daemon.control.server import Handler, serve_control
from livebot.daemon.notify import notify
from ports.locks import FileLock, LockHeld
from ports.records import AlertSink

log = structlog.get_logger()

_LOOK_SECONDS = 2.0


class StateFolder:
    def __init__(self, path: Path, lock: FileLock, handle: Handler, alerts: AlertSink) -> None:
        self.fault: str | None = None
        self._path = path
        self._lock = lock
        self._handle = handle
        self._alerts = alerts
        self._socket = AsyncExitStack()

    async def listen(self) -> None:
        await self._socket.aclose()
        try:
            await self._socket.enter_async_context(serve_control(self._path, self._handle))
        except OSError as error:  # it is read-only or full, or a shared file system that takes no sockets
            message = f"{self._path} takes no control socket, so commands must name the config: {error}"
            notify(self._alerts, "service_failed", message)

    async def aclose(self) -> None:
        await self._socket.aclose()

    async def watch(self, save_again: Callable[[], Awaitable[None]]) -> None:
        """A lost folder is never made anew: it may be a volume that is about to come back."""
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            if await asyncio.to_thread(self._lock.in_place) and not self.fault:
                continue
            try:
                await asyncio.to_thread(self._lock.renew)
            except (OSError, LockHeld) as error:
                self._on_lost(error)
                continue
            await self.listen()
            await save_again()
            self.fault = None
            log.info("state_folder_regained")

    def _on_lost(self, error: Exception) -> None:
        if not self.fault:
            self.fault = f"The state folder {self._path} was deleted or moved ({error})."
            message = f"{self.fault} Bring it back, or make an empty one, before any restart."
            notify(self._alerts, "state_folder_lost", message, "status")
