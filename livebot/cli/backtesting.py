"""What `livebot backtest` and `livebot sweep` share."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Annotated

import typer

from livebot.redaction import printable, redact

ConfigArgument = Annotated[Path, typer.Argument(metavar="CONFIG", help="The bot's config file.")]
DataOption = Annotated[Path, typer.Option(help="A candle file for a one-symbol config, or a folder.")]
FundingOption = Annotated[Path | None, typer.Option(help="Funding rates, if they are not in the --data folder.")]
TimerangeOption = Annotated[
    str | None, typer.Option(help="UTC days, as in 20260101-20260201. The last is not included.")
]

_QUIET_SECONDS = 0.5


def say(text: str) -> None:
    typer.echo(printable(redact(text)))


def tell(kind: str, messages: Iterable[str]) -> None:
    for message in messages:
        typer.echo(printable(redact(f"{kind}: {message}")), err=True)


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Give a function of (done, total). Its bar appears only on a terminal, and only once the wait is long."""
    due = time.monotonic() + _QUIET_SECONDS
    with ExitStack() as stack:

        @cache
        def opened() -> Callable[..., None]:
            from rich.console import Console
            from rich.progress import Progress

            bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True, redirect_stdout=False))
            task = bar.add_task(title)
            return lambda done, total: bar.update(task, completed=done, total=total)

        def show(done: int, total: int) -> None:
            if time.monotonic() > due and sys.stderr.isatty():
                opened()(done, total)

        yield show
