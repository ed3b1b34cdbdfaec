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
Direction = Annotated[
    Literal["long", "short", "net"] | None, typer.Option(case_sensitive=False, help="Only this direction's runners.")
]
Timeout = Annotated[float, typer.Option(min=1, max=86_400, help="Seconds to wait for the exchange.")]


def register(app: typer.Typer) -> None:
    for command in (status, health, pause, resume, close, flatten, teardown, reload, adopt, send):
        app.command()(command)


def status(
    configs: Annotated[
        list[Path], typer.Argument(metavar="CONFIG...", help="Config files, state folders, or folders of configs.")
    ],
    symbol: Symbol = None,
    direction: Direction = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show a bot's positions and health, or a line for each of several. Exits with 1 if one is down or unwell."""
    from livebot.daemon.control import display, gathering

    if len(configs) == 1 and not gathering.is_folder_of_configs(configs[0]):
        bots = [gathering.status_of(configs[0], symbol, direction)]
        typer.echo(json.dumps(bots[0]) if as_json else display.describe(bots[0]))
    elif symbol or direction:
        raise typer.BadParameter("--symbol and --direction take one bot.", param_hint="CONFIG")
    else:
        bots = gathering.statuses_of(configs)
        typer.echo(json.dumps({"bots": bots}) if as_json else display.describe_several(bots))
    if any(bot["faults"] for bot in bots):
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


def pause(
    config: ConfigOrState,
    symbol: Symbol = None,
    direction: Direction = None,
    finish: Annotated[bool, typer.Option("--finish", help="First let open positions and their ladders end.")] = False,
) -> None:
    """Stop opening positions until `resume`. Stops and exits keep working."""
    _tell(config, "pause", symbol=symbol, direction=direction, finish=finish or None)


def resume(config: ConfigOrState, symbol: Symbol = None, direction: Direction = None) -> None:
    """Lift a pause, or the halt left by `flatten` or a risk limit."""
    _tell(config, "resume", symbol=symbol, direction=direction)


def close(
    config: ConfigOrState,
    position: Annotated[str, typer.Option(metavar="ID", help="Its id, as `status` shows it.")],
    symbol: Symbol = None,
    direction: Direction = None,
    timeout: Timeout = 120,
) -> None:
    """Close one position at market. The bot trades on."""
    _tell(config, "close", position=position, symbol=symbol, direction=direction, timeout=timeout)


def flatten(
    config: ConfigOrState,
    symbol: Symbol = None,
    direction: Direction = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Ask no question.")] = False,
    timeout: Timeout = 120,
) -> None:
    """Cancel entries, close positions and halt. Needs only the config and the keys."""
    from livebot.daemon.control.listing import Scope
    from livebot.daemon.flatten.command import flatten as flatten_by_any_means

    def confirm(listing: str) -> None:
        say(listing)
        side = f" ({direction} only)" if direction else ""
        typer.confirm(f"Flatten {symbol or 'every symbol'}{side} of {config}, and halt?", abort=True)

    say(flatten_by_any_means(config, Scope(symbol, direction), timeout, None if yes else confirm))


def teardown(
    config: ConfigOrState,
    symbol: Symbol = None,
    direction: Direction = None,
    timeout: Annotated[
        float | None, typer.Option(min=1, max=86_400, help="Seconds to wait. Default: until nothing is left.")
    ] = None,
) -> None:
    """Wind the strategy down, and end the bot once it is flat."""
    _tell(config, "teardown", symbol=symbol, direction=direction, timeout=timeout)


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
    direction: Direction = None,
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
