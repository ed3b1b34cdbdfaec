"""`livebot drill`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from livebot.cli.options import ConfigArgument
from livebot.cli.terminal import say


def register(app: typer.Typer) -> None:
    app.command()(drill)


def drill(
    config: ConfigArgument,
    symbol: Annotated[
        str | None, typer.Option(help="One with no position or order. Default: the config's first.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Trade on a real account without asking.")] = False,
    wait: Annotated[
        int, typer.Option(min=0, max=3_600, help="Seconds to wait for the market to fire each stop. 0 skips those.")
    ] = 30,
    clean_up: Annotated[bool, typer.Option("--clean-up", help="Only remove what a killed drill has left.")] = False,
    record: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write all traffic to a new file, without secrets, for a bug report."),
    ] = None,
) -> None:
    """Prove the exchange adapter on your account, with the smallest allowed size."""
    import asyncio

    from livebot.book.symbols import canonical_symbol
    from livebot.config import load_config
    from livebot.drill.run import run_drill

    bot = load_config(config)
    if not (symbol or bot.symbols):
        raise typer.BadParameter(f"{config} lists no symbols, so name one.", param_hint="--symbol")
    try:
        symbol = canonical_symbol(symbol) if symbol else bot.symbols[0]
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--symbol") from None
    if not (bot.exchange.demo or yes or clean_up):
        where = bot.exchange.base_url or bot.exchange.id
        typer.confirm(
            f"{config} does not name a demo account. Open and close a position on {symbol} at {where} "
            "eight times, at up to twice the smallest size, with REAL money?",
            abort=True,
        )
    asyncio.run(run_drill(bot, symbol, _say, wait=wait, clean_up_only=clean_up, record_to=record))


def _say(text: str) -> None:
    with suppress(OSError):  # a closed terminal or pipe must not end the cleanup
        say(text)
