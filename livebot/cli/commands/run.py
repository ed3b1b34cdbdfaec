"""`livebot run`."""

import signal
import sys

import typer

from livebot.cli.options import ConfigArgument


def register(app: typer.Typer) -> None:
    app.command()(run)


def run(config: ConfigArgument) -> None:
    """Run the bot until SIGTERM or Ctrl-C. SIGHUP reloads it."""
    # Until the event loop takes the signals over, nothing has been sent and there is nothing to reload.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    from livebot.daemon.process import run_daemon

    run_daemon(config)
