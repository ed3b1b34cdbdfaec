"""`livebot run`."""

import signal
import sys
from pathlib import Path
from typing import Annotated

import typer


def register(app: typer.Typer) -> None:
    app.command()(run)


def run(config: Annotated[Path, typer.Argument(metavar="CONFIG", help="The bot's config file.")]) -> None:
    """Run the bot until SIGTERM or Ctrl-C. SIGHUP reloads it."""
    # Until the event loop takes the signals over, nothing has been sent and there is nothing to reload.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    from livebot.daemon.process import run_daemon

    run_daemon(config)
