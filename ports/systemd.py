"""systemd's notify protocol: readiness, status and the watchdog. Outside systemd it does nothing."""

import asyncio
import os
import socket
from collections.abc import Callable

import structlog

log = structlog.get_logger()


class Systemd:
    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        period = os.environ.get("WATCHDOG_USEC", "")
        watched = period.isdecimal() and os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
        self._watchdog_seconds = int(period) / 1e6 if watched else 0.0

    def ready(self, status: str) -> None:
        self._notify("READY=1", _status(status))

    def status(self, status: str) -> None:
        self._notify(_status(status))

    def stopping(self) -> None:
        self._notify("STOPPING=1")

    async def run(self, progressing: Callable[[], bool]) -> None:
        """Feed the watchdog until cancelled, but only while `progressing`, so that a stuck bot is restarted."""
        while self._watchdog_seconds:
            if progressing():
                self._notify("WATCHDOG=1")
            await asyncio.sleep(self._watchdog_seconds / 4)
        await asyncio.Future()

    def _notify(self, *lines: str) -> None:
        if not self._address:
            return
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
                manager.setblocking(False)
                manager.sendto("\n".join(lines).encode(errors="replace"), self._address)
        except OSError as error:
            log.warning("systemd_not_notified", reason=str(error))


def _status(text: str) -> str:
    return f"STATUS={' '.join(text.split())[:500]}"  # a line break would begin another assignment
