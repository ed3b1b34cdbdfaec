"""Tells the operator what the host has done to the process: frozen it, or stopped reading its log."""

import asyncio
import time

import structlog

from livebot.daemon.host.output import dropped_lines
from livebot.daemon.notify import notify
from ports.records import AlertSink

log = structlog.get_logger()

_LOOK_SECONDS = 2.0
_FROZEN_SECONDS = 30.0
_QUIET_SECONDS = 3600.0
# Linux's monotonic clock stands still while the machine sleeps. macOS's does not.
_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


async def watch_for_freezes(alerts: AlertSink) -> None:
    while True:
        before = time.clock_gettime(_CLOCK)
        await asyncio.sleep(_LOOK_SECONDS)
        if (lost := time.clock_gettime(_CLOCK) - before - _LOOK_SECONDS) > _FROZEN_SECONDS:
            message = f"The bot did not run for {lost:.0f} s: its host was asleep, frozen or short of memory."
            notify(alerts, "host_frozen", message, "status")


async def watch_the_log(alerts: AlertSink) -> None:
    """Alert when log lines are dropped, and log how many once lines get through again."""
    seen = logged = 0
    quiet_until = 0.0
    while True:
        await asyncio.sleep(_LOOK_SECONDS)
        before, seen = seen, dropped_lines()
        if seen > before and time.monotonic() >= quiet_until:
            quiet_until = time.monotonic() + _QUIET_SECONDS
            notify(alerts, "log_dropped", "The log is not being read or stored, so lines are dropped. Trading goes on.")
        elif seen == before > logged:
            log.warning("log_lines_dropped", total=seen)
            logged = seen if dropped_lines() == seen else logged
