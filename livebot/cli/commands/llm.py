"""The commands of a bot that a language model steers."""

import json
from pathlib import Path
from typing import Annotated

import typer

from livebot.cli.options import ConfigArgument
from livebot.errors import OperationFailed

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def register(app: typer.Typer) -> None:
    app.command()(prompt)
    app.command()(decisions)


def prompt(config: ConfigArgument, as_json: AsJson = False) -> None:
    """Print the prompts that an LLM bot would send now. No model is called."""
    from livebot.config import load_config
    from livebot.llm.preview import preview
    from ports.execution import ReadFailed

    try:
        system, user, notes = preview(load_config(config), _running_status(config))
    except ReadFailed as error:
        raise OperationFailed(f"The exchange cannot be reached: {error}") from None
    for note in notes:
        typer.echo(note, err=True)
    if as_json:
        typer.echo(json.dumps({"system": system, "user": user}))
    else:
        typer.echo(f"===== System prompt =====\n{system}\n\n===== User prompt =====\n{user}")


def decisions(
    config: ConfigArgument,
    cycle: Annotated[
        int | None, typer.Option(min=1, max=2**62, help="Show all of this cycle, with its prompts.")
    ] = None,
    last: Annotated[int, typer.Option(min=1, max=100_000, help="How many cycles to list.")] = 20,
    as_json: AsJson = False,
) -> None:
    """Read an LLM bot's decision log. Works while the bot is down."""
    from livebot.config.file import find_state_dir
    from livebot.llm.decision_log import list_cycles, show_cycle

    state_dir = find_state_dir(config)
    typer.echo(show_cycle(state_dir, cycle, as_json) if cycle else list_cycles(state_dir, last, as_json))


def _running_status(config: Path) -> object:
    from livebot.config.file import find_state_dir
    from livebot.daemon.control.client import NotRunning, ask

    try:
        return ask(find_state_dir(config), "status", symbol=None, timeout=10)
    except NotRunning:
        return None
