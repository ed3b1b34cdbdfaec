"""`livebot run`."""

import signal

import typer

from livebot.cli.options import ConfigArgument


def register(app: typer.Typer) -> None:
    app.command()(run)


def run(config: ConfigArgument) -> None:
    """Run the bot until SIGTERM or Ctrl-C. SIGHUP reloads it."""
    # Signals are held until the event loop runs, since even the earliest stop may have entries to cancel.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP])
    from livebot.daemon.host.output import write_in_background
    from livebot.daemon.host.process import prepare_process

    prepare_process()
    write_in_background()
    from livebot.daemon.lifecycle import run_daemon

    run_daemon(config)
