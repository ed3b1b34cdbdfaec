"""The frame of the command line: finds the commands, sets up logging and turns errors into exit statuses."""

import atexit
import gc
import importlib
import os
import pkgutil
import sys
from collections.abc import Sequence
from typing import Annotated

import typer
from typer.models import CommandInfo

from livebot.cli import commands
from livebot.cli.terminal import tell
from livebot.errors import OperationFailed, UserError

# The order in which a newcomer needs them.
_FIRST = ("demo", "new", "check", "download", "backtest", "sweep", "drill", "run")
# These only talk to a running daemon, so they are spared the logger's imports.
_UNLOGGED = frozenset({"status", "health", "pause", "resume", "teardown", "reload", "adopt", "send"})
_VERBOSE = ("-v", "--verbose")
_COLLECT_AFTER_OBJECTS = 200_000


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"livebot {version('livebot')}")
        raise typer.Exit


def build_app(*, logs: bool = True) -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )

    @app.callback()
    def livebot(
        context: typer.Context,
        verbose: Annotated[bool, typer.Option(*_VERBOSE, help="Log debug lines too.")] = False,
        version: Annotated[
            bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
        ] = False,
    ) -> None:
        """Trade crypto perpetual futures without doubling an order or losing a stop. Try `livebot demo` first."""
        if logs and context.invoked_subcommand not in _UNLOGGED:
            from livebot.logs import configure_logging

            configure_logging(verbose=verbose)

    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(app)
    app.registered_commands.sort(key=_place_in_help)
    return app


def _place_in_help(command: CommandInfo) -> int:
    name = command.name or getattr(command.callback, "__name__", "")
    return _FIRST.index(name) if name in _FIRST else len(_FIRST)


def _start_quickly() -> None:
    """Most of a short command's time goes on importing libraries, and this saves a fifth of it."""
    gc.set_threshold(_COLLECT_AFTER_OBJECTS)  # imports make no garbage worth looking for
    atexit.register(gc.freeze)  # nor is any worth looking for on the way out
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy's threads would only spin
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # or every installed package's metadata is read


def _open_closed_streams() -> None:
    """Or the first file or socket to be opened would get the descriptor, and with it whatever is printed."""
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: PTH123, SIM115


def main(arguments: Sequence[str] | None = None) -> None:
    """Exit with 0 on success, 2 for the user's mistake and 1 for anything else."""
    _open_closed_streams()
    _start_quickly()
    given = sys.argv[1:] if arguments is None else arguments
    ordered = sorted(given, key=lambda word: word not in _VERBOSE)  # -v may follow the command's name
    try:
        build_app(logs=not {"-h", "--help"}.intersection(given))(ordered, prog_name="livebot")
    except UserError as error:
        tell("Error", [str(error)])
        sys.exit(2)
    except OperationFailed as error:
        tell("Error", [str(error)])
        sys.exit(1)
    except Exception:
        from livebot.logs import log_crash

        log_crash()
        sys.exit(1)
