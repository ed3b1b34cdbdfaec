"""What each signal does to a running bot. None that a person is likely to send kills or freezes it."""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Callable

import structlog

log = structlog.get_logger()

_STOPS = (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT)
# Ctrl-Z would leave entries resting with nobody to protect their fills, and log rotators send the last two.
_IGNORED = (signal.SIGTSTP, signal.SIGUSR1, signal.SIGUSR2)
_EXIT_SECONDS = 42.0  # service managers are told to allow 45


def take_signals(stop: Callable[[str], None], reload: Callable[[], None]) -> None:
    """Signals that were blocked until now are delivered."""
    loop = asyncio.get_running_loop()
    had_terminal = sys.stderr.isatty()

    def on_hangup() -> None:
        nonlocal had_terminal
        if had_terminal and not sys.stderr.isatty():  # a closed terminal asks for no reload
            loop.call_later(1, forget_terminal)  # the shell passes on a hang-up of its own
        else:
            reload()

    def forget_terminal() -> None:
        nonlocal had_terminal
        had_terminal = False

    for number in _STOPS:
        loop.add_signal_handler(number, stop, number.name)
    for number in _IGNORED:
        loop.add_signal_handler(number, _log_ignored, number.name)
    loop.add_signal_handler(signal.SIGHUP, on_hangup)
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # or logging from the background may suspend the process
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


def limit_time_to_exit() -> None:
    """Force the exit if it takes too long: Python waits for its threads, and one may hang on a dead disk."""
    deadline = threading.Timer(_EXIT_SECONDS, os._exit, [1])
    deadline.daemon = True
    deadline.start()


def _log_ignored(name: str) -> None:
    log.warning("signal_ignored", signal=name, hint="SIGTERM or Ctrl-C stops the bot")
