"""The commands that control a running bot."""

import json
import math
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from livebot.cli.terminal import say
from livebot.redaction import printable

ConfigOrState = Annotated[Path, typer.Argument(metavar="CONFIG", help="The bot's config file, or its state folder.")]
Symbol = Annotated[str | None, typer.Option(help="Only this symbol's runners.")]


def register(app: typer.Typer) -> None:
    for command in (status, health, pause, resume, flatten, teardown, reload, adopt, send):
        app.command()(command)


def status(
    config: ConfigOrState,
    symbol: Symbol = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show a running bot's positions, stops and health. Exits with 1 if it has a fault."""
    from livebot.daemon.control.display import describe

    result = _ask(config, "status", symbol=symbol, timeout=10)
    typer.echo(json.dumps(result) if as_json else describe(result))
    if result["faults"]:
        raise typer.Exit(1)


def health(
    config: ConfigOrState,
    alive: Annotated[bool, typer.Option("--alive", help="Fail only if the bot is down or stuck.")] = False,
) -> None:
    """Exit with 0 if the bot is well. For monitors and containers."""
    result = _ask(config, "health", timeout=10)
    typer.echo(printable("\n".join(result["faults"])) or "healthy")
    if not result["progressing"] or (result["faults"] and not alive):
        raise typer.Exit(1)


def pause(config: ConfigOrState, symbol: Symbol = None) -> None:
    """Stop opening positions until `resume`. Stops and exits keep working."""
    _tell(config, "pause", symbol=symbol)


def resume(config: ConfigOrState, symbol: Symbol = None) -> None:
    """Lift a pause, or the halt left by `flatten` or a risk limit."""
    _tell(config, "resume", symbol=symbol)


def flatten(
    config: ConfigOrState,
    symbol: Symbol = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Ask no question.")] = False,
    timeout: Annotated[float, typer.Option(min=1, max=86_400, help="Seconds to wait for the exchange.")] = 120,
) -> None:
    """Cancel entries, close positions and halt. Needs only the config and the keys."""
    from livebot.daemon.flatten.command import flatten as flatten_by_any_means

    def confirm(listing: str) -> None:
        say(listing)
        typer.confirm(f"Flatten {symbol or 'every symbol'} of {config}, and halt?", abort=True)

    say(flatten_by_any_means(config, symbol, timeout, None if yes else confirm))


def teardown(
    config: ConfigOrState,
    symbol: Symbol = None,
    timeout: Annotated[
        float | None, typer.Option(min=1, max=86_400, help="Seconds to wait. Default: until nothing is left.")
    ] = None,
) -> None:
    """Wind the strategy down, and end the bot once it is flat."""
    _tell(config, "teardown", symbol=symbol, timeout=timeout)


def reload(
    config: ConfigOrState,
    symbol: Annotated[str | None, typer.Option(help="With --reset-state: reset only this symbol's runners.")] = None,
    reset_state: Annotated[bool, typer.Option("--reset-state", help="Start the strategy's state afresh.")] = False,
) -> None:
    """Take up changes to the strategy, symbols and risk limits."""
    _tell(config, "reload", symbol=symbol, reset_state=reset_state)


def adopt(
    config: ConfigOrState,
    stop: Annotated[float, typer.Option(help="The stop price to give it.")],
    symbol: Annotated[str | None, typer.Option(help="Needed if several symbols have such a position.")] = None,
) -> None:
    """Make a foreign position the bot's own, and give it a stop."""
    if not 0 < stop < math.inf:
        raise typer.BadParameter("give a price above zero.", param_hint="--stop")
    _tell(config, "adopt", symbol=symbol, stop=stop)


def send(
    config: ConfigOrState,
    command: Annotated[str, typer.Argument(metavar="JSON", help="What `on_external_command` receives.")],
    symbol: Symbol = None,
    direction: Annotated[Literal["long", "short", "net"] | None, typer.Option(help="Only this direction.")] = None,
    command_id: Annotated[str | None, typer.Option("--id", help="A repeat with the same id is ignored.")] = None,
) -> None:
    """Hand the strategy a command."""
    try:
        payload = json.loads(command)
        json.dumps(payload, allow_nan=False)
    except (ValueError, RecursionError) as error:
        raise typer.BadParameter(f"""{error}. Write it as '{{"action": "buy"}}'.""", param_hint="JSON") from None
    _tell(config, "send", symbol=symbol, payload=payload, direction=direction, id=command_id)


def _tell(config: Path, command: str, **arguments: Any) -> None:
    typer.echo(_ask(config, command, **arguments))


def _ask(config: Path, command: str, **arguments: Any) -> Any:
    from livebot.daemon.control.client import ask_bot

    return ask_bot(config, command, **arguments)
